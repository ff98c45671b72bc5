"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from fastrev._utils.files import refuse_to_overwrite

FILES_HELP = (
    "A file of reviews, a folder, or a name from `fastrev datasets`. Several files are read as the "
    "parts of one data set."
)

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help=FILES_HELP, show_default=False)]
ModelFile = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, as saved by `fastrev train`.")
]
KCore = Annotated[
    int,
    typer.Option(
        metavar="K", help="Keep only the users and items with at least K reviews. 0 keeps all."
    ),
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="Threads for each fit.  [default: every core]")
]
Tune = Annotated[
    str,
    typer.Option(
        metavar="N|grid",
        help="Try up to N choices of settings for each model on each split, and keep the best on "
        "the validation rows. 1 uses the defaults; grid tries Sachdeva & McAuley's grid.",
    ),
]
MinRating = Annotated[
    float | None,
    typer.Option(
        metavar="R",
        help="For ranking metrics, count only held-out ratings of R or more as items to find.  "
        "[default: every held-out row]",
    ),
]
Device = Annotated[
    str | None,
    typer.Option(
        metavar="auto|cuda|mps",
        help="Run the neural models on a GPU. auto uses one if there is one.  [default: cpu]",
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The file's text encoding, such as cp1252, if not UTF-8."),
]
Sheet = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which sheet of an Excel workbook to read.")
]
Encoder = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Embed each review with this sentence-transformers model, such as all-MiniLM-L6-v2, "
        "or with the one in this folder. Blend, Ranker and RGCL use the vectors.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress or status messages.")]

RowsOut = Annotated[
    str | None,
    typer.Option(
        "--out",
        "-o",
        metavar="FILE",
        help="Write to this .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.  [default: print]",
    ),
]
RowsAsJson = Annotated[bool, typer.Option("--json", help="Write JSON instead of CSV.")]


def budget(tune: str) -> int | str:
    """The value of `--tune`, as the keyword `tune` takes it."""
    return int(tune) if tune.isdecimal() else tune


def _column_option(help_text: str) -> Any:
    return Annotated[str | None, typer.Option(metavar="NAME", help=help_text)]


# The keywords of `fastrev.read`, each with its option. None stands for an option left out.
_READ_OPTIONS = {
    "user": _column_option("The column of user ids, by name or by position from 1."),
    "item": _column_option("The column of item ids."),
    "rating": _column_option("The column of ratings. --rating '' reads purchases or clicks."),
    "text": _column_option("The column of review text. --text '' reads no text."),
    "time": _column_option("The column of dates or times. --time '' reads none."),
    "vectors": Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE.npy",
            help="An embedding of each review: a column, or a .npy file with a row for each row of "
            "FILE.",
        ),
    ],
    "encoding": Encoding,
    "sheet": Sheet,
    "quoting": Annotated[
        bool | None,
        typer.Option(
            "--quoting/--no-quoting",
            help="Whether quotation marks enclose cells, or are ordinary characters.",
        ),
    ],
    "day_first": Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first", help="Whether 01/02/2024 is 1 February or 2 January."
        ),
    ],
    "year_first": Annotated[
        bool | None, typer.Option("--year-first", help="Read 15.08.25 as 25 August 2015.")
    ],
    "unrated": Annotated[
        str | None,
        typer.Option(
            metavar="NUMBER",
            help="The rating that means 'not rated'. --unrated '' says that there is none.",
        ),
    ],
    "drop_rules": Annotated[
        bool | None,
        typer.Option(
            "--drop-rules/--no-drop-rules",
            help="Whether to drop the rows that are marked as spam, unpublished or the like.",
        ),
    ],
    "on_bad_rows": Annotated[
        str | None,
        typer.Option(
            metavar="skip|error",
            help="Skip all rows that cannot be read, or allow none.  "
            "[default: skip a few with a warning, but refuse many]",
        ),
    ],
    "allow_outliers": Annotated[
        bool | None,
        typer.Option(
            "--allow-outliers", help="Accept ratings that lie far outside the others' scale."
        ),
    ],
}


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise typer.BadParameter(f"{option} takes a number, not {text!r}.") from None


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `fastrev.read`.

    The command's parameter `reading` is hidden from the command line. It gets the options that
    were set, as keywords for `read`.
    """

    @functools.wraps(command)
    def with_read_options(**given: Any) -> None:
        reading: dict[str, Any] = {}
        for name in _READ_OPTIONS:
            value = given.pop(name)
            if value is not None:
                reading[name] = False if value == "" else value  # False leaves a column out
        if reading.get("unrated"):
            reading["unrated"] = _number("--unrated", reading["unrated"])
        if reading.get("vectors") and given.get("out"):
            refuse_to_overwrite(given["out"], [reading["vectors"]])
        command(**given, reading=reading)

    parameters = dict(inspect.signature(command).parameters)
    del parameters["reading"]
    for name, annotation in _READ_OPTIONS.items():
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
    # Typer builds a command from its signature and its annotations.
    vars(with_read_options)["__signature__"] = inspect.Signature(list(parameters.values()))
    with_read_options.__annotations__ = {
        name: parameter.annotation for name, parameter in parameters.items()
    }
    return with_read_options
