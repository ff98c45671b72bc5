"""Writes rows in the format that a file's name says, so that `fastrev.read` gets them back."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple, Self

from fastrev._utils.files import Pathlike, replacing
from fastrev._utils.spreadsheet import write_csv, write_workbook
from fastrev.errors import DataError, SettingError

Rows = Iterable[Sequence[Any]]

_KINDS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
_COMPRESSIONS = ".gz", ".bz2", ".xz", ".zst"
# No suffix, a plain one, a date or a version, or the random letters of a temporary file.
_SAYS_NO_FORMAT = re.compile(r"|\.(?:txt|dat|out|tmp|v?[\d_-]+|.{9,})")
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
# Readers take a carriage return for the end of a line, and a null for a file that is no text.
_LOST_IN_DELIMITED_TEXT = re.compile(r"[\0\r\ud800-\udfff]")
_ROWS_PER_GROUP = 1 << 17


def names_a_table(path: Pathlike) -> bool:
    """Whether the name says that the file is a table, or is compressed."""
    return PurePath(path).suffix.lower() in (*_KINDS, *_COMPRESSIONS)


class Format(NamedTuple):
    """A kind of table, and the compression around it if there is any."""

    kind: str
    compression: str | None = None

    @classmethod
    def of(cls, path: Pathlike, *, as_json: bool = False) -> Self:
        """What the name says. A name that says nothing gives CSV, or JSON if that is asked for."""
        name = PurePath(PurePath(path).name.lower())
        compression = name.suffix[1:] if name.suffix in _COMPRESSIONS else None
        suffix = PurePath(name.stem).suffix if compression else name.suffix
        if _SAYS_NO_FORMAT.fullmatch(suffix):
            return cls("json" if as_json else "csv", compression)
        kind = _KINDS.get(suffix)
        if kind is None or (compression and kind in ("parquet", "xlsx")):
            raise SettingError(
                f"fastrev does not write the format that {name.name!r} names. It writes "
                f"{', '.join(_KINDS)}, and text compressed as {', '.join(_COMPRESSIONS)}."
            )
        if as_json and kind not in ("json", "jsonl"):
            raise SettingError(f"--json asks for JSON, but the name {name.name!r} says {suffix}.")
        return cls(kind, compression)


def _intact(rows: Rows, lost: re.Pattern[str], kind: str) -> Iterator[Sequence[Any]]:
    for row in rows:
        for cell in row:
            if isinstance(cell, str) and not cell.isprintable() and (found := lost.search(cell)):
                raise DataError(
                    f"The text {cell[:60]!r} has the character {found[0]!r}, which a .{kind} file "
                    "cannot keep. Write JSON instead."
                )
        yield row


def write_text(out: IO[str], header: Sequence[str], rows: Rows, kind: str) -> None:
    """Write "csv", "tsv", "json" or "jsonl" to an open file."""
    if kind in ("csv", "tsv"):
        rows = _intact(rows, _LOST_IN_DELIMITED_TEXT, kind)
        write_csv(out, chain([header], rows), "," if kind == "csv" else "\t")
        return
    records = (json.dumps(dict(zip(header, row, strict=True))) for row in rows)
    if kind == "jsonl":
        out.writelines(f"{record}\n" for record in records)
        return
    out.write("[")
    out.writelines(f",\n{record}" if n else f"\n{record}" for n, record in enumerate(records))
    out.write("\n]\n")


def _write_parquet(path: Path, header: Sequence[str], rows: Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    remaining = iter(rows)

    def next_group(schema: Any = None) -> Any:
        group = list(islice(remaining, _ROWS_PER_GROUP))
        return pa.table({name: [row[n] for row in group] for n, name in enumerate(header)}, schema)

    group = next_group()
    with path.open("wb") as file, pq.ParquetWriter(file, group.schema) as writer:
        while len(group):
            writer.write_table(group)
            group = next_group(group.schema)


def write_table(path: Pathlike, header: Sequence[str], rows: Rows, file_format: Format) -> None:
    """Write the rows whole, or leave what was at `path` as it was."""
    from xopen import xopen

    kind, compression = file_format
    with replacing(path) as draft:
        if kind == "xlsx":
            write_workbook(draft, chain([header], _intact(rows, _HALF_A_CHARACTER, kind)))
        elif kind == "parquet":
            _write_parquet(draft, header, _intact(rows, _HALF_A_CHARACTER, kind))
        else:
            with xopen(draft, "wt", threads=0, newline="", format=compression) as out:
                write_text(out, header, rows, kind)
