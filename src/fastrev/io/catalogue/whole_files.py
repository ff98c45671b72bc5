"""Tells a whole download from an error page or a part of one, where no checksum can."""

import os
import zipfile
from pathlib import Path

from fastrev._utils.files import shows_damage

_SIGNATURES = {".gz": b"\x1f\x8b", ".zip": b"PK\x03\x04"}
_BYTES_PER_READ = 1 << 22


class CutOffError(ValueError):
    """The file may be the right one, but it ends early."""


def require_right_start(path: Path, name: str) -> None:
    """Raise a ValueError unless the file begins as one of that name should."""
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise CutOffError("it is empty")
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise ValueError("it is a web page, not the data")
    suffix = Path(name).suffix
    is_a_table = start.partition(b"\n")[0].count(b",") >= 2 and not start.startswith(b"{")
    if not (start.startswith(_SIGNATURES[suffix]) if suffix in _SIGNATURES else is_a_table):
        raise ValueError(f"it is no {suffix} file: it begins {start[:40]!r}")


def _unpack(path: Path, suffix: str) -> None:
    from xopen import xopen

    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            if (member := archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"{member} is damaged")
        return
    with xopen(path, "rb", threads=0, format="gz") as stream:
        while stream.read(_BYTES_PER_READ):
            pass


def require_whole(path: Path, name: str, end_was_marked: bool) -> None:
    """Raise CutOffError unless it is whole. Plain text needs a server that marked its end."""
    if (suffix := Path(name).suffix) in _SIGNATURES:
        try:
            return _unpack(path, suffix)
        except Exception as error:
            if shows_damage(error):
                raise CutOffError(f"it is cut off or damaged ({error})") from None
            raise
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read() != b"\n":
            raise CutOffError("it is cut off in the middle of a line")
    if not end_was_marked:
        raise CutOffError("the server gave no length, so it may be cut off")
