"""Rows as Ranker reads them: how much the user liked the item, and how long ago that was."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, USERS, Training
from fastrev.data.reviews import Reviews
from fastrev.models.ranking.ranker.links import sources_of

# The columns of a history, as in tables.h.
HISTORY_COLUMNS = 3
LIKING, AGE, DAY = range(HISTORY_COLUMNS)
NO_REVIEW = -1

_SECONDS_PER_DAY = 86_400
_MOST_QUANTILES = 4096


def quantiles_of(values: Any) -> Any:
    """Evenly spaced values from the sorted ones, with the lowest and the highest."""
    positions = np.linspace(0, len(values) - 1, min(len(values), _MOST_QUANTILES))
    return np.sort(values)[positions.round().astype(int)]


def ages_of(days: Float32s, quantiles: Float32s) -> Float32s:
    """The share of rows that are later than each day. Rows of the same time count as half."""
    n_before = np.searchsorted(quantiles, days, "left") + np.searchsorted(quantiles, days, "right")
    return (1 - n_before / (2 * len(quantiles))).astype(np.float32)


class Rows(NamedTuple):
    """Some rows, with an entry for each in every array.

    Attributes
    ----------
    users, items : ndarray
        Rows of the model's tables.
    likings : ndarray
        The share of the training ratings that are no higher than this one.
    days : ndarray
        The time, in days after the latest row of the fit.
    reviews : ndarray
        The position of the row's text among those that are being learned, or NO_REVIEW.
    """

    users: Int32s
    items: Int32s
    likings: Float32s
    days: Float32s
    reviews: Int64s

    @classmethod
    def of_histories(cls, histories: Links) -> Self:
        """The rows that `as_histories` was given."""
        return cls(
            users=sources_of(histories),
            items=histories.targets,
            likings=histories.values[:, LIKING],
            days=histories.values[:, DAY],
            reviews=np.full(len(histories.targets), NO_REVIEW),
        )

    def take(self, rows: Any) -> "Rows":
        """The rows that a mask or some positions choose."""
        return Rows._make(column[rows] for column in self)

    def followed_by(self, others: "Rows") -> "Rows":
        """These rows and then the others."""
        return Rows._make(np.r_[own, other] for own, other in zip(self, others, strict=True))

    def in_order(self) -> "Rows":
        """The rows by user, and each user's from the earliest to the latest."""
        # The bits of a positive float rise with its value, so one integer can hold both keys.
        days_ago = self.days.max() - self.days
        keys = (self.users.astype(np.int64) << 32) - np.abs(days_ago).view(np.int32)
        return self.take(np.argsort(keys, kind="stable"))

    def as_histories(self, sizes: tuple[int, int], day_quantiles: Float32s) -> Links:
        """Links from the users to their items. The rows must be `in_order`."""
        starts = np.r_[0, np.cumsum(np.bincount(self.users, minlength=sizes[USERS]))]
        values = np.column_stack([self.likings, ages_of(self.days, day_quantiles), self.days])
        return Links(starts, self.items, values, sizes[ITEMS])


@dataclasses.dataclass(frozen=True, eq=False)
class RowEncoder:
    """Puts ratings and times on the scales of the fit.

    Attributes
    ----------
    rating_quantiles : ndarray
        Those of the training ratings. It is empty if they were all equal, or there were none.
    latest_time : ndarray of shape (1,) or (0,)
        That of the training rows. It is empty if their times were all equal, or there were none.
    """

    rating_quantiles: Float64s
    latest_time: Float64s

    @classmethod
    def of(cls, reviews: Reviews) -> Self:
        """The encoder for these training rows."""
        nothing = np.zeros(0)
        times = nothing if reviews.time_column is None else reviews.time_column
        times = times[np.isfinite(times)]
        has_times = len(times) and np.ptp(times) > 0
        return cls(
            rating_quantiles=quantiles_of(reviews.ratings) if np.ptp(reviews.ratings) else nothing,
            latest_time=times.max(keepdims=True) if has_times else nothing,
        )

    @property
    def has_ratings(self) -> bool:
        """Whether the fit learned from ratings."""
        return bool(len(self.rating_quantiles))

    @property
    def has_times(self) -> bool:
        """Whether the fit learned from times."""
        return bool(len(self.latest_time))

    def likings(self, ratings: Float64s) -> Float32s:
        """The share of the training ratings that are no higher than each of these."""
        n_no_higher = np.searchsorted(self.rating_quantiles, ratings, "right")
        return ((n_no_higher + 1) / (len(self.rating_quantiles) + 1)).astype(np.float32)

    def usual_liking(self) -> float:
        """What a row counts as if it has no rating."""
        return float(self.likings(self.rating_quantiles).mean()) if self.has_ratings else 1.0

    def encode(self, data: Training, *, today: float | None) -> Rows:
        """The rows in a random order, so that no tie goes by the order of a file.

        A row with no time is put on the day `today` or, if that is None, on the median day.
        """
        reviews = data.reviews
        likings = np.full(len(reviews), self.usual_liking(), np.float32)
        if reviews.has_ratings:
            likings = self.likings(reviews.ratings)
        days = np.full(len(reviews), today or 0, np.float32)
        if self.has_times and reviews.time_column is not None:
            days[:] = (reviews.time_column - self.latest_time) / _SECONDS_PER_DAY
            is_missing = np.isnan(days)
            days[is_missing] = np.nanmedian(days) if today is None else today
        rows = Rows(*data.ids, likings, days, np.arange(len(reviews)))
        return rows.take(data.rng("order of ties").permutation(len(reviews)))

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {"rating_quantiles": self.rating_quantiles, "latest_time": self.latest_time}

    @classmethod
    def restored(cls, stored: ArrayReader) -> Self:
        """Read back what `stored` gave."""
        latest_time = stored.array("latest_time", np.float64, None)
        stored.require(len(latest_time) <= 1, "latest_time")
        return cls(stored.array("rating_quantiles", np.float64, None), latest_time)
