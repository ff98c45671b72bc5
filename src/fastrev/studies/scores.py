"""One model's test scores over its runs, row by row, and the estimates that follow from them."""

import dataclasses
import math
import statistics
from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.common.pairs import count_ids
from fastrev._utils.arrays import Float64s, Int32s
from fastrev.core.training import ITEMS, USERS, Size
from fastrev.data.reviews import Reviews
from fastrev.evaluation.coldness import coldness_bands
from fastrev.evaluation.names import MAE, MSE, RMSE, Metric
from fastrev.evaluation.paired import Design, Estimate, Sample
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.engine.splits import Split
from fastrev.studies.engine.trials import PREDICTIONS, Outcome


@dataclasses.dataclass(frozen=True, eq=False)
class SplitFacts:
    """What is kept of a split, to judge every model's scores on it.

    Attributes
    ----------
    sizes : tuple of int
        The numbers of training, validation and test rows.
    training_size : Size
        The size of the training rows.
    n_training_items : int
        The size of the catalogue.
    test : Reviews
        The test rows, without their text.
    bands : pair of ndarray
        The coldness band of each test row's user, and of its item.
    """

    sizes: tuple[int, ...]
    training_size: Size
    n_training_items: int
    test: Reviews
    bands: tuple[Int32s, Int32s]

    @classmethod
    def of(cls, split: Split) -> Self:
        """The facts of a split whose parts come from one table."""
        train, _, test = split
        user_counts = count_ids(train.user_column.codes, len(train.user_column.names))
        item_counts = count_ids(train.item_column.codes, len(train.item_column.names))
        n_items = int(np.count_nonzero(item_counts))
        return cls(
            sizes=tuple(map(len, split)),
            training_size=Size.of(train, n_ids=int(np.count_nonzero(user_counts)) + n_items),
            n_training_items=n_items,
            test=Reviews(
                test.user_column, test.item_column, test.ratings, has_ratings=test.has_ratings
            ),
            bands=(
                coldness_bands(user_counts[test.user_column.codes]),
                coldness_bands(item_counts[test.item_column.codes]),
            ),
        )

    def ranked_users(self, scoring: Scoring) -> Int32s:
        """The codes of the users whose lists are judged, in the order of their values."""
        return self.test.user_column.take(scoring.is_relevant(self.test)).used()


class Slice(NamedTuple):
    """The test rows whose user or item lies in one band of coldness.

    Attributes
    ----------
    side : int
        `USERS` or `ITEMS`.
    band : int
        The band, as `coldness_bands` numbers them.
    """

    side: int
    band: int


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """One model's outcome in each of its runs, none of which failed.

    Attributes
    ----------
    outcomes : list of Outcome
        The best trial's outcome in each run.
    splits : list of SplitFacts
        Each run's split.
    design : Design
        How the runs are related.
    scoring : Scoring
        Says which rows a list should find.
    """

    outcomes: list[Outcome]
    splits: list[SplitFacts]
    design: Design
    scoring: Scoring

    def has(self, metric: Metric) -> bool:
        """Whether this metric was measured. A top-N model has no error."""
        outcome = self.outcomes[0]
        return (
            str(metric) in outcome.ranking if metric.is_ranking else PREDICTIONS in outcome.arrays
        )

    def values(self, metric: Metric) -> list[float]:
        """The metric in each run."""
        if metric.is_ranking:
            return [outcome.ranking[str(metric)] for outcome in self.outcomes]
        if metric == MAE:
            return [outcome.mae for outcome in self.outcomes]
        return [each.mse if metric == MSE else math.sqrt(each.mse) for each in self.outcomes]

    def deviation(self, metric: Metric) -> float | None:
        """The sample standard deviation over the runs, or None with a single run."""
        return statistics.stdev(self.values(metric)) if len(self.outcomes) > 1 else None

    def estimate(self, metric: Metric, minus: Self | None = None) -> Estimate:
        """The mean of the metric, or of its paired difference from another model's."""
        samples = self._samples(metric)
        if minus is not None:
            pairs = zip(samples, minus._samples(metric), strict=True)
            samples = [ours.minus(theirs) for ours, theirs in pairs]
        estimate = self.design.estimate(samples)
        return dataclasses.replace(estimate, is_skewed=minus is None)

    def slice_sizes(self, metric: Metric, side: int) -> dict[Slice, int]:
        """The slices that have test rows, and how many over all the runs.

        A ranking metric has a value for each user and not each row, so its slices count users, and
        it has none by item. Coverage has none at all.
        """
        if metric.is_ranking and (side == ITEMS or str(metric) not in self.outcomes[0].arrays):
            return {}
        counts = np.bincount(np.concatenate(self._bands(metric, side)))
        return {Slice(side, band): count for band, count in enumerate(counts.tolist()) if count}

    def slice_estimate(self, metric: Metric, where: Slice, minus: Self | None = None) -> Estimate:
        """As `estimate`, from the rows of all the runs that are in one of `slice_sizes`."""
        is_inside = [bands == where.band for bands in self._bands(metric, where.side)]
        values = self._values_inside(metric, is_inside)
        if minus is not None:
            pairs = zip(values, minus._values_inside(metric, is_inside), strict=True)
            values = [ours - theirs for ours, theirs in pairs]
        users = [self._users(metric, run)[inside] for run, inside in enumerate(is_inside)]
        estimate = self.design.pooled_estimate(values, users)
        return dataclasses.replace(estimate, is_skewed=minus is None)

    def _samples(self, metric: Metric) -> list[Sample]:
        samples = []
        for run, mean in enumerate(self.values(metric)):
            terms = self._terms(metric, run)
            if terms is None:
                samples.append(Sample(mean))
            else:
                values = _as_terms_of_root(terms, mean) if metric == RMSE else terms
                samples.append(Sample(mean, values, self._users(metric, run)))
        return samples

    def _terms(self, metric: Metric, run: int) -> Float64s | None:
        """Each user's or each row's value. Those of the RMSE are the squared errors."""
        arrays = self.outcomes[run].arrays
        if metric.is_ranking:
            return arrays.get(str(metric))
        residuals = arrays[PREDICTIONS] - self.splits[run].test.ratings
        return np.abs(residuals) if metric == MAE else residuals**2

    def _users(self, metric: Metric, run: int) -> Int32s:
        split = self.splits[run]
        return (
            split.ranked_users(self.scoring) if metric.is_ranking else split.test.user_column.codes
        )

    def _bands(self, metric: Metric, side: int) -> list[Int32s]:
        """For each run, the band of each of the metric's values."""
        if not metric.is_ranking:
            return [split.bands[side] for split in self.splits]
        by_run = []
        for split in self.splits:
            users = split.test.user_column
            band_of_user = np.zeros(len(users.names), np.int32)
            band_of_user[users.codes] = split.bands[USERS]
            by_run.append(band_of_user[split.ranked_users(self.scoring)])
        return by_run

    def _values_inside(self, metric: Metric, is_inside: list[np.ndarray]) -> list[Float64s]:
        values = []
        for run, inside in enumerate(is_inside):
            terms = self._terms(metric, run)
            assert terms is not None, "slice_sizes has no slice of such a metric"
            values.append(terms[inside])
        if metric != RMSE:
            return values
        root = math.sqrt(np.concatenate(values).mean())
        return [_as_terms_of_root(each, root) for each in values]


def _as_terms_of_root(squares: Float64s, root: float) -> Float64s:
    """Values whose mean is the RMSE, and that vary as it does, by the delta method."""
    return (squares / root + root) / 2 if root else squares
