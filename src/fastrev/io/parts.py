"""Finds the files that a path, pattern, folder, list or zip archive stands for, and opens them."""

import codecs
import contextlib
import functools
import glob
import io
import os
import re
import zipfile
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from fastrev.errors import DataError
from fastrev.io.catalogue.download import fetch, is_named
from fastrev.io.catalogue.published import CATALOGUE

LONGEST_RECORD = 4 << 20
_CHARACTERS_PER_BLOCK = 1 << 21
_USUAL_ENCODINGS = "utf-8", "cp1252", "utf-16"
_DATA_SUFFIXES = {
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".xlsx",
    ".inter",
    ".votes",
}
# In a published archive or its unpacked folder, these are the ratings and the rest is not.
_RATINGS_FILES = {"u.data", "ratings.dat", "ratings.csv", "yelp_academic_dataset_review.json"}


class Part(NamedTuple):
    name: str
    path: str
    """The file on disk, which for a member of an archive is the archive."""
    open: Callable[[], contextlib.AbstractContextManager[IO[bytes]]]
    """Gives the bytes, decompressed."""


def _in_natural_order(names: Sequence[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def _data_files(names: Sequence[str], where: str) -> list[str]:
    visible = [name for name in names if not PurePath(name).name.startswith((".", "_", "~$"))]
    chosen = (
        [name for name in visible if PurePath(name).name in _RATINGS_FILES]
        or [name for name in visible if _DATA_SUFFIXES & set(PurePath(name.lower()).suffixes)]
        or (visible if len(visible) == 1 else [])
    )
    if not chosen:
        raise DataError(f"{where}: There is no CSV, JSON, Parquet or xlsx file in it.")
    return _in_natural_order(chosen)


@contextlib.contextmanager
def _decompressed(path: str, member: str | None = None) -> Iterator[IO[bytes]]:
    from xopen import xopen

    with contextlib.ExitStack() as stack:
        raw: IO[bytes] = stack.enter_context(open(path, "rb"))
        if member:
            raw = stack.enter_context(stack.enter_context(zipfile.ZipFile(raw)).open(member))
        yield stack.enter_context(xopen(raw, "rb", threads=0))


def find_parts(source: Any) -> list[Part]:
    if not isinstance(source, str | os.PathLike):
        return [part for each in source for part in find_parts(each)]
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        return find_parts(_data_files([str(p) for p in Path(path).rglob("*") if p.is_file()], path))
    if not os.path.exists(path):
        if path.lower() in CATALOGUE or is_named(path):
            return find_parts(fetch(path))
        if not (matches := [match for match in glob.glob(path) if os.path.exists(match)]):
            raise DataError(f"{path}: There is no such file.")
        return find_parts(_in_natural_order(matches))
    if not path.lower().endswith(".zip"):
        return [Part(path, path, functools.partial(_decompressed, path))]
    try:
        with zipfile.ZipFile(path) as archive:
            members = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    except zipfile.BadZipFile:
        raise DataError(f"{path}: The archive is cut off or damaged.") from None
    return [
        Part(f"{path}:{member}", path, functools.partial(_decompressed, path, member))
        for member in _data_files(members, path)
    ]


def source_files(source: Any) -> list[str]:
    """Every file on disk that reading this source opens."""
    return list(dict.fromkeys(part.path for part in find_parts(source)))


def _not_text(encoding: str, error: UnicodeError) -> DataError:
    tried = codecs.lookup(encoding).name
    first, *others = (name for name in _USUAL_ENCODINGS if name != tried)
    return DataError(
        f"The file is not {encoding} text ({getattr(error, 'reason', error)}). Save it as UTF-8, "
        f"or name its encoding, as in encoding={first!r} (--encoding {first}) or {others[0]}."
    )


def text_blocks(stream: IO[bytes], encoding: str) -> Generator[str, None, None]:
    """The decoded text, a piece at a time, with every kind of line end as a newline."""
    # The thread decompresses a block while the last is parsed.
    with io.TextIOWrapper(stream, encoding) as text, ThreadPoolExecutor(1) as thread:
        try:
            block = text.read(_CHARACTERS_PER_BLOCK).removeprefix("\ufeff")
            while block:
                coming = thread.submit(text.read, _CHARACTERS_PER_BLOCK)
                yield block
                block = coming.result()
        except UnicodeError as error:
            raise _not_text(encoding, error) from None


def too_long(line: int) -> DataError:
    return DataError(
        f"The record at line {line:,} is past the limit of {LONGEST_RECORD:,} characters."
    )


def line_blocks(blocks: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """Whole lines without their ends, many at a time, with the number of the first."""
    number, rest = 1, ""
    for block in blocks:
        lines = block.split("\n")
        lines[0] = rest + lines[0]
        if len(lines[0]) > LONGEST_RECORD:
            raise too_long(number)
        rest = lines.pop()
        yield number, lines
        number += len(lines)
    yield number, [rest]


def numbered_lines(blocks: Iterator[str]) -> Iterator[tuple[int, str]]:
    for number, lines in line_blocks(blocks):
        yield from enumerate(lines, number)
