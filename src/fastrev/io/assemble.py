"""Turns collected columns into `Reviews`, and finds the rows that cannot be used."""

from typing import Any, NamedTuple

import numpy as np

from fastrev._utils.arrays import Bools, Float64s
from fastrev.data.ids import IdColumn
from fastrev.data.reviews import Reviews, Step
from fastrev.data.times import as_times
from fastrev.data.values import LARGEST_RATING
from fastrev.errors import DataError
from fastrev.io.bad_rows import NOT_FINITE, TOLERATED_SHARE, TOO_LARGE
from fastrev.io.collector import BLANK, LEFT_OUT_TEXT, PLAIN_NUMBER, Collector, NumberCells
from fastrev.io.records import BrokenRow, BrokenRows
from fastrev.io.spellings import spelled_ratings, spelled_times

# Spreadsheets count time in days. Days 20,000 to 60,000 are the years 1954 to 2064.
_FIRST_SPREADSHEET_DAY = 20_000
_END_OF_SPREADSHEET_DAYS = 60_000
_SPREADSHEET_DAY_OF_1970 = 25_569
_SECONDS_PER_DAY = 86_400


class _Times(NamedTuple):
    """The outcome of reading the time column."""

    seconds: Float64s | None = None
    """None if there is no time column, or if there is a `problem`."""
    n_unreadable: int = 0
    """How many cells are not dates, and so count as missing."""
    problem: str | None = None
    """Why the column as a whole could not be read."""


def assemble(
    collector: Collector, broken: BrokenRows, day_first: bool | None, step: Step
) -> tuple[Reviews, Bools]:
    """Make `Reviews` of every collected row, and mark the rows that are usable.

    The others are logged in `broken`. `step` describes the reading for `Reviews.protocol`.
    """
    users = collector.users.finish()
    items = collector.items.finish()
    ratings = collector.ratings.finish()
    out_of = _parse_spelled_ratings(ratings)
    if out_of:
        step = step | {"ratings_out_of": out_of}
    usable = _find_usable_rows(users, items, ratings, collector, broken)

    times = _Times()
    if "time" in collector.roles:
        try:
            times = _parse_times(collector.times.finish(), day_first)
        except DataError as error:
            times = _Times(problem=str(error))
    texts = collector.texts.finish() if "text" in collector.roles else None
    original_digests = None
    if LEFT_OUT_TEXT in collector.roles:
        original_digests = np.concatenate(collector.left_out_digests)

    reviews = Reviews(
        user_column=users,
        item_column=items,
        ratings=ratings.numbers,
        text_column=texts,
        time_column=times.seconds,
        time_problem=times.problem,
        dropped=dict(collector.dropped + broken.counts),
        repaired={"time is not a date": times.n_unreadable} if times.n_unreadable else {},
        protocol=(step,),
        original_digests=original_digests,
    )
    return reviews, usable


def _parse_spelled_ratings(ratings: NumberCells) -> int | None:
    """Fill in the numbers of ratings such as "4 stars". Return the 20 of any such as "13/20"."""
    parsed, out_of = spelled_ratings(ratings.spellings)
    is_spelled = ratings.codes != PLAIN_NUMBER
    ratings.numbers[is_spelled] = parsed[ratings.codes[is_spelled]]
    return out_of


def _find_usable_rows(
    users: IdColumn, items: IdColumn, ratings: NumberCells, collector: Collector, broken: BrokenRows
) -> Bools:
    """Mark the rows that have both ids and a rating. Log each other row under its first fault."""
    missing_values = {
        "no user": users.missing(),
        "no item": items.missing(),
        "no rating": ratings.codes == BLANK,
    }
    wrong_ratings = {
        "rating is not a number": (ratings.codes > BLANK) & np.isnan(ratings.numbers),
        NOT_FINITE: ~np.isfinite(ratings.numbers),
        TOO_LARGE: np.abs(ratings.numbers) > LARGEST_RATING,
    }
    usable = np.ones(len(ratings.numbers), bool)
    for reason, has_fault in (missing_values | wrong_ratings).items():
        newly_broken = has_fault & usable
        if not newly_broken.any():
            continue
        first = int(np.argmax(newly_broken))
        problem = reason
        if reason in wrong_ratings:
            problem = f"{reason}, {_quoted_cell(ratings, first)}"
        example = BrokenRow(collector.locate(first), problem)
        broken.add_example(reason, example, count=int(newly_broken.sum()))
        usable &= ~newly_broken
    return usable


def _quoted_cell(cells: NumberCells, row: int) -> str:
    """One row's cell, as a message shows it."""
    code = cells.codes[row]
    cell: Any = float(cells.numbers[row]) if code == PLAIN_NUMBER else cells.spellings[code]
    return repr(cell)[:60]


def _parse_times(cells: NumberCells, day_first: bool | None) -> _Times:
    """Convert the time column to seconds. More than a few cells that are not dates are an error."""
    numbers = cells.numbers
    numbers[np.isinf(numbers)] = np.nan
    parsed = spelled_times(cells.spellings, day_first)
    if _are_spreadsheet_days(numbers):
        numbers -= _SPREADSHEET_DAY_OF_1970
        numbers *= _SECONDS_PER_DAY

    # Plain numbers may be in milliseconds and parsed dates never are, so the unit is judged before
    # the two are mixed. With no plain number, spelled cells may be epoch times like "1,234,567".
    seconds = as_times(numbers)
    if np.isnan(numbers).all():
        parsed = as_times(parsed)
    is_spelled = cells.codes > BLANK
    seconds[is_spelled] = parsed[cells.codes[is_spelled]]

    unreadable = is_spelled & np.isnan(seconds)
    n_unreadable = int(unreadable.sum())
    if n_unreadable > TOLERATED_SHARE * len(seconds):
        example = _quoted_cell(cells, int(np.argmax(unreadable)))
        raise DataError(
            f"{n_unreadable:,} of {len(seconds):,} times are not dates (first: {example}). "
            "Correct them, or leave the column out with time=False (--time '')."
        )
    return _Times(seconds, n_unreadable)


def _are_spreadsheet_days(numbers: Float64s) -> bool:
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return False
    return bool(known.min() >= _FIRST_SPREADSHEET_DAY and known.max() < _END_OF_SPREADSHEET_DAYS)
