"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="A file of reviews, or its parts.", show_default=False),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A file from `fastrev train`.")]
KCore = Annotated[int, typer.Option(help="Keep users and items with this many reviews.")]
Threads = Annotated[int | None, typer.Option(help="Threads for each fit.  [default: every core]")]
Seeds = Annotated[int, typer.Option(help="How many random splits to average over.")]
Tune = Annotated[
    str,
    typer.Option(
        metavar="N|grid", help="Trials for each model on each split, or the paper's grid."
    ),
]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="The encoding, if not UTF-8.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")]
Device = Annotated[
    str | None,
    typer.Option(metavar="auto|cuda|mps", help="A GPU for the neural models.  [default: cpu]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]


def budget(tune: str) -> int | str:
    return int(tune) if tune.isdecimal() else tune


def _named(text: str) -> Any:
    return Annotated[str | None, typer.Option(metavar="NAME", help=text)]


_READ_OPTIONS = {
    "user": _named("The user column, if it is not recognised."),
    "item": _named("The item column."),
    "rating": _named("The rating column."),
    "text": _named("The text column; '' leaves it out."),
    "time": _named("The time column; '' leaves it out."),
    "encoding": Encoding,
    "sheet": Sheet,
    "day_first": Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ],
    "on_bad_rows": Annotated[
        str | None,
        typer.Option(metavar="skip|error", help="For broken rows.  [default: skip only a few]"),
    ],
    "allow_outliers": Annotated[
        bool | None,
        typer.Option("--allow-outliers", help="Accept ratings far off the others' scale."),
    ],
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `fastrev.read`'s options, and pass it those that were set as `reading`."""

    @functools.wraps(command)
    def wrapped(**options: Any) -> None:
        given = {name: options.pop(name) for name in _READ_OPTIONS}
        reading = {k: False if v == "" else v for k, v in given.items() if v is not None}
        command(**options, reading=reading)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _READ_OPTIONS.items()
    ]
    wrapped.__dict__["__signature__"] = inspect.Signature([*own, *shared])
    wrapped.__annotations__ = {p.name: p.annotation for p in (*own, *shared)}
    return wrapped
