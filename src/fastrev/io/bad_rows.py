"""Decides, by `on_bad_rows`, whether broken rows and outliers are a warning or an error."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from fastrev._utils.arrays import Bools
from fastrev.data.outliers import OUTLIER_REMEDY, usual_range
from fastrev.data.reading import columns_taken
from fastrev.data.reviews import Reviews
from fastrev.data.values import LARGEST_RATING
from fastrev.errors import DataError
from fastrev.io.collector import Collector
from fastrev.io.formats.csv_rows import UNBALANCED_QUOTES
from fastrev.io.records import BrokenRows, ReadContext

# The share of rows that may be broken, or have a time that is not a date, without an error.
TOLERATED_SHARE = 0.02
# A row that is broken for one of these reasons is skipped only if the caller asks for that.
NOT_FINITE = "rating is not finite"
TOO_LARGE = f"rating is beyond the limit of ±{LARGEST_RATING:g}"


def report_broken_rows(
    n_usable: int, collector: Collector, columns: Mapping[str, str], context: ReadContext
) -> None:
    """Warn that the broken rows were skipped, or raise a `DataError` if they may not be."""
    broken = context.broken
    if broken.first is None:
        return
    location, problem = broken.first
    part = collector.parts[location.part]
    n_broken = broken.counts.total()
    reasons = "; ".join(f"{reason}: {count:,}" for reason, count in broken.counts.items())
    found = (
        f"{part.name}: {n_broken:,} of {n_broken + n_usable:,} rows are broken ({reasons}). "
        f"The first is {part.unit} {location.position:,}: {problem}."
    )
    if UNBALANCED_QUOTES in broken.counts:
        found += " If quotation marks do not enclose cells, pass quoting=False (--no-quoting)."
    if not _may_skip(broken, n_usable, context.options.on_bad_rows):
        raise DataError(
            f"{found} Correct them, check the choice of columns ({columns_taken(columns)}), or "
            "pass on_bad_rows='skip' (--on-bad-rows skip)."
        )
    context.doubt(f"{found} They were skipped.")


def _may_skip(broken: BrokenRows, n_usable: int, on_bad_rows: str) -> bool:
    if on_bad_rows == "error" or n_usable == 0:
        return False
    if on_bad_rows == "skip":
        return True
    if NOT_FINITE in broken.counts or TOO_LARGE in broken.counts:
        return False
    n_broken = broken.counts.total()
    return n_broken <= TOLERATED_SHARE * (n_broken + n_usable)


def report_outliers(
    reviews: Reviews, usable: Bools, collector: Collector, context: ReadContext
) -> tuple[Reviews, Bools]:
    """Raise or warn about outliers. Unless they are skipped, they stay for a model to refuse.

    Returns the reviews with the outliers noted, and the mask of the rows that are still usable.
    """
    on_bad_rows = context.options.on_bad_rows
    usual = usual_range(reviews.ratings if usable.all() else reviews.ratings[usable])
    if usual is None:
        return reviews, usable
    outliers = usable & usual.excludes(reviews.ratings)
    n_outliers = int(outliers.sum())
    first = int(np.argmax(outliers))
    location = collector.locate(first)
    part = collector.parts[location.part]
    found = (
        f"{part.name}: {n_outliers:,} of {usable.sum():,} ratings lie far outside the others, "
        f"which run from {usual}. The first is {reviews.ratings[first]:g}, at {part.unit} "
        f"{location.position:,}."
    )
    if on_bad_rows == "error":
        raise DataError(f"{found} {OUTLIER_REMEDY}")
    if on_bad_rows == "skip":
        context.doubt(f"{found} They were skipped.")
        dropped = reviews.dropped | {"rating is an outlier": n_outliers}
        return dataclasses.replace(reviews, dropped=dropped), usable & ~outliers
    context.doubt(f"{found} No model will take them.")
    return dataclasses.replace(reviews, usual_range=usual), usable
