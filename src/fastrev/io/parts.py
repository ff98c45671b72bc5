"""Finds the files that a path, pattern, folder, list or zip archive stands for, and opens them."""

import contextlib
import enum
import glob
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from fastrev.data.reading import some_of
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
# These may hold a table, or be anything else.
_PLAIN_SUFFIXES = {".txt", ".dat", ".data", ".tab", ".xls", ".ods"}
_NOTES = ("readme", "license", "licence", "citation", "changelog")
# In a published archive or its unpacked folder, these hold the ratings and the other files do not.
_PUBLISHED_FILES = {"u.data", "yelp_academic_dataset_review.json"}
_RATINGS_STEMS = {"ratings", "rating"}
_ABOUT_RATINGS = re.compile("rating|review")
# Hidden files, markers such as Spark's _SUCCESS, and Office's lock files begin with these.
_HIDDEN_PREFIXES = (".", "_", "~$")


class Need(enum.Enum):
    """How sure it is that a file was meant to be read."""

    NAMED = enum.auto()
    """The caller named it, or it is the one likely file in its folder or archive."""
    FOUND = enum.auto()
    """It is one of several in a folder or an archive, and is passed over if it has no reviews."""
    SPARE = enum.auto()
    """It lies beside files that are likelier, and is only looked into."""


class Part(NamedTuple):
    """One of the files that are read as one data set."""

    path: str
    """The file on disk, which for a member of a zip archive is the archive."""
    member: str | None = None
    """Its name inside that archive."""
    need: Need = Need.NAMED

    @property
    def file_name(self) -> str:
        """Its name without any folder."""
        return PurePath(self.member or self.path).name

    @property
    def name(self) -> str:
        """What messages call it."""
        return f"{self.path}:{self.member}" if self.member else self.path

    def is_named_like(self, other: "Part") -> bool:
        """Whether the two files' names differ only in their numbers."""
        return _unnumbered(self.file_name) == _unnumbered(other.file_name)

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
        return [
            part if need is Need.NAMED else part._replace(need=need)
            for name, need in _data_files(files, container=path)
            for part in find_parts(name)
        ]
    if os.path.exists(path):
        return _archive_parts(path) if path.lower().endswith(".zip") else [Part(path)]
    archive, colon, member = path.rpartition(".zip:")
    if colon and os.path.isfile(f"{archive}.zip"):
        return [_archive_member(f"{archive}.zip", member)]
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


def _members(path: str) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    except zipfile.BadZipFile:
        raise DataError(f"{path}: The archive is cut off or damaged.") from None


def _archive_parts(path: str) -> list[Part]:
    return [Part(path, name, need) for name, need in _data_files(_members(path), container=path)]


def _archive_member(path: str, name: str) -> Part:
    """The member with this path in the archive, or the only one with this name in any folder."""
    members = _members(path)
    matches = (
        [name]
        if name in members
        else [member for member in members if PurePath(member).name == name]
    )
    if len(matches) != 1:
        raise DataError(f"{path}: No single file in it is {name!r}. It has {some_of(members)}.")
    return Part(path, matches[0])


def _data_files(names: Sequence[str], container: str) -> list[tuple[str, Need]]:
    """Of the files in a folder or an archive, those that may hold the reviews, likeliest first."""
    visible = [name for name in names if not PurePath(name).name.startswith(_HIDDEN_PREFIXES)]
    published = [name for name in visible if PurePath(name).name in _PUBLISHED_FILES]
    if len(visible) == 1 or published:
        return [(name, Need.NAMED) for name in _in_natural_order(published or visible)]

    visible = _in_natural_order(name for name in visible if not _stem(name).startswith(_NOTES))
    typed = [name for name in visible if _has_a_suffix(name, _DATA_SUFFIXES)]
    tables = [name for name in visible if _has_a_suffix(name, _DATA_SUFFIXES | _PLAIN_SUFFIXES)]
    if not tables:
        raise DataError(f"{container}: There is no CSV, JSON, Parquet, xlsx or text file in it.")

    # Beside "ratings.csv", a file such as "ratings_2024.csv" is more of the same, while one
    # such as "ratings_small.csv" may be a sample with other ids.
    named_for_ratings = [name for name in [*typed, *tables] if _stem(name) in _RATINGS_STEMS]
    if named_for_ratings:
        suffix = PurePath(named_for_ratings[0]).suffix
        alike = [name for name in tables if PurePath(name).suffix == suffix]
        likely = [name for name in alike if _unnumbered(name) in _RATINGS_STEMS]
    else:
        likely = typed or [name for name in tables if _ABOUT_RATINGS.search(_stem(name))] or tables
    need = Need.FOUND if len(likely) > 1 else Need.NAMED
    is_likely = set(likely)
    spare = [(name, Need.SPARE) for name in tables if name not in is_likely]
    return [(name, need) for name in likely] + spare


def _stem(name: str) -> str:
    return PurePath(name).name.lower().partition(".")[0]


def _unnumbered(name: str) -> str:
    """The letters of a file's name, which the numbered parts of one table have in common."""
    return re.sub(r"[\W\d_]+|part", "", _stem(name))


def _has_a_suffix(name: str, suffixes: set[str]) -> bool:
    return not suffixes.isdisjoint(PurePath(name.lower()).suffixes)


def _in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort names so that part9 comes before part10, and in the same order on every system."""

    def with_padded_numbers(name: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.replace(os.sep, "/"))

    return sorted(names, key=with_padded_numbers)
