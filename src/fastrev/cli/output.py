"""Where a command's output goes: checks made before the work, and the writing after it."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import typer

from fastrev._utils.files import refuse_to_overwrite
from fastrev._utils.spreadsheet import require_room_in_a_workbook
from fastrev._utils.terminal import printable
from fastrev.data.reviews import Reviews
from fastrev.io.parts import source_files
from fastrev.io.read import read
from fastrev.io.write import Format, Rows, names_a_table, write_table, write_text

_NAMES_OF_STANDARD_OUTPUT = "/dev/stdout", "/dev/fd/1"


class _Result(Protocol):
    def to_dict(self) -> dict[str, Any]:
        """The result as plain values."""


def print_result(result: _Result, *, as_json: bool) -> None:
    """Print a result on standard output, as its text or as JSON."""
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def print_status(text: str, *, quiet: bool) -> None:
    """Print a message on standard error, unless `--quiet` was given."""
    if not quiet:
        print(printable(text), file=sys.stderr)


def read_and_report(files: Sequence[str], reading: Mapping[str, Any], *, quiet: bool) -> Reviews:
    """Read reviews, and say which columns were taken and what was assumed and dropped."""
    reviews = read(files, **reading)
    print_status(reviews.reading, quiet=quiet)
    return reviews


def _check_target(out: str, sources: Sequence[str], files: Sequence[str]) -> None:
    target = Path(out).expanduser()
    if target.is_dir() or not target.parent.is_dir():
        raise typer.BadParameter(f"--out must be a file in a folder that exists, not {out!r}.")
    if target.is_file():
        refuse_to_overwrite(target, [*files, *source_files(sources)])


def check_model_target(out: str, sources: Sequence[str], files: Sequence[str] = ()) -> None:
    """Refuse before the work starts an `--out` that would fail after it, or destroy an input.

    Parameters
    ----------
    out : str
        The model file to be written.
    sources : sequence of str
        The inputs that go to `fastrev.read`, which may be folders, patterns or names.
    files : sequence of str
        Any other inputs, as plain paths.
    """
    _check_target(out, sources, files)
    if names_a_table(out):
        raise typer.BadParameter(
            f"--out is for a model file, and {out!r} names another format. Use NAME.fastrev."
        )


def lock_if_in_place(model: str, out: str) -> contextlib.AbstractContextManager[object]:
    """A lock on the model file, if `out` is that same file.

    Two commands that updated one file at once would each save it without the other's ids.
    """
    from filelock import FileLock

    path = Path(model).expanduser().resolve()
    if not path.is_file() or path != Path(out).expanduser().resolve():
        return contextlib.nullcontext()
    return FileLock(path.with_name(f".{path.name}.lock"))


def _for_terminal(rows: Rows) -> Iterator[list[Any]]:
    for row in rows:
        yield [printable(cell) if isinstance(cell, str) else cell for cell in row]


class RowOutput:
    """A file or standard output. Making one refuses what would fail or would destroy an input.

    Parameters
    ----------
    out : str or None
        The file, whose name says its format. None is standard output.
    as_json : bool
        Whether `--json` was given.
    model : str
        The model file that the command reads.
    sources : sequence of str
        The inputs that go to `fastrev.read`.
    """

    def __init__(
        self, out: str | None, *, as_json: bool, model: str, sources: Sequence[str] = ()
    ) -> None:
        if out is not None:
            _check_target(out, sources, files=[model])
        self._format = Format.of(out or "", as_json=as_json)
        is_standard_output = out is None or os.path.abspath(out) in _NAMES_OF_STANDARD_OUTPUT
        self._path = None if is_standard_output else out

    @property
    def is_terminal(self) -> bool:
        """Whether the rows will be shown on a terminal."""
        return self._path is None and sys.stdout.isatty()

    def require_room(self, n_rows: int) -> None:
        """Refuse more rows than the format holds, before they are computed."""
        if self._format.kind == "xlsx":
            require_room_in_a_workbook(n_rows)

    def write(self, header: Sequence[str], rows: Rows) -> None:
        """Write all the rows."""
        if self._path is not None:
            write_table(self._path, header, rows, self._format)
            return
        if self.is_terminal and self._format.kind == "csv":
            rows = _for_terminal(rows)
        write_text(sys.stdout, header, rows, self._format.kind)
