"""Where a command's output goes: checks made before the work, and the writing of rows after it."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from fastrev._utils.files import refuse_to_overwrite
from fastrev._utils.spreadsheet import require_room_in_a_workbook
from fastrev._utils.terminal import printable
from fastrev.io.parts import source_files
from fastrev.io.write import Format, Rows, names_a_table, write_table, write_text

_STANDARD_OUTPUT = "/dev/stdout", "/dev/fd/1"


def _check_target(out: str, sources: Sequence[str], files: Sequence[str]) -> None:
    """`sources` are whatever `fastrev.read` takes, such as folders. `files` are plain paths."""
    target = Path(out).expanduser()
    if target.is_dir() or not target.parent.is_dir():
        raise typer.BadParameter(f"--out must be a file in a folder that exists, not {out!r}.")
    if target.is_file():
        refuse_to_overwrite(target, [*files, *source_files(sources)])


def check_model_target(out: str, sources: Sequence[str], files: Sequence[str] = ()) -> None:
    """Refuse before the work starts what would fail after it, or would destroy an input."""
    _check_target(out, sources, files)
    if names_a_table(out):
        raise typer.BadParameter(
            f"--out is for a model file, and {out!r} names another format. Use NAME.fastrev."
        )


def _for_terminal(rows: Rows) -> Iterator[list[Any]]:
    return ([printable(x) if isinstance(x, str) else x for x in row] for row in rows)


class RowOutput:
    """A file or standard output. Making one refuses what would fail or would destroy an input."""

    def __init__(self, out: str | None, as_json: bool, model: str, sources: Sequence[str]) -> None:
        if out is not None:
            _check_target(out, sources, [model])
        self._format = Format.of(out or "", as_json=as_json)
        self._path = None if out is None or os.path.abspath(out) in _STANDARD_OUTPUT else out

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
        escaped = self.is_terminal and self._format.kind == "csv"
        write_text(sys.stdout, header, _for_terminal(rows) if escaped else rows, self._format.kind)
