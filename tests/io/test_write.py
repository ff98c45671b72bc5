"""Whatever fastrev writes, it reads back unchanged."""

import io

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import fastrev as fr
from fastrev.io.id_lists import read_ids
from fastrev.io.read import read_pairs
from fastrev.io.write import Format, write_table, write_text

SUFFIXES = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "csv.gz", "tsv.xz", "jsonl.zst"]
AWKWARD_PIECES = st.sampled_from([*"'\"-=+@,;|\t\n\x1b 07a.é\ufeff", "_x000D_", "NA"])
ID = st.lists(AWKWARD_PIECES, min_size=1).map(lambda pieces: "".join(pieces).strip()).filter(bool)
IDS = st.lists(ID, min_size=1, max_size=6)


def written(folder, name, header, rows):
    write_table(folder / name, header, rows, Format.of(name))
    return folder / name


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(ids=IDS)
@example(ids=["-abc", "'-abc", "''=1", "-5", "'-5", "007", "1e5", "user", "<r><t>x</t></r>"])
def test_ids_come_back_from_predictions_and_from_lists(tmp_path_factory, suffix, ids):
    folder = tmp_path_factory.getbasetemp()
    rows = [(user, item, 3.5) for user, item in zip(ids, ids[::-1], strict=True)]
    pairs = read_pairs(written(folder, f"p.{suffix}", ["user", "item", "prediction"], rows))
    assert list(pairs.users) == ids
    assert list(pairs.items) == ids[::-1]
    rows = [("someone", rank, item, 3.5) for rank, item in enumerate(ids, 1)]
    path = written(folder, f"r.{suffix}", ["user", "rank", "item", "score"], rows)
    assert read_ids(path, "item", is_known=bool) == ids


def test_an_apostrophe_in_someone_elses_file_is_part_of_the_id(tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\n'-a,x,1\n-a,x,2\n")
    assert list(fr.read(tmp_path / "r.csv").users) == ["'-a", "-a"]


def test_other_programs_find_the_format_that_the_name_says(tmp_path):
    def path(name):
        return written(tmp_path, name, ["user", "score"], [("a", 0.5)])

    for frame in [
        pd.read_parquet(path("p.parquet")),
        pd.read_csv(path("p.TSV"), sep="\t"),
        pd.read_csv(path("p.csv.gz")),
        pd.read_csv(path("p.csv.bz2")),
        pd.read_json(path("p.json.gz")),
        pd.read_json(path("p.jsonl"), lines=True),
        pd.read_csv(path("p.txt")),
        pd.read_csv(path("p")),
    ]:
        assert frame.to_dict("list") == {"user": ["a"], "score": [0.5]}


@pytest.mark.parametrize("name", ["p.xls", "p.feather", "p.zip", "p.h5", "p.parquet.gz"])
def test_a_format_that_is_not_written_is_refused(name):
    with pytest.raises(fr.SettingError, match="does not write"):
        Format.of(name)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("csv", "a\udcff"),
        ("parquet", "a\udcff"),
        ("xlsx", "a\udcff"),
        ("csv", "a\rb"),
        ("xlsx", "x" * 32_768),
    ],
    ids=lambda value: ascii(value[:8]),
)
def test_text_that_a_format_would_change_is_refused_and_json_keeps_it(tmp_path, suffix, text):
    header = ["user", "item", "prediction"]
    rows = [(text, "x", 1.0)]
    with pytest.raises(fr.DataError, match="instead"):
        written(tmp_path, f"p.{suffix}", header, rows)
    assert not list(tmp_path.iterdir())
    assert read_pairs(written(tmp_path, "p.json", header, rows)).users[0] == text


@pytest.mark.parametrize("kind", ["csv", "tsv", "json", "jsonl"])
def test_a_job_that_fails_before_its_first_row_prints_nothing(kind):
    out = io.StringIO()
    with pytest.raises(ValueError, match="invalid literal"):
        write_text(out, ["number"], ([int(text)] for text in ["one"]), kind)
    assert out.getvalue() == ""
