"""Decides which column is which in a table that has no header."""

import re
from collections.abc import Sequence

from fastrev.data.columns import ID_ROLES, MissingColumnError, Sample, is_named, position_of
from fastrev.data.id_spellings import canonical_id
from fastrev.data.kinds import NUMERIC, TIMES, Kind, is_prose, kind_of_column
from fastrev.io.records import ReadContext

_AMAZON_ITEM = re.compile(r"B[0-9A-Z]{9}|\d{9}[\dX]")
_AMAZON_USER = re.compile(r"A[0-9A-Z]{7,}")
# Two ids, a rating, a time and a text.
_MOST_COLUMNS_GUESSED = 5
_LONGEST_CELL_SHOWN = 20
_MOST_CELLS_SHOWN = 12
_POSITION_OPTIONS = "as in user=1, item=2, rating=3 (--user 1 --item 2 --rating 3)"


def columns_by_position(
    header: Sequence[str], sample: Sample, context: ReadContext, *, order_is_known: bool
) -> dict[str, str]:
    """The column of each role: the caller's, or else the one that its cells suggest.

    `order_is_known` says that the file is one of MovieLens's, which have the user first.
    """
    options = context.options
    chosen = {}
    for role, choice in options.choices.items():
        if is_named(choice):
            position = position_of(choice)
            if not position or position > len(header):
                raise _error(f"so {choice!r} is no column for the {role}", header, sample)
            chosen[role] = header[position - 1]

    open_roles = [role for role in options.required if role not in chosen]
    if open_roles and len(header) > _MOST_COLUMNS_GUESSED:
        raise _error(f"and it has {len(header):,} columns", header, sample)
    open_ids = [role for role in ID_ROLES if role in open_roles]
    chosen |= _id_columns(open_ids, _free(header, chosen), sample)
    if "rating" in options.choices and "rating" not in chosen:
        chosen |= _rating_column(_free(header, chosen), sample)
    for role in open_roles:
        if role not in chosen and (role in ID_ROLES or _free(header, chosen)):
            raise _error(f"and no column is plainly the {role}", header, sample)

    if len(open_ids) == len(ID_ROLES):
        chosen |= _in_the_right_order(chosen, sample, context, order_is_known)
    for role, kinds in (("time", TIMES), ("text", (Kind.WORDS,))):
        fitting = [name for name in _free(header, chosen) if kind_of_column(sample(name)) in kinds]
        if role in options.choices and role not in chosen and len(fitting) == 1:
            chosen[role] = fitting[0]
    if "time" in options.choices and "time" not in chosen:
        chosen |= _fourth_column_as_time(header, chosen, sample, context)
    return {role: chosen[role] for role in options.choices if role in chosen}


def _free(header: Sequence[str], chosen: dict[str, str]) -> list[str]:
    return [column for column in header if column not in chosen.values()]


def _id_columns(roles: list[str], free: list[str], sample: Sample) -> dict[str, str]:
    """The ids come first, unless those columns hold dates or sentences."""
    fitting = [
        column
        for column in free
        if kind_of_column(sample(column)) is not Kind.DATE and not is_prose(sample(column))
    ]
    if len(fitting) <= len(roles):  # An item may be named by a long title.
        fitting = free
    return dict(zip(roles, fitting, strict=False))


def _rating_column(free: list[str], sample: Sample) -> dict[str, str]:
    """The only column of small numbers, or the first of two if they are all that is left."""
    numbers = [column for column in free if kind_of_column(sample(column)) is Kind.NUMBER]
    if len(numbers) == 1 or (len(numbers) == 2 and numbers == free):
        return {"rating": numbers[0]}
    return {}


def _in_the_right_order(
    chosen: dict[str, str], sample: Sample, context: ReadContext, order_is_known: bool
) -> dict[str, str]:
    """The user's and the item's columns. Without evidence the user is first, with a warning."""
    first = chosen["user"]
    second = chosen["item"]
    for user, item in ((first, second), (second, first)):
        if _mostly(_AMAZON_USER, sample(user)) and _mostly(_AMAZON_ITEM, sample(item)):
            context.assume("the shapes of Amazon's ids tell the user from the item")
            return {"user": user, "item": item}
    context.assume("the user comes before the item, as in MovieLens")
    if not order_is_known:
        context.doubt(
            f"There is no header, so column {first} was taken as the user and column {second} as "
            f"the item. Confirm that with user={first} (--user {first}), or swap them with "
            f"user={second} (--user {second})."
        )
    return {}


def _mostly(pattern: re.Pattern[str], cells: Sequence[object]) -> bool:
    n_fitting = sum(pattern.fullmatch(canonical_id(cell)) is not None for cell in cells)
    return n_fitting > len(cells) / 2


def _fourth_column_as_time(
    header: Sequence[str], chosen: dict[str, str], sample: Sample, context: ReadContext
) -> dict[str, str]:
    """After two ids and a rating, a last column of numbers may count days or events."""
    free = _free(header, chosen)
    is_fourth = len(header) == 4 and free == [header[3]]
    if not is_fourth or kind_of_column(sample(free[0])) not in NUMERIC:
        return {}
    if context.options.choices["time"] is None:
        context.doubt(
            "Column 4 was taken as the time, though its numbers are no recent dates. Confirm that "
            "with time=4 (--time 4), or leave it out with time=False (--time '')."
        )
    return {"time": free[0]}


def _error(problem: str, header: Sequence[str], sample: Sample) -> MissingColumnError:
    first_row = [
        f"{column}: {str(cell)[:_LONGEST_CELL_SHOWN]!r}"
        for column in header[:_MOST_CELLS_SHOWN]
        for cell in sample(column)[:1]
    ]
    return MissingColumnError(
        f"There is no header, {problem}. Give the columns by position, counted from 1, "
        f"{_POSITION_OPTIONS}. The first row has {', '.join(first_row)}."
    )
