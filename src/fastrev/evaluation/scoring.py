"""What to measure, as the options `metrics` and `min_rating` ask for it."""

import math
import numbers
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from fastrev._utils.arrays import Bools
from fastrev.core.checks import require_ratings
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, SettingError
from fastrev.evaluation.names import (
    DEFAULT_RANKING_METRICS,
    RATING_METRICS,
    Metric,
    MetricNames,
    named_metrics,
    with_coverage,
)


class Scoring(NamedTuple):
    """Some metrics, and the rule for what a list should find.

    Attributes
    ----------
    metrics : tuple of Metric
        In the order in which they are shown.
    min_rating : float or None
        The lowest rating that makes a held-out row relevant. None means that every row is.
    """

    metrics: tuple[Metric, ...]
    min_rating: float | None = None

    @classmethod
    def chosen(
        cls,
        names: MetricNames | None,
        min_rating: float | None,
        *,
        needs_lists: bool,
        default_errors: Iterable[Metric] = RATING_METRICS,
    ) -> Self:
        """Check a caller's options, and fill in the metrics if none was named.

        Those are ranking metrics if there is a `min_rating` or if `needs_lists`, as a top-N model
        and rows without ratings do.
        """
        threshold = _checked_min_rating(min_rating)
        metrics: Iterable[Metric]
        if names is not None:
            metrics = named_metrics(names)
        elif needs_lists or threshold is not None:
            metrics = DEFAULT_RANKING_METRICS
        else:
            metrics = default_errors
        scoring = cls(tuple(with_coverage(metrics)), threshold)
        if threshold is not None and not scoring.ranking:
            raise SettingError(
                "min_rating says which rows a list should find, and no ranking metric was named. "
                "Add one, such as ndcg@10, or leave min_rating out."
            )
        return scoring

    @property
    def ranking(self) -> list[Metric]:
        """The metrics that judge lists."""
        return [metric for metric in self.metrics if metric.is_ranking]

    @property
    def errors(self) -> list[Metric]:
        """The metrics that judge predicted ratings."""
        return [metric for metric in self.metrics if not metric.is_ranking]

    @property
    def main(self) -> Metric:
        """The metric that decides: the first ranking metric, with coverage last, or the first."""
        of_hits = [metric for metric in self.ranking if metric.kind != "coverage"]
        return (of_hits or self.ranking or self.metrics)[0]

    def check_model(self, model: Model) -> None:
        """Raise a SettingError if this is a top-N model and an error is to be measured."""
        if self.errors and not model.predicts_ratings:
            raise SettingError(
                f"{type(model).__name__} ranks items and predicts no ratings, so it has no "
                f"{self.errors[0].title}. Ask for a ranking metric, such as ndcg@10."
            )

    def check_rows(self, rows: Reviews, name: str) -> None:
        """Raise a DataError, which calls the rows `name`, unless they can be scored."""
        if self.errors:
            require_ratings(rows, name, self.errors[0].title)
        if self.min_rating is None:
            return
        if not rows.has_ratings:
            raise DataError(
                f"The {name} has no ratings, so every row is relevant. Leave out min_rating."
            )
        if not self.is_relevant(rows).any():
            raise DataError(
                f"No row of the {name} has a rating of {self.min_rating:g} or more: its ratings "
                f"run from {rows.ratings.min():g} to {rows.ratings.max():g}. Lower min_rating."
            )

    def is_relevant(self, rows: Reviews) -> Bools:
        """Mark the rows that a list should find."""
        if self.min_rating is None:
            return np.ones(len(rows), bool)
        return rows.ratings >= self.min_rating


def _checked_min_rating(min_rating: object) -> float | None:
    if min_rating is None:
        return None
    is_flag = isinstance(min_rating, bool)
    if isinstance(min_rating, numbers.Real) and not is_flag and math.isfinite(min_rating):
        return float(min_rating)
    raise SettingError(f"min_rating must be a finite number or None, not {min_rating!r}.")


def relevance_note(min_rating: float | None, relevant_share: float, *, has_ratings: bool) -> str:
    """The sentence that says which test rows a list should find."""
    if not has_ratings:
        return "Every test row is relevant, as there are no ratings."
    if min_rating is None:
        return "Every test row is relevant, whatever its rating, since no min_rating was given."
    return f"Relevant: ratings of {min_rating:g} or more, {relevant_share:.0%} of the test rows."
