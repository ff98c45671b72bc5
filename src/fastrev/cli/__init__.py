"""The `fastrev` command: argument parsing and printing, nothing else.

Each command is a function. Its parameters are its arguments and options, and its docstring is its
`--help` text.
"""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.cli.compare import compare
from fastrev.cli.evaluate import evaluate
from fastrev.cli.inspect import datasets, inspect
from fastrev.cli.predict import explain, predict
from fastrev.cli.recommend import recommend
from fastrev.cli.study import reproduce, study
from fastrev.cli.train import fold_in, train, update
from fastrev.errors import FastrevError

# In the order in which `fastrev --help` lists them.
_COMMANDS: dict[str, Callable[..., None]] = {
    "inspect": inspect,
    "datasets": datasets,
    "compare": compare,
    "study": study,
    "reproduce": reproduce,
    "train": train,
    "evaluate": evaluate,
    "predict": predict,
    "recommend": recommend,
    "explain": explain,
    "update": update,
    "fold-in": fold_in,
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fastrev {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Recommend items and predict ratings, from past ratings and review text.

    To start, see how your file is read with `fastrev inspect FILE`, and which model suits it with
    `fastrev compare FILE`. Each command has its own --help.
    """


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def main() -> None:
    """Run the command line. A warning or an expected error is one line, with no traceback."""
    # Python's last search for garbage would visit every object of every library, for nothing.
    atexit.register(gc.freeze)
    warnings.showwarning = _show_warning
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # A pipe gets the bytes that a file would, whatever the system's encoding and line ends.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        # On Windows, Typer would expand patterns and variables even in quotes, and even in ids.
        app(prog_name="fastrev", windows_expand_args=False)
    except (FastrevError, OSError, MemoryError) as error:
        message = printable(error) or "There is not enough memory."  # Python's own has no text
        sys.exit(f"{type(error).__name__}: {message}")
