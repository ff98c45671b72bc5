"""Tells a complete download from an error page, a wrong file, or a file that is cut off.

Each check raises a `ValueError` whose message can follow the word "as" in a sentence.
"""

import codecs
import os
import zipfile
from pathlib import Path

from fastrev._utils.files import shows_damage

_ARCHIVE_SIGNATURES = {".gz": b"\x1f\x8b", ".zip": b"PK\x03\x04"}
_BYTES_PER_READ = 1 << 22


class CutOffError(ValueError):
    """The file may be the right one, but it ends early."""


def require_checksum(path: Path, checksum: str) -> None:
    """Raise a `ValueError` unless the file has this checksum, written as in `DataSet`."""
    import pooch

    algorithm, _, expected = checksum.rpartition(":")
    if pooch.file_hash(str(path), algorithm or "sha256") != expected:
        raise ValueError("it does not match the published checksum")


def require_right_start(path: Path, suffix: str) -> None:
    """Raise a `ValueError` unless the file begins as a `.gz`, `.zip` or `.csv` file should."""
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise CutOffError("it is empty")
    if start.lstrip(codecs.BOM_UTF8 + b" \t\r\n").startswith(b"<"):
        raise ValueError("it is a web page, not the data")
    if suffix in _ARCHIVE_SIGNATURES:
        is_right = start.startswith(_ARCHIVE_SIGNATURES[suffix])
    else:
        # A table of ratings has three columns or more. A server's error in JSON has commas too.
        first_line = start.partition(b"\n")[0]
        is_right = first_line.count(b",") >= 2 and not first_line.startswith(b"{")
    if not is_right:
        raise ValueError(f"it is no {suffix} file: it begins {start[:40]!r}")


def require_whole(path: Path, suffix: str, *, end_was_marked: bool) -> None:
    """Raise a `CutOffError` unless the file is complete. This is for files with no checksum.

    An archive must unpack to its end. Plain text must end with a whole line, and must have come
    from a server that marked where it ends, which `end_was_marked` tells.
    """
    if suffix in _ARCHIVE_SIGNATURES:
        _require_whole_archive(path, suffix)
        return
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read() != b"\n":
            raise CutOffError("it is cut off in the middle of a line")
    if not end_was_marked:
        raise CutOffError("the server gave no length, so it may be cut off")


def _require_whole_archive(path: Path, suffix: str) -> None:
    try:
        if suffix == ".zip":
            _read_through_zip(path)
        else:
            _read_through_gzip(path)
    except Exception as error:
        if shows_damage(error):
            raise CutOffError(f"it is cut off or damaged ({error})") from None
        raise


def _read_through_zip(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        damaged_member = archive.testzip()
    if damaged_member is not None:
        raise zipfile.BadZipFile(f"{damaged_member} is damaged")


def _read_through_gzip(path: Path) -> None:
    from xopen import xopen

    with xopen(path, "rb", threads=0, format="gz") as stream:
        while stream.read(_BYTES_PER_READ):
            pass
