"""Arrow and Python's own parsers give the same rows, however a file falls into blocks."""

import json
import subprocess
import sys
import threading
import uuid
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import rows_of
from hypothesis import given, settings
from hypothesis import strategies as st

import fastrev as fr
from fastrev.io.formats import delimited, json_lines, lines


def outcome(path, *, smallest_for_arrow, block):
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        patch.setattr(lines, "SMALLEST_FILE_FOR_ARROW", smallest_for_arrow)
        patch.setattr(lines, "CHARACTERS_PER_BLOCK", block)
        patch.setattr(delimited, "_ROWS_PER_PIECE", 2)
        try:
            reviews = fr.read(path, on_bad_rows="skip", quoting=True, day_first=True)
        except fr.DataError as error:
            return str(error)
    first_faults = [str(warning.message).partition("The first")[2] for warning in caught]
    return reviews.fingerprint, list(reviews.texts), reviews.dropped, first_faults


def assert_all_ways_agree(path, first_block):
    by_python = outcome(path, smallest_for_arrow=1 << 30, block=1 << 20)
    for block in (1 << 20, first_block):
        assert outcome(path, smallest_for_arrow=0, block=block) == by_python


IDS = st.sampled_from(["a", "b", "007", '"c,d"', " e", "17.0", "", 'f"g', "é", "user"])
RATINGS = st.sampled_from(["1", "4.5", '"3"', "2 stars", "", "x", " 5"])
TEXTS = st.sampled_from(["", "so so", '"a\nb"', '"a ""b"", c"', '"a"b', '"open', "<b>x</b>", "a,b"])
TIMES = st.sampled_from(["", "1600000000", "2020-01-02", "2020-01-02T03:04:05Z"])
CSV_ROW = st.tuples(IDS, IDS, RATINGS, TEXTS, TIMES).map(",".join)
ODD_ROW = st.sampled_from(["", ",,,,", "user,item,rating,text,time", "a,z,1", "a,y,1,,,,", "# x"])


