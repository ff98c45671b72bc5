"""Files as people save them, broken rows, and limits."""

import bz2
import contextlib
import csv
import gc
import gzip
import io
import json
import lzma
import warnings
import zipfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import rows_of
from hypothesis import given
from hypothesis import strategies as st

import fastrev as fr
from fastrev.io.formats.lines import LONGEST_RECORD

ROWS = [
    ("007", "0012", 4.5, 'Good, "very"; good', 1_579_910_400),
    ("NA", "b", 3.0, "line one\nline two", 1_580_688_000),
    ("#José", "b", 1.0, "", 1_557_100_800),
]
FRAME = pd.DataFrame(ROWS, columns=["user", "item", "rating", "text", "date"])
DATED = FRAME.assign(date=pd.to_datetime(FRAME["date"], unit="s"))
CSV = FRAME.to_csv(index=False, lineterminator="\n")
JSON_LINES = FRAME.to_json(orient="records", lines=True)


def written(write):
    """The bytes that a function writes to the file that it is given."""
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def dated(pattern):
    return DATED.to_csv(index=False, date_format=pattern)


SPELLINGS = {
    "clean": CSV,
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes, all quoted": FRAME.to_csv(index=False, sep="|", quoting=csv.QUOTE_ALL),
    "mark and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "case and spaces": CSV.replace("user,item,rating", " User ID , ITEM, Rating ").replace(
        "NA,b", " NA , b"
    ),
    "title and empty rows": "sep=,\nOur reviews, 2020\n\n"
    + CSV.replace("\nNA", "\n,,,,\n\nNA")
    + "\n\n",
    "joined files": CSV.replace("\nNA", "\nuser,item,rating,text,date\nNA"),
    "joined files with marks": CSV.replace("\nNA", "\n\ufeffuser,item,rating,text,date\nNA"),
    "separators after the last column": CSV.replace("00\n", "00,,\n"),
    "spaces": FRAME.to_csv(index=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC),
    "comments": "# Exported, 2020\n" + CSV.replace("\nNA", "\n# checked\nNA"),
    "header in a comment": "# " + CSV,
    "dotted names": CSV.replace(
        "user,item,rating,text,date",
        "reviews.username,asins,reviews.rating,reviews.text,reviews.date",
    ),
    "compact dates": dated("%Y%m%d"),
    "compact times": dated("%Y%m%d%H%M%S"),
    "iso": dated("%Y-%m-%dT%H:%M:%S"),
    "iso with a zone": dated("%Y-%m-%dT09:00:00+09:00"),
    "mixed units": CSV.replace("1580688000", "1580688000000"),
    "index column": FRAME.to_csv(),
    "stars": CSV.replace("4.5", "4.5 stars"),
    "day first": dated("%d.%m.%Y"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "month names": dated("%b %d, %Y"),
    "spreadsheet days": FRAME.assign(date=FRAME["date"] // 86_400 + 25_569).to_csv(index=False),
    "spreadsheet days under another name": FRAME.assign(date=FRAME["date"] // 86_400 + 25_569)
    .rename(columns={"date": "submission_date"})
    .to_csv(index=False),
    "json lines": JSON_LINES,
    "json lines, remark and mark": "\ufeff// exported\n" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "json array": FRAME.to_json(orient="records"),
    "json, indented": FRAME.to_json(orient="records", indent=2),
    "json, wrapped": json.dumps({"page": 1, "of": 1, "reviews": FRAME.to_dict("records")}),
    "json columns": FRAME.to_json(),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(JSON_LINES.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "parquet": written(DATED.to_parquet),
    "xlsx": written(lambda out: DATED.to_excel(out, index=False, startrow=2, startcol=1)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_clean_result(read, name, parser):
    assert rows_of(read(SPELLINGS[name])) == ROWS


@pytest.mark.parametrize(
    "frame",
    [
        DATED,
        DATED.assign(date=DATED["date"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        FRAME.convert_dtypes()
        .assign(text=[*FRAME["text"][:2], pd.NA])
        .set_index(pd.Index([7, 7, 0])),
        FRAME.astype({"user": "category"}),
        pl.from_pandas(DATED),
        pa.table(DATED),
        DATED.astype({"user": object, "text": object}),
        pl.from_pandas(DATED).cast({"user": pl.Categorical, "date": pl.Date}),
        pa.concat_tables([pa.table(DATED)[:1], pa.table(DATED)[1:]]),
        pa.table(DATED).to_batches()[0],
        pa.table(DATED).to_pandas(types_mapper=pd.ArrowDtype),
        {name: FRAME[name].tolist() for name in FRAME},
    ],
)
def test_frames(frame):
    assert rows_of(fr.read(frame)) == ROWS


def test_columns_can_be_named_or_left_out(read):
    content = CSV.replace("user,item,rating", "who,what,liked")
    reviews = read(content, user="who", item="WHAT", rating="liked", text=False, time=False)
    assert rows_of(reviews) == [(user, item, rating, None, None) for user, item, rating, *_ in ROWS]


def test_parts_in_folders_have_one_order_on_every_system(tmp_path):
    # A digit sorts after a slash, and before a backslash.
    for name, rows in ("shop", FRAME[:2]), ("shop2", FRAME[2:]):
        (tmp_path / name).mkdir()
        rows.to_csv(tmp_path / name / "part.csv", index=False)
    assert rows_of(fr.read(tmp_path)) == ROWS


def test_parts_come_from_a_list_a_pattern_a_folder_or_an_archive(tmp_path, read):
    folder = tmp_path / "parts"
    folder.mkdir()
    first = folder / "part9.csv"
    second = folder / "part10.csv"
    FRAME[:2].to_csv(first, index=False)
    FRAME[2:].to_csv(second, index=False, header=False)
    (folder / "README.txt").write_text("About these files")
    for source in ([first, second], folder / "part*", folder):
        assert rows_of(fr.read(source)) == ROWS
    archive = zipped({"ml/ratings.csv": CSV, "ml/movies.csv": "x"})
    assert rows_of(read(archive, "ml.zip")) == ROWS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("user,item,rating\n", "empty"),
        ("user,item,stars,score\na,b,1,2", r"'stars' and 'score'.*rating=NAME"),
        ("user,item,liked\na,b,1", r"No column looks like the rating.*'liked'"),
        ("user,item,rating\na,b,1/5\na,c,9/10", "different scales"),
        ("user;item;rating\na;b;1,234", "decimals or thousands"),
        ("user,item,rating\na,b,1e16", "beyond the limit of ±1e\\+15"),
        (FRAME.to_csv(index=False, sep=" "), "fewer fields"),
        ("<!DOCTYPE html>\n<html>", "a web page"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5", "Matrix Market"),
        (written(DATED.to_feather), "Feather"),
        (written(lambda out: DATED.to_pickle(out)), "pickle"),
        (
            "user,item,rating\n" + "a,b,1\n" * 50 + "a," + "b" * LONGEST_RECORD + ",1",
            "line 52 is past",
        ),
        (CSV.encode("cp1252"), "encoding="),
        (CSV.encode("utf-16"), "encoding="),
        (SPELLINGS["json array"][:-9], "cut off"),
        *(
            (SPELLINGS[name][:-9], "cut off")
            for name in ("gzip", "bzip2", "xz", "zstd", "parquet", "xlsx")
        ),
        ("user,item,rating\na,b," + "1" * LONGEST_RECORD * 2, "past the limit"),
        ('user,item,rating\na,b,"' + "1\n" * LONGEST_RECORD, "past the limit"),
        (JSON_LINES + '{"user": ' + "[" * 5000, "nested past the limit"),
        ("[" * 100_000, "nested past the limit"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, content, cause, parser):
    with pytest.raises(fr.DataError, match=cause):
        read(content)


def test_options_settle_what_the_errors_name(read):
    assert rows_of(read(CSV.encode("utf-16"), encoding="utf-16")) == ROWS
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as book:
        FRAME[:1].to_excel(book, sheet_name="old")
        FRAME.to_excel(book, sheet_name="new")
    with pytest.raises(fr.DataError, match="sheet=NAME"):
        read(buffer.getvalue())
    assert rows_of(read(buffer.getvalue(), sheet="new")) == ROWS


def test_ambiguous_dates_are_an_error_only_where_time_is_used(read):
    content = "user,item,rating,date\na,x,1,01/02/2024\nb,x,2,02/01/2024\nc,x,3,03/03/2024\n"
    assert len(read(content).split()) == 3
    repeated_pair = content.replace("b,", "a,")
    for use in (read(content).split_by_time, lambda: read(repeated_pair)):
        with pytest.raises(fr.DataError, match=r"'01/02/2024'.*day_first"):
            use()
    assert read(repeated_pair, day_first=True).ratings[0] == 1
    assert read(repeated_pair, day_first=False).ratings[0] == 2


def test_a_few_broken_rows_are_counted_and_many_are_an_error(read, parser):
    rows = [f"u{n},i,3,fine" for n in range(400)]
    rows[10] = "u,i,five,"
    rows[20] = ",i,3,"
    rows[30] = "v,i,3,so, so"
    content = "user,item,rating,text\n" + "\n".join(rows)
    with pytest.warns(
        fr.DataWarning, match=r"3 of 400 rows.*line 12: rating is not a number, 'five'"
    ):
        reviews = read(content)
    assert len(reviews) == 397
    assert reviews.dropped == {
        "rating is not a number": 1,
        "no user": 1,
        "more fields than the header": 1,
    }
    for worse, options in [
        (content, {"on_bad_rows": "error"}),
        (content.replace("five", "inf"), {}),
        (content.replace("u100,i,3,fine", 'u100,i,3,"fine'), {}),
    ]:
        with pytest.raises(fr.DataError, match="rows are broken"):
            read(worse, **options)
        with pytest.warns(fr.DataWarning):
            read(worse, on_bad_rows="skip")


def test_a_warning_points_to_the_line_that_called_read(tmp_path):
    rows = [f"u{n},i,{n % 5 + 1}" for n in range(400)]
    (tmp_path / "train.csv").write_text("\n".join(["user,item,rating", *rows]))
    (tmp_path / "test.csv").write_text("user,item,rating\nbroken,i,five\noutlier,i,999\n")
    with pytest.warns(fr.DataWarning) as caught:
        fr.read(tmp_path)
    # There is one each for the broken row, the outlier and the merged split.
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_a_literal_line_is_never_run(read, tmp_path):
    line = f"{{'user': open({str(tmp_path / 'made')!r}, 'w')}}\n"
    with pytest.raises(fr.DataError, match="not a JSON object"):
        read(JSON_LINES + line)
    assert not (tmp_path / "made").exists()


SAMPLES = [
    CSV,
    JSON_LINES,
    SPELLINGS["json, wrapped"],
    SPELLINGS["month first"],
    "product/productId: b\nreview/userId: a\nreview/score: 4/5\nreview/text: ok\n\n" * 2,
    "a b 4 1400716800 2 very good\n" * 2,
    "{'user': 'a', 'item': 1, 'rating': 2}\n" * 2,
    "1::2::3::4\n" * 2,
]
# Where to edit a text, how many characters to cut there, and what to insert.
EDIT = st.tuples(
    st.integers(0, 400),
    st.integers(0, 9),
    st.text("\n\t ,:;\"'{}[]/\\09e-é\0", max_size=4),
)


@pytest.mark.filterwarnings("ignore::fastrev.DataWarning")
@pytest.mark.parametrize("sample", SAMPLES, ids=range(len(SAMPLES)))
@given(edits=st.lists(EDIT, max_size=5))
def test_damaged_text_gives_reviews_or_a_data_error(tmp_path_factory, sample, edits):
    text = sample
    for position, n_cut, inserted in edits:
        position %= len(text) + 1
        text = text[:position] + inserted + text[position + n_cut :]
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_text(text, encoding="utf-8")
    with contextlib.suppress(fr.DataError):
        reviews = fr.read(path, on_bad_rows="skip")
        assert all(reviews.users)
        assert all(reviews.items)
        assert (abs(reviews.ratings) < 1e16).all()


def test_an_encoding_that_failed_is_not_advised(read):
    with pytest.raises(fr.DataError, match=r"--encoding utf-8\) or utf-16"):
        read(CSV.replace("é", "Á"), encoding="Windows-1252")
    with pytest.raises(fr.SettingError, match="no encoding 'hex'"):
        read(CSV, encoding="hex")


@pytest.mark.parametrize("name", SPELLINGS)
def test_reading_leaves_no_file_open_and_no_setting_changed(read, name):
    limit = csv.field_size_limit()
    with warnings.catch_warnings(record=True, action="always") as caught:
        read(SPELLINGS[name])
        with pytest.raises(fr.DataError):
            read(SPELLINGS[name], user="nobody")
        gc.collect(1)
    assert not [warning for warning in caught if warning.category is ResourceWarning]
    assert csv.field_size_limit() == limit < LONGEST_RECORD


def test_a_field_may_be_longer_than_pythons_own_limit(read):
    assert len(read("user,item,rating,text\na,b,1," + "x" * 200_000).texts[0]) == 200_000


@pytest.mark.parametrize(
    ("names", "is_a_split"),
    [
        (["train.csv", "valid.csv", "test.csv"], True),
        (["toys_trainSet.csv", "toys_dev.csv"], True),
        (["train/part0.csv", "test/part0.csv"], True),
        (["reviews.csv", "reviews-test.csv"], True),
        (["train-00000.csv", "train-00001.csv"], False),
        (["latest.csv", "contest.csv", "trains.csv"], False),
    ],
)
def test_merged_files_are_listed_and_a_merged_split_is_warned_of(tmp_path, names, is_a_split):
    for n, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"user,item,rating\na{n},x,1\nb{n},y,2\n")
    with warnings.catch_warnings(record=True, action="always") as caught:
        reviews = fr.read(tmp_path)
    assert any("parts of a split" in str(warning.message) for warning in caught) == is_a_split
    assert sorted(reviews.merged_files) == sorted(names)
    assert f"Merged {len(names)} files" in str(fr.compare(reviews, "bias", 1))
