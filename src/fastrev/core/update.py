"""Lets a fit learn from further rows, whether their ids are new or known."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted
from fastrev.core.fold_in import FoldInData
from fastrev.core.further_rows import FurtherRows
from fastrev.core.tasks import RatingScale
from fastrev.core.training import ITEMS, USERS, Weights
from fastrev.data.reviews import Reviews


class LearnedRows(NamedTuple):
    """Pairs as rows of a model's tables, and their ratings in the data's own units."""

    ids: tuple[Int32s, Int32s]
    ratings: Float64s


def learned_rows(rated: tuple[Int32s, Int32s], ratings: Float64s | None) -> LearnedRows:
    """A fit's `rated` and `ratings`, without the pairs that were only counted as seen."""
    assert ratings is not None, "the model must set _keeps_ratings"
    is_learned = ~np.isnan(ratings)
    if is_learned.all():
        return LearnedRows(rated, ratings)
    return LearnedRows((rated[USERS][is_learned], rated[ITEMS][is_learned]), ratings[is_learned])


@dataclasses.dataclass(frozen=True, eq=False)
class UpdateData(FoldInData):
    """The rows of an update. They hold no pair twice, and any of their ids may be new.

    Attributes
    ----------
    earlier : Fitted
        The fit that is being updated.
    rated : pair of ndarray
        What `Fitted.rated` becomes: the earlier pairs, and then those that are new.
    positions : ndarray of shape (n_rows,)
        Where each row's pair is in `rated`.
    all_ratings : ndarray or None
        What `Fitted.ratings` becomes, if the model keeps its ratings.
    scale : RatingScale
        What `Fitted.scale` becomes, on which `ratings` are standardised. If the model keeps its
        ratings, the mean and the range follow them.
    """

    earlier: Fitted
    rated: tuple[Int32s, Int32s]
    positions: Int64s
    all_ratings: Float64s | None
    scale: RatingScale

    @property
    def is_repeat(self) -> Bools:
        """Marks the rows whose pair the model has seen. Such a row replaces the earlier one."""
        return self.positions < self.earlier.n_ratings

    # The rest is for a model that keeps its ratings.

    @functools.cached_property
    def replaced_ratings(self) -> Float64s:
        """For each row, the rating that the model had learned for its pair, or else NaN."""
        assert self.earlier.ratings is not None
        is_repeat = self.is_repeat
        replaced = np.full(len(self.positions), np.nan)
        replaced[is_repeat] = self.earlier.ratings[self.positions[is_repeat]]
        return replaced

    @functools.cached_property
    def is_fresh(self) -> Bools:
        """Marks the rows whose pair the model has learned no rating for."""
        return np.isnan(self.replaced_ratings)

    @functools.cached_property
    def learned(self) -> LearnedRows:
        """Every pair that has a rating after the update."""
        return learned_rows(self.rated, self.all_ratings)


def updated(
    fitted: Fitted, reviews: Reviews, learn: Callable[[UpdateData], Weights], n_threads: int | None
) -> Fitted:
    """A fit that has also learned from these rows. `learn` gives its weights."""
    reviews = reviews.without_repeats()
    rows = FurtherRows.of(fitted, reviews)
    all_ratings = None
    scale = fitted.scale
    if fitted.ratings is not None:
        all_ratings = np.concatenate([fitted.ratings, reviews.ratings[rows.is_new_pair]])
        all_ratings[rows.positions] = reviews.ratings
        scale = _followed(scale, all_ratings, reviews.ratings)

    with ThreadPool(n_threads) as team:
        data = UpdateData(
            reviews=reviews,
            ids=rows.ids,
            sizes=rows.sizes,
            ratings=scale.standardise(reviews.ratings),
            seed=fitted.seed,
            team=team,
            known=fitted.sizes,
            earlier=fitted,
            rated=rows.rated,
            positions=rows.positions,
            all_ratings=all_ratings,
            scale=scale,
        )
        weights = learn(data)
    return dataclasses.replace(
        fitted,
        users=rows.users,
        items=rows.items,
        rated=rows.rated,
        ratings=all_ratings,
        scale=scale,
        weights=weights,
    )


def _followed(scale: RatingScale, all_ratings: Float64s, new_ratings: Float64s) -> RatingScale:
    """The scale with the present mean and range. The deviation stays, as the weights' unit."""
    if not scale.deviation:  # every rating was the same, so there was no unit
        return RatingScale.of(all_ratings[~np.isnan(all_ratings)])
    mean = all_ratings.mean()
    if np.isnan(mean):  # the plain mean is much quicker, and NaN is rare
        mean = np.nanmean(all_ratings)
    return scale._replace(
        mean=float(mean),
        low=min(scale.low, float(new_ratings.min())),
        high=max(scale.high, float(new_ratings.max())),
    )
