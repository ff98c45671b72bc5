"""The tables of ids against plain dicts, and the spellings that are one id."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev._kernels.common.integer_ids import IntegerIds
from fastrev._kernels.common.string_ids import StringIds
from fastrev._kernels.text.tokenizer import pack, unpack
from fastrev.data.ids import IdColumn, IdIndex
from fastrev.data.numbering import Numbering


def numbered(values):
    numbers = {}
    return [numbers.setdefault(value, len(numbers)) for value in values], list(numbers)


@given(st.lists(st.text("ab\0é", max_size=20), max_size=80), st.integers(0, 80))
def test_strings_are_numbered_as_by_a_dict(values, cut):
    table = StringIds()
    numbers = [*table.number(*pack(values[:cut])), *table.number(*pack(values[cut:]))]
    packed, offsets = table.distinct()
    assert (numbers, list(unpack(packed, offsets[:-1], offsets[1:]))) == numbered(values)


@pytest.mark.parametrize("step", [1, 2**40, -(2**46)])
def test_tables_that_grow_keep_their_numbers(step):
    values = np.random.default_rng(0).integers(0, 90_000, 200_000) * step
    numbers, distinct = numbered(values.tolist())
    assert StringIds().number(*pack(list(map(str, values)))).tolist() == numbers
    table = IntegerIds()
    assert table.number(values).tolist() == numbers
    assert table.distinct().tolist() == distinct
    copy = pickle.loads(pickle.dumps(table))
    assert copy.find(np.r_[values, 90_001 * step]).tolist() == [*numbers, -1]


def test_the_string_table_refuses_wrong_offsets():
    packed, _ = pack(["abc"])
    for offsets in ([], [0, 4], [-1, 2], [0, 9, 3]):
        with pytest.raises(ValueError, match="offsets"):
            StringIds().number(packed, np.array(offsets, np.int64))


def test_batches_of_different_types_share_their_ids():
    numbering = Numbering()
    numbering.add(np.array([7, 8]))
    numbering.add(pa.chunked_array([["7", "x"], [" x"]]))
    numbering.add(pa.chunked_array([pa.array(["8.0", "x"]).dictionary_encode()]))
    numbering.add(np.array([8.0, 0.5]))
    column = IdColumn.from_factors(numbering.finish())
    assert column.raw().tolist() == ["7", "8", "7", "x", "x", "8", "x", "8", "0.5"]
    assert len(column.names) == 4


def test_whole_floats_are_their_integers():
    spellings = [17, 17.0, "17", "17.0", "17.00", f"{17:f}", f"{17:.18e}"]
    assert IdColumn.of(spellings, "user").names.tolist() == ["17"]


def test_addresses_merge_across_letter_case_and_other_ids_do_not():
    ids = [
        "Al@Example.com",
        "al@example.com",
        "Bo@example.com",
        "Cy",
        "cy",
        "1.10",
        "1.1",
        "07.0",
        "2.000",
    ]
    assert IdColumn.of(ids, "user").raw().tolist() == [ids[1], *ids[1:]]


@pytest.mark.parametrize("n_copies", [1, 500])
def test_an_index_finds_an_id_in_any_spelling(n_copies):
    # A stored model may have "17.0" as an id.
    index = IdIndex(np.array(["Al@example.com", "17.0", "5", "007", "bo@example.com"], object))
    asked = ["al@EXAMPLE.com", "BO@example.com", "17.0", "17", "5.0", "7", "007"]
    assert index.find(asked * n_copies, "user").tolist() == [0, 4, 1, 1, 2, -1, 3] * n_copies
    assert list(map(index.row, asked)) == [0, 4, 1, 1, 2, -1, 3]
    for dtype in (np.int32, np.uint64, np.float64):
        numbers = np.array([17, 5, 7] * n_copies, dtype)
        assert index.find(numbers, "user").tolist() == [1, 2, -1] * n_copies


def test_a_large_frame_is_predicted_as_its_rows_are():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 300, (80_000, 2)), columns=["user", "item"])
    train = fr.Reviews.from_arrays(frame["user"][:999], frame["item"][:999], rng.random(999))
    model = fr.MF(epochs=2, n_threads=2).fit(train)
    in_pieces = [model.predict(frame[n : n + 800].astype(str)) for n in range(0, len(frame), 800)]
    assert np.array_equal(model.predict(frame), np.concatenate(in_pieces))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame))
    with pytest.raises(fr.DataError, match="user ids are missing"):
        model.predict(frame.assign(user=frame["user"].where(frame["user"] > 0)))


def test_a_part_of_the_indexed_table_gets_the_rows_that_its_names_would():
    column = IdColumn.of(["b", "Ann@x.org", "c", "b", "ann@x.org", "d", "7", 7.0], "user")
    index, _ = IdIndex.build(column.take([0, 1, 2, 6]))
    by_name = pickle.loads(pickle.dumps(index)).rows(column)
    assert (by_name == -1).tolist() == [row == 5 for row in range(8)]
    assert index.rows(column).tolist() == by_name.tolist()
