import pickle

import numpy as np
import pytest

from fastrev._kernels.common.names import NameTable

PIECES = ["", "a", "b", ".", "é", "\ud800", "\0", "長"]


def random_names(rng, size):
    return ["".join(PIECES[n] for n in rng.integers(len(PIECES), size=4)) for _ in range(size)]


@pytest.mark.parametrize("size", [0, 1, 31, 32, 33, 3000])
def test_the_table_finds_what_a_dictionary_does(size):
    rng = np.random.default_rng(size)
    names, wanted = random_names(rng, size), random_names(rng, 1000)
    position_of = {name: position for position, name in enumerate(names)}
    expected = [position_of.get(name, -1) for name in wanted]
    for table in (NameTable(names), pickle.loads(pickle.dumps(NameTable(names)))):
        assert table.n_distinct == len(position_of)
        assert table.positions(wanted).tolist() == expected
        assert [table.position(name) for name in wanted] == expected
        assert table.containing(".") == [n for n, name in enumerate(names) if "." in name]


def test_strings_with_one_hash_stay_apart():
    class Colliding(str):
        def __hash__(self):
            return -2

    table = NameTable([Colliding(n) for n in range(40)])
    assert table.positions([Colliding(n) for n in (39, 0, 40)]).tolist() == [39, 0, -1]
