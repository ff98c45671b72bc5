"""Turns collected columns into Reviews, and decides what becomes of broken rows."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from fastrev._utils.arrays import Bools, Float64s
from fastrev.data.outliers import OUTLIER_REMEDY, usual_range
from fastrev.data.reviews import Reviews, Step
from fastrev.data.times import as_times
from fastrev.data.values import LARGEST_RATING
from fastrev.errors import DataError, DataWarning
from fastrev.io.collector import LEFT_OUT_TEXT, Collector
from fastrev.io.records import BrokenRows
from fastrev.io.spellings import spelled_ratings, spelled_times

FEW_ROWS = 0.02
_SPREADSHEET_1970 = 25_569
_NOT_FINITE = "rating is not finite"
_TOO_LARGE = f"rating is beyond the limit of ±{LARGEST_RATING:g}"


def _times(collector: Collector, day_first: bool | None) -> tuple[Float64s, int]:
    """The times, and how many could not be read and count as missing."""
    numbers, codes, spellings = collector.times.finish()
    numbers[np.isinf(numbers)] = np.nan
    spelled, parsed = codes > 0, spelled_times(spellings, day_first)
    if (known := numbers[~np.isnan(numbers)]).size and np.isin(known // 10_000, (2, 3, 4, 5)).all():
        numbers = (numbers - _SPREADSHEET_1970) * 86_400  # a spreadsheet's days, 1954 to 2064
    # Epoch times may be in milliseconds, and parsed dates never are.
    times = as_times(numbers)
    times[spelled] = (parsed if not np.isnan(numbers).all() else as_times(parsed))[codes[spelled]]
    unreadable = spelled & np.isnan(times)
    if unreadable.sum() > FEW_ROWS * len(times):
        example = repr(spellings[codes[np.argmax(unreadable)]])[:60]
        raise DataError(
            f"{int(unreadable.sum()):,} of {len(times):,} times are not dates (first: {example}). "
            "Correct them, or leave the column out with time=False (--time '')."
        )
    return times, int(unreadable.sum())


def assemble(
    collector: Collector, broken: BrokenRows, day_first: bool | None, step: Step
) -> tuple[Reviews, Bools]:
    """Every collected row as Reviews, and which of them are sound. The others are logged."""
    users, items = collector.users.finish(), collector.items.finish()
    ratings, codes, spellings = collector.ratings.finish()
    parsed, out_of = spelled_ratings(spellings)
    ratings[codes >= 0] = parsed[codes[codes >= 0]]
    sound = np.ones(len(ratings), bool)
    faults = {
        "no user": users.missing(),
        "no item": items.missing(),
        "no rating": codes == 0,
        "rating is not a number": (codes > 0) & np.isnan(ratings),
        _NOT_FINITE: ~np.isfinite(ratings),
        _TOO_LARGE: np.abs(ratings) > LARGEST_RATING,
    }
    for reason, rows in faults.items():
        if (rows := rows & sound).any():
            first = int(np.argmax(rows))
            broken.part, place = collector.locate(first)
            value: Any = spellings[codes[first]] if codes[first] >= 0 else float(ratings[first])
            detail = f", {repr(value)[:60]}" if reason.startswith("rating") else ""
            broken.add(reason, place, int(rows.sum()), detail)
            sound &= ~rows

    times, time_problem, n_unreadable = None, None, 0
    if "time" in collector.roles:
        try:
            times, n_unreadable = _times(collector, day_first)
        except DataError as error:
            time_problem = str(error)
    text_is_left_out = LEFT_OUT_TEXT in collector.roles
    reviews = Reviews(
        users,
        items,
        ratings,
        collector.texts.finish() if "text" in collector.roles else None,
        times,
        time_problem,
        dropped=dict(collector.dropped + broken.counts),
        repaired={"time is not a date": n_unreadable} if n_unreadable else {},
        protocol=(step | ({"ratings_out_of": out_of} if out_of else {}),),
        original_digests=np.concatenate(collector.left_out_digests) if text_is_left_out else None,
    )
    return reviews, sound


def with_outliers_judged(
    reviews: Reviews, sound: Bools, collector: Collector, places: list[tuple[str, str]], policy: str
) -> tuple[Reviews, Bools]:
    """Raise or warn about outliers. Unless they are skipped, they stay for a model to refuse."""
    usual = usual_range(reviews.ratings[sound])
    if usual is None:
        return reviews, sound
    outliers = sound & usual.excludes(reviews.ratings)
    first = int(np.argmax(outliers))
    part, place = collector.locate(first)
    name, unit = places[part]
    found = (
        f"{name}: {outliers.sum():,} of {sound.sum():,} ratings lie far outside the others, which "
        f"run from {usual}. The first is {reviews.ratings[first]:g}, at {unit} {place:,}."
    )
    if policy == "error":
        raise DataError(f"{found} {OUTLIER_REMEDY}")
    if policy == "skip":
        warnings.warn(f"{found} They were skipped.", DataWarning, stacklevel=4)
        dropped = reviews.dropped | {"rating is an outlier": int(outliers.sum())}
        return dataclasses.replace(reviews, dropped=dropped), sound & ~outliers
    warnings.warn(f"{found} No model will take them.", DataWarning, stacklevel=4)
    return dataclasses.replace(reviews, usual_range=usual), sound


def judge(broken: BrokenRows, n_sound: int, places: list[tuple[str, str]], policy: str) -> None:
    """Raise or warn about broken rows. `places` has each part's name and the word for its rows."""
    if broken.first is None:
        return
    part, place, problem = broken.first
    name, unit = places[part]
    n_broken = broken.counts.total()
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in broken.counts.items())
    found = (
        f"{name}: {n_broken:,} of {n_broken + n_sound:,} rows are broken ({reasons}). "
        f"The first is {unit} {place:,}: {problem}."
    )
    serious = broken.counts.keys() & {_NOT_FINITE, _TOO_LARGE}
    few = n_broken <= FEW_ROWS * (n_broken + n_sound) and not serious
    if n_sound and (policy == "skip" or (policy == "auto" and few)):
        warnings.warn(f"{found} They were skipped.", DataWarning, stacklevel=4)
    else:
        raise DataError(
            f"{found} Correct them, check the choice of columns, or pass on_bad_rows='skip' "
            "(--on-bad-rows skip)."
        )
