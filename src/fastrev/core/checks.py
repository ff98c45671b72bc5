"""Checks on the rows and ids that users pass to a model."""

import warnings

import numpy as np

from fastrev._utils.arrays import Int32s, Strings
from fastrev._utils.settings import OneOf
from fastrev.data.ids import UNKNOWN
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, UnknownIdWarning

UNKNOWN_POLICY = OneOf("warn", "ignore", "error")

_IDS_SHOWN = 3


def require_rows(reviews: object, name: str) -> None:
    """Raise a DataError unless these are Reviews that a model can be fitted or judged on."""
    if not isinstance(reviews, Reviews):
        kind = type(reviews).__name__
        raise DataError(f"The {name} must be Reviews, not {kind}. Pass it through fastrev.read.")
    if not len(reviews):
        raise DataError(f"The {name} is empty.")
    reviews.refuse_outliers()


def require_ratings(reviews: Reviews, name: str, needed_by: str) -> None:
    """Raise a DataError if these rows are purchases or clicks, which have no rating to predict."""
    if not reviews.has_ratings:
        raise DataError(
            f"{needed_by} needs ratings, and the {name} has none. If it has a column of ratings, "
            "name it with rating=NAME (--rating NAME). To recommend from purchases or clicks, "
            "use Ranker."
        )


def report_unknown_rows(
    policy: str,
    *,
    outcome: str = "The model has learnt nothing about unknown ids.",
    **rows_by_side: Int32s,
) -> None:
    """Warn if most users or most items are unknown or, under "error", raise if any is."""
    UNKNOWN_POLICY.check("unknown", policy)
    for side, rows in rows_by_side.items():
        is_unknown = rows == UNKNOWN
        n_unknown = np.count_nonzero(is_unknown)
        if not n_unknown:
            continue
        found = f"{n_unknown:,} of {len(rows):,} rows have an unknown {side}"
        where = f" (first: row {np.argmax(is_unknown) + 1:,})"
        question = "Are these the training ids?"
        if len(rows) == 1:
            found = f"This is an unknown {side}"
            where = ""
            question = "Is its id spelled as in the training data?"
        if policy == "error":
            raise DataError(f"{found}{where}.")
        if policy == "warn" and 2 * n_unknown > len(rows):
            warnings.warn(f"{found}. {outcome} {question}", UnknownIdWarning, stacklevel=3)


def report_unknown_ids(policy: str, ids: Strings, rows: Int32s, noun: str, outcome: str) -> None:
    """Name the first few ids whose row is UNKNOWN, even if all the others are known."""
    unknown = ids[rows == UNKNOWN]
    if policy == "ignore" or not len(unknown):
        return
    shown = ", ".join(repr(name) for name in unknown[:_IDS_SHOWN])
    if len(unknown) > _IDS_SHOWN:
        shown += f" and {len(unknown) - _IDS_SHOWN:,} more"
    found = f"{len(unknown):,} of {len(ids):,} {noun} are unknown to the model: {shown}."
    if policy == "error":
        raise DataError(found)
    warnings.warn(f"{found} {outcome}", UnknownIdWarning, stacklevel=3)
