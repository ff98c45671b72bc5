"""When each id was active, and so when a pair's rating was likely given.

A prediction never sees a time. But a rating falls where both its user and its item have others.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.codes import grouped
from fastrev._kernels.common.matrices import affine
from fastrev._utils.arrays import Bytes, Float32s, Float64s, Int32s
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import ArrayReader, unknown_first, unknown_last
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.data.reviews import Reviews

N_PERIODS = 64
NO_PERIOD = N_PERIODS
"""The period of a row that has no time."""

# An id's counts are of at most so many of its rows, so that each fits in a byte.
_MOST_COUNTED = 255
# A row counts for its own period and for the two on each side of it, by these shares.
_SMOOTHING = [0.07, 0.19, 0.48, 0.19, 0.07]
# A user and an item count as having this many more rows, spread as all the rows are.
_PSEUDO_COUNTS = [0.3, 1.0]


class LikelyPeriods(NamedTuple):
    """When some pairs' ratings were likely given.

    Attributes
    ----------
    chances : ndarray of shape (n_pairs, N_PERIODS)
        In proportion to p(period | user) * p(period | item) / p(period). Each row adds up to 1.
    overlap : ndarray of shape (n_pairs,)
        The sum of that product. It is above 1 if the two were active in the same periods.
    """

    chances: Float32s
    overlap: Float32s


@dataclasses.dataclass(frozen=True, eq=False)
class Periods:
    """Cuts time into periods that hold equally many rows of the fit, and counts each id's rows.

    Attributes
    ----------
    edges : ndarray of shape (N_PERIODS - 1,)
        The times between the periods. The first and the last period have no outer end.
    totals : ndarray of shape (N_PERIODS,)
        One more than the number of rows in each period. A fold-in leaves them as they are.
    counts : list of ndarray of shape (n_ids + 1, N_PERIODS)
        For each side, each id's rows in each period. The last row is for UNKNOWN.
    """

    edges: Float64s
    totals: Float32s
    counts: list[Bytes]

    @classmethod
    def learn(cls, reviews: Reviews) -> Self | None:
        """The periods of these rows, with no id known, or None unless their times differ."""
        if reviews.time_column is None:
            return None
        times = reviews.time_column[~np.isnan(reviews.time_column)]
        if not len(times) or times.min() == times.max():
            return None
        return cls.between(np.quantile(times, np.arange(1, N_PERIODS) / N_PERIODS, method="lower"))

    @classmethod
    def between(cls, edges: Float64s) -> Self:
        """Periods with these edges, in which no id is known."""
        counts = [np.zeros((1, N_PERIODS), np.uint8) for _ in SIDES]
        return cls(edges, np.ones(N_PERIODS, np.float32), counts)

    def with_new_ids(self, data: FoldInData, periods: Bytes) -> Self:
        """A copy that has counted the rows of the new ids. The rows are in a random order."""
        counts = []
        for side in SIDES:
            new = data.new_ids(side)
            has_time = periods[new.rows] != NO_PERIOD
            by_id, starts = grouped(new.row_ids[has_time], new.n_ids)
            ids = new.row_ids[has_time][by_id]
            their_periods = periods[new.rows][has_time][by_id]
            is_counted = np.arange(len(ids)) - starts[ids] < _MOST_COUNTED
            table = np.zeros((new.n_ids + 1, N_PERIODS), np.uint8)
            cells = ids.astype(np.int64) * N_PERIODS + their_periods
            np.add.at(table.reshape(-1), cells[is_counted], np.uint8(1))
            counts.append(np.concatenate([self.counts[side][:-1], table]))

        totals = self.totals
        if not any(data.known):
            seen = periods[data.ids[USERS] >= 0]
            totals = 1 + np.bincount(seen, minlength=N_PERIODS)[:N_PERIODS].astype(np.float32)
        return dataclasses.replace(self, totals=totals, counts=counts)

    def first_of_items(self, items: Int32s) -> Bytes:
        """The period in which each item was first rated, which stands for its release."""
        has_rows = self.counts[ITEMS][items] > 0
        return np.where(has_rows.any(axis=1), has_rows.argmax(axis=1), NO_PERIOD).astype(np.uint8)

    def likely(self, users: Int32s, items: Int32s) -> LikelyPeriods:
        """When these users are likely to have rated these items."""
        [shares] = _smoothed(self.totals[None], np.zeros_like(self.totals)) / self.totals.sum()
        product = 1 / shares
        for side, ids in (USERS, users), (ITEMS, items):
            counts = _smoothed(self.counts[side][ids], _PSEUDO_COUNTS[side] * shares)
            product = product * counts / counts.sum(axis=1, keepdims=True)
        overlap = product.sum(axis=1)
        return LikelyPeriods(product / overlap[:, None], overlap)

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "edges": self.edges,
            "totals": self.totals,
            "user_counts": unknown_first(self.counts[USERS]),
            "item_counts": unknown_first(self.counts[ITEMS]),
        }

    @classmethod
    def restored(cls, stored: ArrayReader, sizes: tuple[int, int]) -> Self:
        """Read back what `stored` gave."""
        edges = stored.array("edges", np.float64, N_PERIODS - 1)
        stored.require((np.diff(edges) >= 0).all(), "edges")
        counts = [
            unknown_last(stored.array(name, np.uint8, size + 1, N_PERIODS))
            for name, size in zip(["user_counts", "item_counts"], sizes, strict=True)
        ]
        return cls(edges, stored.within("totals", np.float32, N_PERIODS, low=1), counts)


def periods_of(reviews: Reviews, periods: Periods | None) -> Bytes:
    """Each row's period. A time that is the edge of several periods gets the middle one."""
    times = reviews.time_column
    if periods is None or times is None:
        return np.full(len(reviews), NO_PERIOD, np.uint8)
    earliest = np.searchsorted(periods.edges, times, side="left")
    latest = np.searchsorted(periods.edges, times, side="right")
    return np.where(np.isnan(times), NO_PERIOD, (earliest + latest) // 2).astype(np.uint8)


def _spreading() -> Float32s:
    """Row p spreads a count in period p over its neighbours, and is mirrored at the two ends."""
    reach = len(_SMOOTHING) // 2
    mirrored = np.pad(np.eye(N_PERIODS), ((0, 0), (reach, reach)), "symmetric")
    shifted = [share * mirrored[:, n : n + N_PERIODS] for n, share in enumerate(_SMOOTHING)]
    return np.array(np.sum(shifted, axis=0), np.float32)


_SPREADING = _spreading()


def _smoothed(counts: Bytes | Float32s, added: Float32s) -> Float32s:
    """Each row of counts spread over neighbouring periods, which keeps its sum, plus `added`."""
    return affine(counts.astype(np.float32), _SPREADING, added, False)
