"""GCC's baseline kernels are in a copy of their module that is never imported (see halves.h).

A module's variable is zero there, and nothing else would say so.
"""

import re
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src" / "fastrev" / "_kernels"
VARIABLE = re.compile(
    r"^cdef (?!class|enum|extern|struct)[^(=\n#]*?(\w+)(?:\[.*\])? *(?:[=#]|$)", re.M
)
INLINE_FUNCTION = re.compile(r"^cdef inline .*?(?=^[^\s)]|\Z)", re.M | re.S)


def variables_in_kernels(source):
    kernels = "".join(INLINE_FUNCTION.findall(source))
    return set(VARIABLE.findall(source)) & set(re.findall(r"\w+", kernels))


def test_a_variable_is_found_only_where_a_kernel_reads_it():
    source = (
        "cdef float SMALL = 1e-9\n"
        "cdef int[4] table\n"
        "cdef int64_t PER_CALL = 10\n"
        "cdef inline float body(\n    float x\n) noexcept nogil:\n"
        "    return max(x, SMALL) + table[0]\n"
        "def call():\n"
        "    return PER_CALL\n"
    )
    assert variables_in_kernels(source) == {"SMALL", "table"}


def test_no_kernel_reads_a_variable_of_its_module():
    sources = {path.name: path.read_text("utf-8") for path in SOURCES.rglob("*.pyx")}
    with_kernels = {name: text for name, text in sources.items() if "DISPATCH" in text}
    assert "mf.pyx" in with_kernels
    assert not [name for name, text in with_kernels.items() if variables_in_kernels(text)]
