import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import fastrev as fr
from fastrev.cli import app
from fastrev.errors import DataError, DataWarning, SettingError

pytestmark = pytest.mark.filterwarnings("error")


def table(n_rows=6, width=3):
    """Columns of reviews, and vectors of numbers that every spelling keeps exactly."""
    vectors = np.random.default_rng(0).integers(-64, 64, (n_rows, width)).astype(np.float32) / 32
    columns = {
        "user": [f"u{row}" for row in range(n_rows)],
        "item": [f"i{row % 7}" for row in range(n_rows)],
        "rating": [1 + row % 5 for row in range(n_rows)],
    }
    return columns, vectors


def csv_with(path, columns, cells, name="embedding", **options):
    pd.DataFrame(columns | {name: cells}).to_csv(path, index=False, **options)
    return path


FRAMES = {
    "dict of lists": lambda c, cells: c | {"embedding": cells},
    "pandas of arrays": lambda c, cells: pd.DataFrame(
        c | {"embedding": [np.nan if v is None else np.array(v) for v in cells]}
    ),
    "polars list": lambda c, cells: pl.DataFrame(c | {"embedding": cells}),
    "polars array": lambda c, cells: pl.DataFrame(
        c | {"embedding": pl.Series(cells, dtype=pl.Array(pl.Float32, 3))}
    ),
    "arrow list": lambda c, cells: pa.table(c | {"embedding": cells}),
    "arrow fixed": lambda c, cells: pa.table(
        c | {"embedding": pa.array(cells, pa.list_(pa.float32(), 3))}
    ),
    "pandas on arrow": lambda c, cells: pa.table(c | {"embedding": cells}).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_a_frames_column_is_read_and_a_missing_cell_gives_zeros(make):
    columns, vectors = table()
    cells = vectors.tolist()
    cells[2] = None
    vectors[2] = 0
    frame = make(columns, cells)
    reviews = fr.read(frame, vectors="embedding")
    assert np.array_equal(reviews.vectors, vectors)
    assert reviews.repaired == {"no vector, so zeros": 1}
    if not isinstance(frame, dict):
        assert np.array_equal(fr.read(frame[1:5], vectors="embedding").vectors, vectors[1:5])


@pytest.mark.parametrize("kind", [pa.float16(), pa.float32(), pa.float64(), pa.int8()], ids=str)
@pytest.mark.parametrize("length", [-1, 4])
def test_parquet_in_several_batches(tmp_path, kind, length):
    columns, vectors = table(2500, 4)
    numbers = pa.array((vectors * 32).ravel().astype(kind.to_pandas_dtype()))
    cells = pa.FixedSizeListArray.from_arrays(numbers, 4).cast(pa.list_(kind, length))
    pq.write_table(pa.table(columns | {"e": cells}), tmp_path / "a.parquet", row_group_size=700)
    assert np.array_equal(fr.read(tmp_path / "a.parquet", vectors="e").vectors, vectors * 32)


@pytest.mark.parametrize("n_rows", [5, 1500])
def test_json_lines_in_which_the_first_records_have_no_vector(tmp_path, n_rows):
    columns, vectors = table(n_rows, 8)
    records = pd.DataFrame(columns | {"e": vectors.tolist()}).to_dict("records")
    del records[0]["e"]
    records[1]["e"] = None
    records[2]["e"] = []
    vectors[:3] = 0
    (tmp_path / "a.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    assert np.array_equal(fr.read(tmp_path / "a.jsonl", vectors="e").vectors, vectors)


SPELLINGS = {
    "list": lambda v: str(v.tolist()),
    "numpy str": str,
    "numpy repr": repr,
    "list of scalars": lambda v: str(list(v)),
    "batch of one": lambda v: str(v[None]),
    "tensor": lambda v: f"tensor({v.tolist()}, device='cuda:0', grad_fn=<MeanBackward1>)",
    "tuple": lambda v: str(tuple(v.tolist())),
    "postgres": lambda v: "{" + ",".join(map(str, v)) + "}",
    "spaces": lambda v: " ".join(f"{x:+.6e}" for x in v),
    "semicolons": lambda v: ";".join(map(str, v)),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("shape", [(8, 3), (16, 1000)], ids=["small", "wide"])
def test_csv_cells_as_people_save_them(tmp_path, spell, shape):
    columns, vectors = table(*shape)
    cells = list(map(spell, vectors))
    cells[1:5] = ["", "None", "nan", "[]"]
    vectors[1:5] = 0
    path = csv_with(tmp_path / "a.csv", columns, cells)
    assert np.array_equal(fr.read(path, vectors="embedding").vectors, vectors)


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_vectors_that_were_not_asked_for_are_never_the_text(tmp_path, spell):
    columns, vectors = table(8, 30)
    cells = list(map(spell, vectors))
    path = tmp_path / "a.csv"
    plain = fr.read(columns).fingerprint
    for name in "embedding", "review_texts_full":
        assert fr.read(csv_with(path, columns, cells, name)).fingerprint == plain
    on_one_line = [cell.replace("\n", "") for cell in cells]
    csv_with(path, columns, on_one_line, header=False, sep="\t")
    assert fr.read(path, user=1).fingerprint == plain

    texts = ["fine strings"] * 8
    assert list(fr.read(csv_with(path, columns | {"text": texts}, cells)).texts) == texts
    with pytest.raises(DataError, match="--vectors NAME"):
        fr.read(csv_with(path, columns, cells, "text"))
    assert fr.read(path, text=False).fingerprint == plain
    assert np.array_equal(fr.read(path, vectors="text").vectors, vectors)


def test_reviews_that_begin_with_numbers_are_still_text():
    texts = ["(1, 2) out of 5", "[10 10] would buy", "4.5 4.0 stars", "3 4 5"]
    for text in texts:
        assert fr.read(table(3)[0] | {"text": [text] * 3}).texts[0] == text


def test_clicks_need_no_option_beside_a_column_of_vectors():
    columns, vectors = table()
    del columns["rating"]
    assert not fr.read(columns | {"embedding": vectors}).has_ratings
    assert np.array_equal(fr.read(columns | {"e": vectors}, vectors="e").vectors, vectors)


def test_a_vector_that_numpy_cut_short_is_an_error_even_if_bad_rows_are_skipped(tmp_path):
    columns, vectors = table(3, 1024)
    path = csv_with(tmp_path / "a.csv", columns, list(vectors))
    with pytest.raises(DataError, match=r"a\.csv.*cut short with '\.\.\.'"):
        fr.read(path, vectors="embedding", on_bad_rows="skip")


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("[1, 2]", "does not have 3 numbers"),
        ([1, 2, 3, 4], "does not have 3 numbers"),
        ("[1, two, 3]", "not a list of finite numbers"),
        ("[1, nan, 3]", "not a list of finite numbers"),
        ([1, None, 3], "not a list of finite numbers"),
        ([1, 1e99, 3], "not a list of finite numbers"),
        ("[1, 1e99, 3]", "not a list of finite numbers"),
        ("[1, 2, 3", "not a list of finite numbers"),
        ("1,5 2", "not a list of finite numbers"),
        ({"a": 1}, "not a list of finite numbers"),
    ],
)
def test_a_bad_vector_is_a_broken_row(cell, reason):
    columns, vectors = table()
    frame = columns | {"e": [cell, *(str(vector) for vector in vectors[1:])]}
    with pytest.raises(DataError, match=f"row 1: vector (is )?{reason}"):
        fr.read(frame, vectors="e")
    with pytest.warns(DataWarning, match=reason):
        assert np.array_equal(fr.read(frame, vectors="e", on_bad_rows="skip").vectors, vectors[1:])


@pytest.mark.parametrize("cells", [["good strings"] * 6, [0.5] * 6, ["0.5"] * 6, [None] * 6])
def test_a_column_that_holds_no_vectors_is_refused(cells):
    with pytest.raises(DataError, match="No row has a vector"):
        fr.read(table()[0] | {"e": cells}, vectors="e")
    with pytest.raises(DataError, match="no column 'f' for the vectors"):
        fr.read(table()[0] | {"e": cells}, vectors="f")


FATES = ["kept", "kept", "kept", "spam", "no user", "unrated", "too many cells", "blank line"]


@settings(max_examples=30)
@given(st.lists(st.lists(st.tuples(st.sampled_from(FATES), st.integers(0, 5))), max_size=2))
def test_vectors_stay_with_their_rows_whatever_reading_drops(tmp_path_factory, files):
    """Each row's number is both its text and its vector."""
    folder = tmp_path_factory.mktemp("parts")
    numbers = []
    parsed = []
    for part, rows in enumerate([*files, [("kept", 0)]]):
        lines = ["user,item,rating,status,text,e"]
        for fate, user in rows:
            if fate == "blank line":
                lines.append("")
                continue
            number = len(numbers) + 1
            numbers.append(number)
            name = "" if fate == "no user" else f"u{user}"
            cells = [name, "i", 0 if fate == "unrated" else 3, fate, f"n{number}", f"[{number} 0]"]
            if fate == "too many cells":
                cells.append("more")
            else:
                parsed.append(number)
            lines.append(",".join(map(str, cells)))
        (folder / f"part{part}.csv").write_text("\n".join(lines) + "\n")
    np.save(folder / "all.npy", np.c_[numbers, np.zeros(len(numbers))])

    for vectors in "e", folder / "all.npy", np.c_[parsed, np.zeros(len(parsed))]:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            reviews = fr.read(folder / "part*.csv", vectors=vectors, unrated=0, on_bad_rows="skip")
        assert [f"n{number:.0f}" for number in reviews.vectors[:, 0]] == list(reviews.texts)


def test_a_file_without_the_column_of_the_others_gets_zeros_and_a_warning(tmp_path):
    columns, vectors = table()
    csv_with(tmp_path / "a.csv", columns, list(vectors), "vector")
    (tmp_path / "b.csv").write_text("user,item,rating\nnew,i1,3\n")
    with pytest.warns(DataWarning, match="1 of 2 files have no column for the vectors"):
        assert np.array_equal(fr.read(tmp_path).vectors, [*vectors, [0, 0, 0]])


def test_array_files_that_cannot_be_used_are_refused_by_name(tmp_path):
    columns, vectors = table()
    np.save(tmp_path / "short.npy", vectors[:5])
    np.save(tmp_path / "flat.npy", vectors[:, 0])
    np.save(tmp_path / "pickled.npy", np.array([{}] * 6))
    np.savez(tmp_path / "archive.npz", vectors)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:-9])
    (tmp_path / "empty.npy").touch()
    problems = {
        "short.npy": "5 vectors for the 6 rows",
        "flat.npy": r"flat\.npy: .*shape \(6,\)",
        "absent.npy": r"absent\.npy: No such file",
        **dict.fromkeys(["pickled.npy", "archive.npz", "cut.npy", "empty.npy"], r"numpy\.save"),
    }
    for name, problem in problems.items():
        with pytest.raises(DataError, match=problem):
            fr.read(columns, vectors=str(tmp_path / name))