@settings(max_examples=300)
@given(rows=st.lists(st.one_of(CSV_ROW, CSV_ROW, ODD_ROW), max_size=8))
def test_delimited_text(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "parsers.csv"
    top = "user,item,rating,text,time\nu,i,3,fine,1600000000\n"
    path.write_text(top + "\n".join(rows), encoding="utf-8")
    assert_all_ways_agree(path, len(top))


RECORD = st.fixed_dictionaries(
    {
        "user": st.sampled_from(["a", "b", 7, 7.0, 10**21, None, "\ud800"]),
        "item": st.sampled_from(["x", "y", "é"]),
        "rating": st.sampled_from([1, 4.5, "3", None]),
    },
    optional={
        "text": st.sampled_from(["", "a\nb", "x &amp; y", None, 5]),
        "time": st.sampled_from([1_600_000_000, "2020-01-02", None]),
        "style": st.sampled_from([{"a": 1}, {"b": [2]}, [], "plain"]),
    },
).map(json.dumps)


@settings(max_examples=200)
@given(rows=st.lists(st.one_of(RECORD, RECORD, st.sampled_from(["", "null", "{}{}"])), max_size=8))
def test_json_lines(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "parsers.jsonl"
    top = '{"user": "u", "item": "i", "rating": 3, "text": "fine"}\n' * 2
    path.write_text(top + "\n".join(rows), encoding="utf-8")
    assert_all_ways_agree(path, len(top))


def test_arrow_parses_every_block_of_a_regular_file(read, monkeypatch):
    monkeypatch.setattr(lines, "CHARACTERS_PER_BLOCK", 1 << 16)
    monkeypatch.delattr(delimited._Parser, "_picked")
    monkeypatch.delattr(json_lines.Keys, "batch")
    rows = [(f"u{n}", f"i{n % 9}", 1 + n % 5, f'a "{n}",\n b', None) for n in range(9000)]
    records = [{"user": u, "item": i, "rating": r, "text": t, "x": [0]} for u, i, r, t, _ in rows]
    assert rows_of(read("\n".join(map(json.dumps, records)))) == rows
    quoted = [f'{u},{i},{r},"{t.replace(chr(34), 2 * chr(34))}"' for u, i, r, t, _ in rows]
    assert rows_of(read("\r\n".join(["user,item,rating,text", *quoted]))) == rows
    assert len(read("\n".join(f"{n}::{n % 9}::3::{10**9}" for n in range(9000)))) == 9000


@pytest.mark.parametrize("key", ["text", "blurb"])
@pytest.mark.parametrize("first_with_text", [9000, 29_999])
def test_a_key_may_first_appear_late(read, key, first_with_text):
    records = [{"user": n, "item": n % 7, "rating": 3} for n in range(30_000)]
    for record in records[first_with_text:]:
        record[key] = "good"
    options = {"text": key} if key == "blurb" else {}
    for content in ("\n".join(map(json.dumps, records)), json.dumps(records)):
        assert (read(content, **options).texts == "good").sum() == len(records) - first_with_text
        with pytest.raises(fr.DataError, match="no column 'typo'"):
            read(content, text="typo")


def test_text_that_goes_on_under_another_key_is_warned_of(read):
    base = {"item": 1, "rating": 3, "time": 10**9}
    records = [base | {"user": n, "text" if n < 9000 else "body": f"a {n}"} for n in range(40_000)]
    with pytest.warns(fr.DataWarning, match="so could 'body'"):
        read("\n".join(map(json.dumps, records)))


def test_long_integer_ids_keep_their_digits(read, parser):
    records = [{"user": 10**20 + n, "item": 2**63 + n, "rating": 3} for n in range(2)]
    for content in ("\n".join(map(json.dumps, records)), json.dumps(records)):
        reviews = read(content)
        assert reviews.users.tolist() == [str(record["user"]) for record in records]
        assert reviews.items.tolist() == [str(record["item"]) for record in records]


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="Arrow has the type UUID from version 18")
def test_binary_ids_stay_apart(tmp_path):
    uuids = [uuid.UUID(int=2**127 + n) for n in range(4)]
    items = [b"\xff", b"\xfe", b"\0\t", b"plain"]
    for kind in (pa.binary(16), pa.uuid()):
        users = pa.array([value.bytes for value in uuids], kind)
        pq.write_table(pa.table({"user": users, "item": items, "rating": [1] * 4}), tmp_path / "p")
        reviews = fr.read(tmp_path / "p")
        assert reviews.users.tolist() == list(map(str, uuids))
        assert reviews.items.tolist() == ["0xff", "0xfe", "0x0009", "plain"]


def test_nulls_in_arrow_are_missing_and_integers_beside_them_stay_exact():
    users = [2**60 + 1, None, 2**60 + 2, 5]
    table = pa.table({"user": users, "item": ["x", "y", None, "z"], "rating": [1, 2, 3, None]})
    with pytest.warns(fr.DataWarning):
        reviews = fr.read(table, on_bad_rows="skip")
    assert reviews.users.tolist() == [str(2**60 + 1)]
    assert reviews.dropped == {"no user": 1, "no item": 1, "no rating": 1}


def test_unused_columns_and_categories_may_hold_anything():
    base = {"user": ["a", "b"], "item": ["x", "y"], "rating": [1, 2]}
    odd = {"array": [np.zeros(3)] * 2, "bin": pd.cut([1, 2], 2), "root": [1j, 2j], "map": [{}, {}]}
    frames = [
        pd.DataFrame(base | odd),
        pd.DataFrame(base | {"rating": pd.Categorical(["1", "2"], ["1", "2", "1/5", "1/10"])}),
        pd.DataFrame(base | {"user": pd.Categorical(["a", "b"], ["z", "b", "y", "a"])}),
        pa.table([*base.values(), [0, 0], [0, 0]], names=[*base, "twice", "twice"]),
        base | {"note": 5},
    ]
    assert {fr.read(frame).fingerprint for frame in frames} == {fr.read(base).fingerprint}
    with pytest.raises(fr.DataError, match="not this LazyFrame"):
        fr.read(pl.LazyFrame(base))


def test_a_frame_is_neither_changed_nor_shared():
    columns = {"user": np.arange(3), "item": np.arange(3), "rating": np.ones(3)}
    columns["time"] = np.full(3, 1.6e12)
    reviews = fr.read(columns)
    columns["rating"][:] = 9
    assert reviews.ratings.tolist() == [1, 1, 1]
    assert columns["time"][0] == 1.6e12


def test_an_error_leaves_no_thread_behind(read):
    before = threading.active_count()
    rows = "user,item,rating,text\n" + "a,b,1,c\n" * 500_000
    with pytest.raises(fr.DataError, match="encoding="):
        read(rows.encode() + b"\xff")
    with pytest.raises(fr.DataError, match="no column"):
        read(rows, user="nobody")
    assert threading.active_count() == before


def test_reading_loads_no_pandas_and_a_small_file_no_arrow(tmp_path):
    rows = [f"u{n},i,3,{'2020-01-02' if n else ''}" for n in range(9000)]
    (tmp_path / "small.csv").write_text("\n".join(["user,item,rating,time", *rows[:9]]))
    (tmp_path / "large.csv").write_text("\n".join(["user,item,rating,time", *rows]))
    table = pa.table({"user": ["a", "b"], "item": [1, 2], "rating": [1, 2], "text": ["x", None]})
    pq.write_table(table, tmp_path / "table.parquet")
    code = (
        "import sys, fastrev as fr; fr.read('small.csv'); assert 'pyarrow' not in sys.modules;"
        "fr.read('large.csv'); fr.read('table.parquet'); assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
