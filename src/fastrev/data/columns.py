"""Decides which columns of a table hold the user, item, rating, text and time.

Those five are called the roles.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from fastrev.data.column_names import (
    ids_of_things,
    precision,
    simplify,
    suggests,
    usual_rank,
    words_of,
)
from fastrev.data.kinds import NUMERIC, TIMES, Kind, kind_of_column
from fastrev.errors import DataError

Choice = str | int | Literal[False] | None
"""A column's name or its position from 1, False to do without it, or None to recognise it."""
Sample = Callable[[str], Sequence[Any]]
"""Gives the first cells of a column."""

ID_ROLES = ("user", "item")
REQUIRED = ("user", "item", "rating")

# What a column must hold to be taken for a role on the words of its name alone.
_KINDS_OF_ROLE = {
    "rating": (Kind.BLANK, Kind.NUMBER, Kind.WORDS, Kind.OTHER),
    "text": (Kind.BLANK, Kind.WORDS, Kind.OTHER),
    "time": (Kind.BLANK, *TIMES),
}
_MOST_NAMES_LISTED = 30


class MissingColumnError(DataError):
    """A table has no column for a role that needs one."""


def is_named(choice: Choice) -> bool:
    """Whether the caller gave a name or a position."""
    return choice is not None and choice is not False


def position_of(choice: Choice) -> int | None:
    """The position, counted from 1, that a choice would be if no column had it as its name."""
    is_a_number = is_named(choice) and str(choice).isdecimal()
    return int(str(choice)) if is_a_number else None


def choose_columns(
    header: Sequence[str],
    choices: Mapping[str, Choice],
    required: Sequence[str] = REQUIRED,
    sample: Sample = lambda _: (),
) -> dict[str, str]:
    """Find the column of each role, and leave out the roles that have none.

    Parameters
    ----------
    header : sequence of str
        The names of the table's columns.
    choices : mapping of str to Choice
        The roles to look for, each with what the caller said about it.
    required : sequence of str
        The roles for which it is an error to have no column.
    sample : callable
        Gives a column's first cells, which confirm what an unusual name suggests.
    """
    chosen = {}
    for role, choice in choices.items():
        if is_named(choice):
            chosen[role] = named_column(header, role, choice)

    open_roles = [role for role, choice in choices.items() if choice is None]
    ambiguities = []
    # Every role has its usual names tried before any role takes a column by its words.
    for find in (_by_usual_name, _by_words):
        for role in open_roles:
            unclaimed = [column for column in header if column not in chosen.values()]
            matches = [] if role in chosen else find(unclaimed, role, sample)
            may_take_the_first = find is _by_words and role not in REQUIRED
            if len(matches) > 1 and not may_take_the_first:
                ambiguities.append(_ambiguous_error(matches, role))
            if matches:
                chosen[role] = matches[0]

    for role in required:
        if role in choices and role not in chosen:
            raise missing_error(header, role)
    if ambiguities:
        raise ambiguities[0]
    return {role: chosen[role] for role in choices if role in chosen}


def holds_vectors(column: str, sample: Sample) -> bool:
    """Whether a column's cells are lists of numbers, or spell them."""
    return kind_of_column(sample(column)) is Kind.VECTOR


def usual_column_of_vectors(header: Sequence[str], sample: Sample) -> str | None:
    """The column of vectors that is taken without being named, as `Reviews.to_frame` calls it."""
    named = (column for column in header if simplify(column) in ("vector", "vectors"))
    return next((column for column in named if holds_vectors(column, sample)), None)


def likeliest_columns(header: Sequence[str], role: str, sample: Sample) -> list[str]:
    """The columns that suit the role best. There may be none, or several."""
    return _by_usual_name(header, role, sample) or _by_words(header, role, sample)


def named_column(header: Sequence[str], role: str, choice: Choice) -> str:
    """The column that the caller named. An exact name wins over another spelling or a position."""
    matches = [column for column in header if column == choice]
    if not matches:
        matches = [column for column in header if simplify(column) == simplify(str(choice))]
    position = position_of(choice)
    if not matches and position and position <= len(header):
        matches = [column for column in header if column == header[position - 1]]
    if len(matches) > 1:
        raise DataError(
            f"There is more than one column {matches[0]!r} for the {role}. {_listing(header)}"
        )
    if not matches:
        raise MissingColumnError(
            f"There is no column {choice!r} for the {role}. {_listing(header)}"
        )
    return matches[0]


def _by_usual_name(header: Sequence[str], role: str, sample: Sample) -> list[str]:
    """The columns with the best of the role's usual names. An empty one loses to a filled one."""
    ranks = {column: usual_rank(column, role) for column in header}
    matches = [column for column in header if ranks[column] is not None]
    if len(set(matches)) > 1 and role in ID_ROLES:
        matches = filled_columns(matches, sample)
    best = min((rank for column in matches if (rank := ranks[column]) is not None), default=None)
    return [column for column in matches if ranks[column] == best]


def _by_words(header: Sequence[str], role: str, sample: Sample) -> list[str]:
    """The columns that the words of their names, and their cells, suit best."""
    matches = filled_columns(suggested_columns(header, role, sample), sample)
    if role == "rating":
        numeric = [column for column in matches if kind_of_column(sample(column)) in NUMERIC]
        return numeric or matches
    if role not in ID_ROLES:
        return matches
    if role == "item" and max(map(precision, matches), default=0) == 0:
        matches = ids_of_things(header) or matches
    highest = max(map(precision, matches), default=0)
    return [column for column in matches if precision(column) == highest]


def suggested_columns(header: Sequence[str], role: str, sample: Sample) -> list[str]:
    """Every column whose name suggests the role, and whose cells do not rule it out."""
    matches = [
        column
        for column in header
        if suggests(column, role) or usual_rank(column, role) is not None
    ]
    if role in ID_ROLES:
        return matches
    return [column for column in matches if _could_hold(column, role, sample)]


def _could_hold(column: str, role: str, sample: Sample) -> bool:
    kind = kind_of_column(sample(column))
    if role == "time" and kind is Kind.NUMBER:  # They may be a spreadsheet's days.
        return not {"date", "time", "timestamp"}.isdisjoint(words_of(column))
    return kind in _KINDS_OF_ROLE[role]


def filled_columns(columns: list[str], sample: Sample) -> list[str]:
    """Those of the columns that are not empty, or else all of them."""
    filled = [column for column in columns if kind_of_column(sample(column)) is not Kind.BLANK]
    return filled or columns


def option_of(role: str) -> str:
    """How a message spells a role's option, for Python and for the command line."""
    return f"{role}=NAME (--{role} NAME)"


def _ambiguous_error(columns: Sequence[str], role: str) -> DataError:
    names = " and ".join(repr(column)[:40] for column in columns[:_MOST_NAMES_LISTED])
    return DataError(f"Columns {names} could each be the {role}. Choose with {option_of(role)}.")


def missing_error(header: Sequence[str], role: str) -> MissingColumnError:
    """The error for a role that no column suits."""
    remedy = f"Name it with {option_of(role)}"
    if role == "rating":
        remedy += ", or read purchases or clicks with rating=False (--rating '')"
    return MissingColumnError(f"No column looks like the {role}. {remedy}. {_listing(header)}")


def _listing(header: Sequence[str]) -> str:
    names = [repr(name)[:40] for name in header[:_MOST_NAMES_LISTED]]
    if len(header) > _MOST_NAMES_LISTED:
        names.append("...")
    return f"The columns are: {', '.join(names)}."
