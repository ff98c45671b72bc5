"""Decides which columns of a table hold the user, item, rating, text and time."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from fastrev.errors import DataError, SettingError

Choice = str | Literal[False] | None
"""A column's name, False to do without it, or None to recognise it by name."""

REQUIRED = ("user", "item", "rating")

# Names are compared without case, spaces or punctuation. An earlier line wins over a later one;
# two matches on one line are ambiguous.
_NAMES = {
    "user": (
        "userid reviewerid customerid authorid uid",
        "user users reviewer customer author",
        "email useremail revieweremail customeremail",
        "username reviewername customername",
    ),
    "item": (
        "parentasin",
        "itemid asin productid businessid movieid bookid iid",
        "item items product movie book sku productsku",
        "itemname productname",
    ),
    "rating": ("rating ratings overall stars star starrating score reviewscore reviewrating",),
    "text": ("text texts reviewtext reviewbody reviewcontent", "review body content comment"),
    "time": (
        "unixreviewtime timestamp sorttimestamp",
        "time times date datetime reviewdate reviewtime createdat",
    ),
}
_RECBOLE_TYPE = re.compile(r":(?:token|float)(?:_seq)?\s*$")
KNOWN_NAMES = frozenset(
    name for lines in _NAMES.values() for line in lines for name in line.split()
)


def simplify(name: object) -> str:
    return re.sub(r"[\W_]+", "", _RECBOLE_TYPE.sub("", str(name))).casefold()


def _named(header: Sequence[str], role: str, name: str) -> str:
    alike = [column for column in header if column == name]
    alike = alike or [column for column in header if simplify(column) == simplify(name)]
    if len(alike) != 1:
        count = "more than one" if alike else "no"
        raise DataError(f"There is {count} column {name!r} for the {role}. {_listing(header)}")
    return alike[0]


def candidates(header: Sequence[str], role: str) -> list[str]:
    """The columns whose names suit the role best."""
    for names in _NAMES[role]:
        if found := [column for column in header if simplify(column) in names.split()]:
            return found
    return []


def _recognised(header: Sequence[str], role: str) -> str | None:
    found = candidates(header, role)
    if len(found) > 1:
        options = " and ".join(map(repr, found))
        raise DataError(f"Columns {options} could each be the {role}. Choose {_option(role)}.")
    return found[0] if found else None


def _option(role: str) -> str:
    return f"with {role}=NAME (--{role} NAME)"


def _listing(header: Sequence[str]) -> str:
    shown = ", ".join(repr(name)[:40] for name in header[:30])
    return f"The columns are: {shown}{', ...' * (len(header) > 30)}."


def choose_columns(
    header: Sequence[str], choices: Mapping[str, Choice], required: Sequence[str] = REQUIRED
) -> dict[str, str]:
    """The column for each role in `choices` that has one."""
    chosen = {}
    for role, choice in choices.items():
        if choice is False and role in required:
            raise SettingError(f"The {role} column cannot be left out.")
        if choice is not None and choice is not False:
            chosen[role] = _named(header, role, choice)
    free = [column for column in header if column not in chosen.values()]
    for role, choice in choices.items():
        if choice is None and (column := _recognised(free, role)) is not None:
            chosen[role] = column
        if role in required and role not in chosen:
            raise DataError(
                f"No column looks like the {role}. Name it {_option(role)}. {_listing(header)}"
            )
    return chosen
