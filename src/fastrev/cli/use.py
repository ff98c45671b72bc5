"""`fastrev predict`, `recommend` and `explain`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from fastrev._utils.settings import IntRange
from fastrev.cli import options
from fastrev.cli.output import RowOutput
from fastrev.core.checks import report_unknown_ids
from fastrev.core.loading import load
from fastrev.core.recommending import Rankings
from fastrev.data.ids import IdColumn, IdIndex
from fastrev.errors import DataError
from fastrev.io.id_lists import read_ids
from fastrev.io.read import read_pairs

Out = Annotated[
    str | None,
    typer.Option(
        "--out",
        "-o",
        metavar="FILE",
        help="A .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.  [default: print]",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Write JSON, not CSV.")]
_PLACES_PER_BATCH = 200_000


@options.reads_files
def predict(
    model: options.ModelFile,
    files: options.Files,
    out: Out = None,
    as_json: Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Predict a rating for each row's user and item."""
    output = RowOutput(out, as_json, model, files)
    loaded, pairs = load(model), read_pairs(files, **reading)
    output.require_room(len(pairs))
    rows = zip(pairs.users, pairs.items, loaded.predict(pairs).tolist(), strict=True)
    output.write(["user", "item", "prediction"], rows)


def _listed(source: str | None, role: str, index: IdIndex, reading: dict[str, Any]) -> list[str]:
    if source is None:
        return []
    return read_ids(source, role, lambda raw_id: index.row(raw_id) >= 0, **reading)


def _warn_of_unknown(ids: list[str], index: IdIndex, noun: str, outcome: str) -> None:
    column = IdColumn.of(ids, noun)
    report_unknown_ids("warn", column.raw(), index.rows(column), noun, outcome)


def _allowed(candidates: list[str], index: IdIndex, include_unknown: bool) -> list[str]:
    """A title or a total in the file would score as an average item, and enter many lists."""
    candidates = list(dict.fromkeys(candidates))
    if include_unknown:
        _warn_of_unknown(candidates, index, "candidates", "They are scored as average items.")
        return candidates
    remedy = "To score them as average items, pass --include-unknown."
    if not (known := [item for item in candidates if index.row(item) >= 0]):
        raise DataError(f"The model knows no candidate (first: {candidates[0]!r}). {remedy}")
    _warn_of_unknown(candidates, index, "candidates", f"They were left out. {remedy}")
    return known


def recommend(
    model: options.ModelFile,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[USER]...", help="[default: every user]")
    ] = None,
    n: Annotated[int, typer.Option("-n", "--n", help="How many items each.")] = 10,
    users: Annotated[str | None, typer.Option(metavar="FILE", help="A file of user ids.")] = None,
    candidates: Annotated[
        str | None, typer.Option(metavar="FILE", help="Choose among these items.")
    ] = None,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Allow rated items.")
    ] = False,
    include_unknown: Annotated[
        bool, typer.Option("--include-unknown", help="Allow candidates that the model never saw.")
    ] = False,
    like: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="List similar items instead.")
    ] = None,
    out: Out = None,
    as_json: Json = False,
    quiet: options.Quiet = False,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of the --users file.")
    ] = None,
    item: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of the --candidates file.")
    ] = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> None:
    """List the best items for users."""
    from rich.console import Console
    from rich.progress import track

    if like and (ids or users or candidates or include_seen):
        raise typer.BadParameter("--like takes no users, --candidates or --include-seen.")
    if (user and not users) or (item and not candidates):
        raise typer.BadParameter("--user and --item name a column of --users and --candidates.")
    IntRange(1).check("-n", n)
    output = RowOutput(out, as_json, model, [path for path in (users, candidates) if path])
    loaded = load(model)
    known = loaded.fitted_
    reading = {"user": user, "item": item, "encoding": encoding, "sheet": sheet}
    among = None
    if candidates is not None:
        listed = _listed(candidates, "item", known.items, reading)
        among = _allowed(listed, known.items, include_unknown)
    named = [*(ids or []), *_listed(users, "user", known.users, reading)]
    _warn_of_unknown(named, known.users, "users", "They get the list for an average user.")
    asked = like or named or loaded.user_ids_.tolist()
    output.require_room(len(asked) * min(n, len(among or known.items)))
    step = 1 + _PLACES_PER_BATCH // max(n, 100)

    def ranked(batch: list[str]) -> Rankings:
        if like:
            return loaded.similar_items(batch, n)
        return loaded.recommend(
            batch, n, candidates=among, exclude_seen=not include_seen, unknown="ignore"
        )

    def rows() -> Iterator[tuple[Any, ...]]:
        starts, console = range(0, len(asked), step), Console(stderr=True)
        shown = not quiet and console.is_terminal and not output.is_terminal
        for start in track(starts, "Ranking", console=console, transient=True) if shown else starts:
            yield from zip(*ranked(asked[start : start + step]).to_columns().values(), strict=True)

    output.write(["like" if like else "user", "rank", "item", "score"], rows())


def explain(
    model: options.ModelFile, user: str, item: str, out: Out = None, as_json: options.Json = False
) -> None:
    """Show what one prediction is made of."""
    output = RowOutput(out, as_json, model, [])
    explanation = load(model).explain(user, item)
    if out:
        columns = explanation.to_columns()
        output.write(list(columns), zip(*columns.values(), strict=True))
    else:
        print(json.dumps(explanation.to_dict(), indent=2) if as_json else explanation)
