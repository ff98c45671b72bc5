"""Finds the files that a path, pattern, folder, list or zip archive stands for, and opens them."""

import contextlib
import glob
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from fastrev.errors import DataError
from fastrev.io.catalogue.download import fetch, looks_like_a_name
from fastrev.io.catalogue.published import CATALOGUE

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
# In a published archive or its unpacked folder, these hold the ratings and the other files do not.
_RATINGS_FILES = {"u.data", "ratings.dat", "ratings.csv", "yelp_academic_dataset_review.json"}
# Hidden files, markers such as Spark's _SUCCESS, and Office's lock files begin with these.
_HIDDEN_PREFIXES = (".", "_", "~$")


class Part(NamedTuple):
    """One of the files that are read as one data set."""

    path: str
    """The file on disk, which for a member of a zip archive is the archive."""
    member: str | None = None
    """Its name inside that archive."""

    @property
    def name(self) -> str:
        """What messages call it."""
        return f"{self.path}:{self.member}" if self.member else self.path

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Give its bytes, decompressed."""
        from xopen import xopen

        with contextlib.ExitStack() as opened:
            stream: IO[bytes] = opened.enter_context(open(self.path, "rb"))
            if self.member:
                archive = opened.enter_context(zipfile.ZipFile(stream))
                stream = opened.enter_context(archive.open(self.member))
            yield opened.enter_context(xopen(stream, "rb", threads=0))


def find_parts(source: Any) -> list[Part]:
    """The files that a source stands for, in order. A published set is downloaded if need be."""
    if not isinstance(source, str | os.PathLike):
        return [part for entry in source for part in find_parts(entry)]
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        files = [str(entry) for entry in Path(path).rglob("*") if entry.is_file()]
        return find_parts(_data_files(files, container=path))
    if os.path.exists(path):
        return _archive_parts(path) if path.lower().endswith(".zip") else [Part(path)]
    if path.lower() in CATALOGUE or looks_like_a_name(path):
        return find_parts(fetch(path))
    # A pattern can match a link that leads nowhere.
    matches = [match for match in glob.glob(path) if os.path.exists(match)]
    if not matches:
        raise DataError(f"{path}: There is no such file.")
    return find_parts(_in_natural_order(matches))


def source_files(source: Any) -> list[str]:
    """Every file on disk that reading this source opens, each named once."""
    paths = [part.path for part in find_parts(source)]
    return list(dict.fromkeys(paths))


def _archive_parts(path: str) -> list[Part]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    except zipfile.BadZipFile:
        raise DataError(f"{path}: The archive is cut off or damaged.") from None
    return [Part(path, member) for member in _data_files(members, container=path)]


def _data_files(names: Sequence[str], container: str) -> list[str]:
    """Of the files in a folder or an archive, those that hold the reviews."""
    visible = [name for name in names if not PurePath(name).name.startswith(_HIDDEN_PREFIXES)]
    if len(visible) == 1:
        return visible
    chosen = [name for name in visible if PurePath(name).name in _RATINGS_FILES]
    if not chosen:
        chosen = [name for name in visible if _has_a_data_suffix(name)]
    if not chosen:
        raise DataError(f"{container}: There is no CSV, JSON, Parquet or xlsx file in it.")
    return _in_natural_order(chosen)


def _has_a_data_suffix(name: str) -> bool:
    return not _DATA_SUFFIXES.isdisjoint(PurePath(name.lower()).suffixes)


def _in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort names so that part9 comes before part10."""

    def with_padded_numbers(name: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

    return sorted(names, key=with_padded_numbers)