def test_a_frame_of_reviews_is_read_back_with_its_vectors(tmp_path):
    columns, vectors = table()
    reviews = fr.read(columns).with_vectors(vectors)
    frame = reviews.to_frame()
    frame.to_csv(tmp_path / "a.csv")
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.json")
    for source in frame, *tmp_path.iterdir():
        assert fr.read(source).fingerprint == reviews.fingerprint
        assert not fr.read(source, vectors=False).has_vectors
    narrow = reviews.with_vectors(vectors[:, :1])
    assert fr.read(narrow.to_frame()).fingerprint == narrow.fingerprint
    assert not fr.read(columns | {"vector": ["mosquito"] * 6}).has_vectors


def test_the_commands_take_vectors_and_never_overwrite_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns, vectors = table()
    csv_with("a.csv", columns, list(vectors))
    np.save("a.npy", vectors)
    for choice in "embedding", "4", "a.npy":
        result = CliRunner().invoke(app, ["inspect", "a.csv", "--vectors", choice])
        assert "Vectors:  3 numbers" in result.output
    result = CliRunner().invoke(app, ["train", "a.csv", "--vectors", "a.npy", "-o", "a.npy"])
    assert isinstance(result.exception, SettingError) or "would overwrite" in result.output
    assert np.array_equal(np.load("a.npy"), vectors)
