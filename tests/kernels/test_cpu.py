import pytest
from numpy._core._multiarray_umath import __cpu_features__ as numpy_finds

from fastrev._kernels.common import cpu


@pytest.mark.parametrize(
    ("name", "features"), [("avx2", ["AVX2", "FMA3"]), ("avx512", ["AVX2", "FMA3", "AVX512F"])]
)
def test_the_instruction_sets_are_those_that_numpy_finds(name, features):
    assert (name in cpu.available()) == all(numpy_finds[feature] for feature in features)
