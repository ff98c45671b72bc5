"""Names the files that are taken for ratings but that fastrev does not read."""

import codecs
import re

from fastrev.errors import DataError

_SAVE_AS_A_TABLE = "Save its rows as CSV or Parquet."

# How a file begins, what it is, and what to do.
_FOREIGN_FORMATS = (
    (
        rb"version https://git-lfs\.",
        "a Git LFS pointer, and not the data",
        "Fetch the data with `git lfs pull`.",
    ),
    (
        rb"(?:[./]*\.git)?/annex/objects/",
        "a git-annex pointer, and not the data",
        "Fetch the data with `git annex get`.",
    ),
    (
        rb"(?i)\s*(?:<!doctype html|<html)",
        "a web page (HTML)",
        "If it was downloaded, fetch the raw file and not the page that shows it.",
    ),
    (
        rb"\d+:\s+\d+,\d,\d{4}-",
        "in the Netflix Prize's format, with a block of lines under each movie's id",
        "Write one row for each rating, with the movie's id in it.",
    ),
    (
        rb"(?i)(?:\s*+%.*+)*+\s*+@relation\s",
        "an ARFF file, as Weka and LibRec use",
        "Keep the rows under @DATA, and put a line with the columns' names above them.",
    ),
    (rb"(?i)%%MatrixMarket", "a Matrix Market file", _SAVE_AS_A_TABLE),
    (rb"\s*<\?xml", "XML", _SAVE_AS_A_TABLE),
    (rb"(?i)--\s+\w+ (?:\w+ )?dump|(?:CREATE TABLE|INSERT INTO) ", "SQL", _SAVE_AS_A_TABLE),
    (rb"SQLite format 3\0", "an SQLite database", _SAVE_AS_A_TABLE),
    (rb"ARROW1\0\0", "a Feather file", _SAVE_AS_A_TABLE),
    (rb"\x80[\x02-\x05]", "a pickle, which could run code if it were opened", _SAVE_AS_A_TABLE),
    (rb"\x93NUMPY", "a NumPy array", _SAVE_AS_A_TABLE),
    (rb"\x89HDF\r\n|MATLAB \d\.\d MAT", "an HDF5 or MATLAB file", _SAVE_AS_A_TABLE),
    (rb"%PDF-", "a PDF document", _SAVE_AS_A_TABLE),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive", "Unpack it first."),
    (rb"(?s).{257}ustar[\0 ][0 ]", "a tar archive", "Unpack it first."),
)


def refuse_foreign_format(head: bytes) -> None:
    """Raise a `DataError` that says what a file with these first bytes is, if it is foreign."""
    head = head.removeprefix(codecs.BOM_UTF8)
    for start, what, remedy in _FOREIGN_FORMATS:
        if re.match(start, head):
            raise DataError(f"This is {what}. {remedy}")
