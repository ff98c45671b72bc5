"""`fastrev recommend`."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

import typer

from fastrev._utils.settings import IntRange, OneOf
from fastrev.cli import options
from fastrev.cli.output import RowOutput, print_status
from fastrev.core.checks import report_unknown_ids
from fastrev.core.loading import load
from fastrev.core.rankings import Rankings
from fastrev.data.ids import IdColumn, IdIndex
from fastrev.errors import DataError, UnknownIdWarning
from fastrev.io.id_lists import read_ids

UserIds = Annotated[
    list[str] | None,
    typer.Argument(metavar="[USER]...", help="The ids of the users.  [default: every user]"),
]
ListLength = Annotated[
    int, typer.Option("-n", "--n", metavar="N", help="How many items each list has.")
]
UsersFile = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Take the users from a file: a table, or one id a line."),
]
CandidatesFile = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Recommend only the items in a file, such as your stock."),
]
Exclusions = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ITEM|FILE",
        help="Never list this item, or the items in this file. Repeat it for more.",
    ),
]
Order = Annotated[
    str | None,
    typer.Option(
        metavar="rating",
        help="Make Blend list the highest predicted ratings, and not the likeliest choices.",
    ),
]
IncludeSeen = Annotated[
    bool, typer.Option("--include-seen", help="Allow items that the user has already rated.")
]
IncludeUnknown = Annotated[
    bool,
    typer.Option(
        "--include-unknown",
        help="Keep the --candidates that the model never saw, as items without ratings.",
    ),
]
LikeItems = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ITEM", help="List the items most similar to this one instead. Repeat it for more."
    ),
]
UserColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of ids in the --users file.")
]
ItemColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The column of ids in the --candidates and --exclude files."),
]

# Lists are made and written in batches of about this many rows, and of no more than about this
# many lists, so that those for every user are never in memory at once.
_ROWS_PER_BATCH = 200_000
_LISTS_PER_BATCH = 2_000


def recommend(
    model: options.ModelFile,
    ids: UserIds = None,
    n: ListLength = 10,
    users: UsersFile = None,
    candidates: CandidatesFile = None,
    exclude: Exclusions = None,
    by: Order = None,
    include_seen: IncludeSeen = False,
    include_unknown: IncludeUnknown = False,
    like: LikeItems = None,
    out: options.RowsOut = None,
    as_json: options.RowsAsJson = False,
    quiet: options.Quiet = False,
    user: UserColumn = None,
    item: ItemColumn = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
) -> None:
    """List the best items for each user, or the items that are most like others.

    Blend and the top-N models list what a user is most likely to choose. The other models list the
    highest predicted ratings.
    """
    if like and (ids or users or include_seen or include_unknown):
        raise typer.BadParameter("--like takes no users, --include-seen or --include-unknown.")
    if (user and not users) or (item and not candidates and not exclude):
        raise typer.BadParameter(
            "--user and --item name a column of --users, and of --candidates or --exclude."
        )
    IntRange(1).check("-n", n)
    OneOf("rating").check("--by", by, optional=True)
    sources = [path for path in (users, candidates) if path]
    sources += filter(os.path.exists, exclude or [])
    output = RowOutput(out, as_json=as_json, model=model, sources=sources)

    loaded = load(model)
    known = loaded.fitted_
    reading: dict[str, Any] = {"user": user, "item": item, "encoding": encoding, "sheet": sheet}
    reading["report"] = functools.partial(print_status, quiet=quiet)
    candidate_ids = None
    if candidates is not None:
        candidate_ids = _candidate_ids(
            candidates, known.items, reading, include_unknown, may_include=not like
        )
    excluded_ids = _excluded_ids(exclude or [], known.items, reading)
    user_ids = _user_ids(ids or [], users, known.users, reading)

    def rank(batch: list[str]) -> Rankings:
        """The lists for some of the queries."""
        if like:
            return loaded.similar_items(
                batch, n, candidates=candidate_ids, exclude=excluded_ids, by=by
            )
        return loaded.recommend(
            batch,
            n,
            candidates=candidate_ids,
            exclude=excluded_ids,
            exclude_seen=not include_seen,
            by=by,
            unknown="ignore",  # they were named above, once and not for each batch
        )

    queries = like or user_ids or loaded.user_ids_.tolist()
    list_length = min(n, len(candidate_ids or known.items))
    output.require_room(len(queries) * list_length)
    rank([])  # what the model refuses is refused before anything is written
    rows = _ranked_rows(rank, queries, n, progress=not quiet and not output.is_terminal)
    first_column = "like" if like else "user"
    output.write([first_column, "rank", "item", "score"], rows)


def _ids_in_file(source: str, role: str, index: IdIndex, reading: dict[str, Any]) -> list[str]:
    return read_ids(source, role, lambda raw_id: index.row(raw_id) >= 0, **reading)


def _warn_of_unknown(ids: list[str], index: IdIndex, noun: str, consequence: str) -> None:
    column = IdColumn.of(ids, noun)
    report_unknown_ids("warn", column.raw(), index.rows(column), noun, consequence)


def _user_ids(
    named: list[str], source: str | None, index: IdIndex, reading: dict[str, Any]
) -> list[str]:
    """The users named as arguments, and then those in the `--users` file."""
    user_ids = list(named)
    if source is not None:
        user_ids += _ids_in_file(source, "user", index, reading)
    _warn_of_unknown(user_ids, index, "users", "They get the list for a new user.")
    return user_ids


def _candidate_ids(
    source: str,
    index: IdIndex,
    reading: dict[str, Any],
    include_unknown: bool,
    *,
    may_include: bool,
) -> list[str]:
    """The distinct items in the `--candidates` file.

    Unknown ones are left out by default, since a title or a total in the file would score as an
    average item and enter many lists.
    """
    listed = list(dict.fromkeys(_ids_in_file(source, "item", index, reading)))
    if include_unknown:
        _warn_of_unknown(listed, index, "candidates", "They are scored as items without ratings.")
        return listed
    known = [item for item in listed if index.row(item) >= 0]
    remedy = (
        " To score them as items without ratings, pass --include-unknown." if may_include else ""
    )
    if not known:
        raise DataError(f"The model knows no candidate (first: {listed[0]!r}).{remedy}")
    _warn_of_unknown(listed, index, "candidates", f"They were left out.{remedy}")
    return known


def _excluded_ids(values: list[str], index: IdIndex, reading: dict[str, Any]) -> list[str]:
    """The items of each `--exclude`. A misspelt name is an error, since it would let items in."""
    excluded = []
    for value in values:
        is_item = index.row(value) >= 0
        if is_item:
            excluded.append(value)
        elif os.path.exists(value):
            listed = _ids_in_file(value, "item", index, reading | {"may_be_empty": True})
            if listed and all(index.row(item) < 0 for item in listed):
                message = f"The model knows no item in {value} (first: {listed[0]!r})."
                warnings.warn(message, UnknownIdWarning, stacklevel=1)
            excluded += listed
        else:
            raise DataError(f"--exclude {value!r} is neither an item of this model nor a file.")
    return excluded


def _ranked_rows(
    rank: Callable[[list[str]], Rankings], queries: list[str], n: int, progress: bool
) -> Iterator[tuple[Any, ...]]:
    """The rows of each user's or item's list, with a progress bar if there is a terminal for it."""
    from rich.console import Console
    from rich.progress import track

    batch_size = 1 + min(_ROWS_PER_BATCH // n, _LISTS_PER_BATCH)
    starts: Iterable[int] = range(0, len(queries), batch_size)
    console = Console(stderr=True)
    if progress and console.is_terminal:
        starts = track(starts, "Ranking", console=console, transient=True)
    for start in starts:
        batch = queries[start : start + batch_size]
        yield from zip(*rank(batch).to_columns().values(), strict=True)
