"""Decides which columns of a table hold the user, item, rating, text and time.

Those five are called the roles.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Literal

from fastrev.errors import DataError, SettingError

Choice = str | Literal[False] | None
"""A column's name, False to do without that column, or None to recognise it by its name."""

REQUIRED = ("user", "item", "rating")

# For each role, its usual names as `simplify` spells them. An earlier group wins over a later one,
# and two matches in one group are ambiguous.
_USUAL_NAMES = {
    "user": [
        {"userid", "reviewerid", "customerid", "authorid", "uid"},
        {"user", "users", "reviewer", "customer", "author"},
        {"email", "useremail", "revieweremail", "customeremail"},
        {"username", "reviewername", "customername"},
    ],
    "item": [
        {"parentasin"},
        {"itemid", "asin", "productid", "businessid", "movieid", "bookid", "iid"},
        {"item", "items", "product", "movie", "book", "sku", "productsku"},
        {"itemname", "productname"},
    ],
    "rating": [
        {
            "rating",
            "ratings",
            "overall",
            "stars",
            "star",
            "starrating",
            "score",
            "reviewscore",
            "reviewrating",
        },
    ],
    "text": [
        {"text", "texts", "reviewtext", "reviewbody", "reviewcontent"},
        {"review", "body", "content", "comment"},
    ],
    "time": [
        {"unixreviewtime", "timestamp", "sorttimestamp"},
        {"time", "times", "date", "datetime", "reviewdate", "reviewtime", "createdat"},
    ],
}
KNOWN_NAMES = frozenset(name for group in chain(*_USUAL_NAMES.values()) for name in group)

_RECBOLE_TYPE = re.compile(r":(?:token|float)(?:_seq)?\s*$")
_MOST_NAMES_LISTED = 30


def simplify(name: object) -> str:
    """A column's name without case, spaces, punctuation or a RecBole type such as `:token`."""
    without_type = _RECBOLE_TYPE.sub("", str(name))
    return re.sub(r"[\W_]+", "", without_type).casefold()


def candidates(header: Sequence[str], role: str) -> list[str]:
    """The columns whose names suit the role best. There may be none, or several."""
    for names in _USUAL_NAMES[role]:
        matches = [column for column in header if simplify(column) in names]
        if matches:
            return matches
    return []


def choose_columns(
    header: Sequence[str], choices: Mapping[str, Choice], required: Sequence[str] = REQUIRED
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
    """
    chosen = {}
    for role, choice in choices.items():
        if choice is False and role in required:
            raise SettingError(f"The {role} column cannot be left out.")
        if choice is not None and choice is not False:
            chosen[role] = _named_column(header, role, choice)

    unclaimed = [column for column in header if column not in chosen.values()]
    for role, choice in choices.items():
        if choice is None:
            column = _recognised_column(unclaimed, role)
            if column is not None:
                chosen[role] = column
        if role in required and role not in chosen:
            raise DataError(
                f"No column looks like the {role}. Name it {_with_option(role)}. {_listing(header)}"
            )
    return chosen


def _named_column(header: Sequence[str], role: str, name: str) -> str:
    """The column that the caller named. An exact match wins over one in another spelling."""
    matches = [column for column in header if column == name]
    if not matches:
        matches = [column for column in header if simplify(column) == simplify(name)]
    if len(matches) != 1:
        count = "more than one" if matches else "no"
        raise DataError(f"There is {count} column {name!r} for the {role}. {_listing(header)}")
    return matches[0]


def _recognised_column(header: Sequence[str], role: str) -> str | None:
    matches = candidates(header, role)
    if len(matches) > 1:
        names = " and ".join(map(repr, matches))
        raise DataError(f"Columns {names} could each be the {role}. Choose {_with_option(role)}.")
    return matches[0] if matches else None


def _with_option(role: str) -> str:
    return f"with {role}=NAME (--{role} NAME)"


def _listing(header: Sequence[str]) -> str:
    names = [repr(name)[:40] for name in header[:_MOST_NAMES_LISTED]]
    if len(header) > _MOST_NAMES_LISTED:
        names.append("...")
    return f"The columns are: {', '.join(names)}."
