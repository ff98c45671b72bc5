"""Writes a file so that a failure or a kill leaves the old one whole, and tells a damaged one."""

import contextlib
import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastrev.errors import SettingError

Pathlike = str | os.PathLike[str]

# These stand for a file that is already open, whose earlier content must stay.
_OPEN_FILES = "/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"
# Each decompressor and binary reader has error classes of its own, with no base in common.
_READER_MODULES = {
    "_lzma",
    "isal",
    "igzip_lib",
    "zlib",
    "zlib_ng",
    "zipfile",
    "pyarrow",
    "python_calamine",
}


def shows_damage(error: Exception) -> bool:
    """Whether this is what a decompressor or a binary reader raises for a damaged file."""
    kind = type(error)
    from_a_reader = kind.__module__.split(".")[0] in _READER_MODULES or kind.__name__ == "ZstdError"
    return from_a_reader or isinstance(error, EOFError | OSError)


def refuse_to_overwrite(target: Pathlike, inputs: Iterable[Pathlike]) -> None:
    """Raise if the target is one of the inputs, under any name or link."""
    target = Path(target).expanduser()
    if not target.is_file():
        return
    for path in map(os.path.expanduser, inputs):
        if os.path.exists(path) and target.samefile(path):
            raise SettingError(
                f"Writing {os.fspath(target)!r} would overwrite the input {path!r}. "
                "Choose another place with out= (--out)."
            )


@contextlib.contextmanager
def _appending(stream: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        yield draft
        with draft.open("rb") as written, stream.open("ab") as out:
            shutil.copyfileobj(written, out)


@contextlib.contextmanager
def _swapping(target: Path) -> Iterator[Path]:
    if target.exists() and not os.access(target, os.W_OK):  # a swap would ignore that
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".fastrev-{secrets.token_hex(6)}.part")
    draft.touch(exist_ok=False)
    try:
        if target.exists():
            shutil.copymode(target, draft)
        mode = draft.stat().st_mode
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if draft.stat().st_mode != mode:  # safetensors puts a file of its own there
            draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Pathlike) -> Iterator[Path]:
    """A new file's path, which takes the place of `path` if the block ends without an error.

    A pipe or a device is sent the finished file instead.
    """
    target = Path(path).expanduser()
    is_stream = os.path.abspath(target).startswith(_OPEN_FILES) or (
        target.exists() and not target.is_file()
    )
    try:
        with _appending(target) if is_stream else _swapping(target.resolve()) as draft:
            yield draft
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def write_whole(path: Pathlike, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
