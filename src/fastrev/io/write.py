"""Writes rows in the format that a file's name says, so that `fastrev.read` gets them back."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse, islice
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, Self

from fastrev._utils.files import Pathlike, replacing
from fastrev._utils.spreadsheet import in_blocks, texts_in, write_csv, write_workbook
from fastrev.errors import DataError, SettingError

Rows = Iterable[Sequence[Any]]

_KIND_OF_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_SEPARATOR_OF_KIND = {"csv": ",", "tsv": "\t"}
_JSON_KINDS = ("json", "jsonl")
_BINARY_KINDS = ("parquet", "xlsx")
# A suffix that names no format: a plain one, a date or a version, or a temporary file's letters.
_NEUTRAL_SUFFIX = re.compile(r"\.(?:txt|dat|out|tmp|v?[\d_-]+|.{9,})")

# A lone surrogate is half of a character, and cannot be encoded.
_LOST_IN_BINARY_FILES = re.compile(r"[\ud800-\udfff]")
# Readers also take a carriage return for the end of a line, and a null for a file that is not text.
_LOST_IN_DELIMITED_TEXT = re.compile(r"[\0\r\ud800-\udfff]")
_ROWS_PER_PARQUET_GROUP = 1 << 17


def names_a_table(path: Pathlike) -> bool:
    """Whether the name says that the file is a table, or that it is compressed."""
    suffix = PurePath(path).suffix.lower()
    return suffix in _KIND_OF_SUFFIX or suffix in _COMPRESSION_SUFFIXES


class Format(NamedTuple):
    """A kind of table, and the compression around it if there is any."""

    kind: str
    """One of "csv", "tsv", "json", "jsonl", "parquet" and "xlsx"."""
    compression: str | None = None
    """One of "gz", "bz2", "xz" and "zst"."""

    @classmethod
    def of(cls, path: Pathlike, *, as_json: bool = False) -> Self:
        """The format that a file's name says. If it says none, that is CSV, or JSON if asked."""
        name = PurePath(path).name.lower()
        suffix = PurePath(name).suffix
        compression = None
        if suffix in _COMPRESSION_SUFFIXES:
            compression = suffix.removeprefix(".")
            suffix = PurePath(name.removesuffix(suffix)).suffix
        if not suffix or _NEUTRAL_SUFFIX.fullmatch(suffix):
            return cls("json" if as_json else "csv", compression)

        kind = _KIND_OF_SUFFIX.get(suffix)
        if kind is None or (compression and kind in _BINARY_KINDS):
            raise SettingError(
                f"fastrev does not write the format that {name!r} names. It writes "
                f"{', '.join(_KIND_OF_SUFFIX)}, and text compressed as "
                f"{', '.join(_COMPRESSION_SUFFIXES)}."
            )
        if as_json and kind not in _JSON_KINDS:
            raise SettingError(f"--json asks for JSON, but the name {name!r} says {suffix}.")
        return cls(kind, compression)


def write_table(path: Pathlike, header: Sequence[str], rows: Rows, file_format: Format) -> None:
    """Write all the rows to a file. If that fails, what was at `path` stays as it was."""
    from xopen import xopen

    kind = file_format.kind
    if kind in _BINARY_KINDS:
        rows = _refusing_lost_characters(rows, _LOST_IN_BINARY_FILES, kind)
    with replacing(path) as draft:
        if kind == "xlsx":
            write_workbook(draft, chain([header], rows))
        elif kind == "parquet":
            _write_parquet(draft, header, rows)
        else:
            with xopen(draft, "wt", threads=0, newline="", format=file_format.compression) as out:
                write_text(out, header, rows, kind)


def write_text(out: IO[str], header: Sequence[str], rows: Rows, kind: str) -> None:
    """Write rows to an open file, as "csv", "tsv", "json" or "jsonl"."""
    # A job that fails before its first row leaves no header or bracket in front of its message.
    remaining = iter(rows)
    rows = chain(list(islice(remaining, 1)), remaining)
    if kind in _SEPARATOR_OF_KIND:
        rows = _refusing_lost_characters(rows, _LOST_IN_DELIMITED_TEXT, kind)
        write_csv(out, chain([header], rows), _SEPARATOR_OF_KIND[kind])
        return
    records = (json.dumps(dict(zip(header, row, strict=True))) for row in rows)
    if kind == "jsonl":
        out.writelines(f"{record}\n" for record in records)
    else:
        _write_json_array(out, records)


def _refusing_lost_characters(
    rows: Rows, lost: re.Pattern[str], kind: str
) -> Iterator[Sequence[Any]]:
    """Pass the rows on, but raise a `DataError` at a character that the format cannot keep."""
    for block in in_blocks(rows):
        # None of those characters is printable, and that test is faster than the search.
        for text in filterfalse(str.isprintable, texts_in(block)):
            found = lost.search(text)
            if found:
                raise DataError(
                    f"The text {text[:60]!r} has the character {found[0]!r}, which a .{kind} file "
                    "cannot keep. Write JSON instead."
                )
        yield from block


def _write_json_array(out: IO[str], records: Iterable[str]) -> None:
    out.write("[")
    separator = "\n"
    for record in records:
        out.write(separator + record)
        separator = ",\n"
    out.write("\n]\n")


def _write_parquet(path: Path, header: Sequence[str], rows: Rows) -> None:
    """Write one row group at a time. The first group decides the columns' types."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    remaining = iter(rows)

    def next_group(schema: Any = None) -> Any:
        group_rows = list(islice(remaining, _ROWS_PER_PARQUET_GROUP))
        columns = {name: [row[index] for row in group_rows] for index, name in enumerate(header)}
        return pa.table(columns, schema)

    group = next_group()
    with path.open("wb") as file, pq.ParquetWriter(file, group.schema) as writer:
        while len(group):
            writer.write_table(group)
            group = next_group(group.schema)
