"""The `fastrev` command: argument parsing and printing, nothing else."""

import io
import sys
import warnings
from typing import Annotated

import typer

from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.cli.compare import compare
from fastrev.cli.inspect import datasets, inspect
from fastrev.cli.study import reproduce, study
from fastrev.cli.train import fold_in, train
from fastrev.cli.use import explain, predict, recommend
from fastrev.errors import FastrevError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(inspect)
app.command()(datasets)
app.command()(compare)
app.command("study")(study)
app.command("reproduce")(reproduce)
for command in train, predict, recommend, explain, fold_in:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fastrev {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Predict ratings from past ratings and review text."""


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def main() -> None:
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="fastrev")
    except (FastrevError, OSError, MemoryError) as error:
        sys.exit(f"{type(error).__name__}: {printable(error) or 'There is not enough memory.'}")
