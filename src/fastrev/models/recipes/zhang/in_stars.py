"""Runs a trainer that works in stars, and hands on what `Model.fit` expects: scores."""

import dataclasses
import math
from typing import Any, ClassVar

from fastrev.core.model import Model
from fastrev.core.tasks import Task
from fastrev.core.training import SIDES, Epochs, Training
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.fold_in import FoldInPenalties, PenaltiesBySide
from fastrev.models.recipes.stars import JudgedInStars, Stars


@dataclasses.dataclass(kw_only=True, eq=False)
class TrainedInStars(Model):
    """A model whose trainer gives its errors and its weights in stars."""

    # The grid of weight decays is the other paper's, so a grid covers `search_space` instead.
    l2_form = None
    _task: ClassVar[Task] = JudgedInStars()

    def _train(self, training: Training) -> Epochs:
        stars = Stars.of(training)
        for mse, weights in super()._train(training):
            assert mse is not None
            yield stars.loss_of(mse), self._standardised(weights, stars)

    def _standardised(self, weights: Any, stars: Stars) -> Any:
        """Weights that make the same predictions as scores. Training goes on with the old ones."""
        standardised: Factors = weights.grown(tuple(map(len, weights.rows)))
        for side in SIDES:
            standardised.factors(side)[:] /= math.sqrt(stars.deviation)
            standardised.biases(side)[:] /= stars.deviation
        return dataclasses.replace(
            standardised,
            offset=(weights.offset - stars.mean) / stars.deviation,
            penalties=standardised_penalties(weights.penalties, stars),
        )


def standardised_penalties(penalties: PenaltiesBySide, stars: Stars) -> PenaltiesBySide:
    """The penalties for scores that match these for stars. A bias's is the same in any unit."""
    for_users, for_items = (
        FoldInPenalties(bias, *(penalty / stars.deviation for penalty in on_factors))
        for bias, *on_factors in penalties
    )
    return for_users, for_items
