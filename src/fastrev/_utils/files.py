"""Writes a file so that a failure or a kill leaves the old one whole, and recognises damage."""

import contextlib
import errno
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastrev.errors import SettingError

Pathlike = str | os.PathLike[str]

_RENAME_TRIES = 20
_SECONDS_BETWEEN_TRIES = 0.05
# These paths stand for a file that is already open, whose earlier content must stay.
_OPEN_FILES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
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
    if isinstance(error, EOFError | OSError):
        return True
    library = type(error).__module__.partition(".")[0]
    return library in _READER_MODULES or type(error).__name__ == "ZstdError"


def refuse_to_overwrite(target: Pathlike, inputs: Iterable[Pathlike]) -> None:
    """Raise a `SettingError` if the target is one of the inputs, under any name or link."""
    target = Path(target).expanduser()
    if not target.is_file():
        return
    for path in map(os.path.expanduser, inputs):
        if os.path.exists(path) and target.samefile(path):
            raise SettingError(
                f"Writing {os.fspath(target)!r} would overwrite the input {path!r}. "
                "Choose another place with out= (--out)."
            )


def _is_stream(target: Path) -> bool:
    """Whether this is a pipe, a device or an open file, none of which can be replaced."""
    if os.path.abspath(target).startswith(_OPEN_FILES):
        return True
    return target.exists() and not target.is_file()


@contextlib.contextmanager
def _draft_to_append(stream: Path) -> Iterator[Path]:
    """A temporary path whose content is appended to the stream when the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        yield draft
        with draft.open("rb") as written, stream.open("ab") as out:
            shutil.copyfileobj(written, out)


def _rename(draft: Path, target: Path) -> None:
    """Put the draft in the target's place.

    Windows refuses while any program has either file open. A virus scanner or another reader does
    so only for a moment, so this tries for about a second.
    """
    for _ in range(_RENAME_TRIES):
        try:
            draft.replace(target)
            return
        except PermissionError:
            time.sleep(_SECONDS_BETWEEN_TRIES)
    problem = "It cannot be replaced. Close it, if another program has it open"
    raise PermissionError(errno.EACCES, problem)


@contextlib.contextmanager
def _draft_to_rename(target: Path) -> Iterator[Path]:
    """A path beside the target, which is renamed to the target when the block ends."""
    # Renaming would succeed even over a file that is read-only.
    if target.exists() and not os.access(target, os.W_OK):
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
        # safetensors replaces the draft with a file of its own, which has other permissions.
        if draft.stat().st_mode != mode:
            draft.chmod(mode)
        _rename(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Pathlike) -> Iterator[Path]:
    """Give the path of a draft, which takes the place of `path` if the block ends without an error.

    If `path` is a pipe or a device, the finished draft is sent to it instead. An `OSError` names
    `path`, never the draft.
    """
    target = Path(path).expanduser()
    is_stream = _is_stream(target)
    try:
        drafting = _draft_to_append(target) if is_stream else _draft_to_rename(target.resolve())
        with drafting as draft:
            yield draft
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None


def write_whole(path: Pathlike, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8. If that fails, what was at `path` stays as it was."""
    if isinstance(content, str):
        content = content.encode(errors="replace")
    with replacing(path) as draft:
        draft.write_bytes(content)
