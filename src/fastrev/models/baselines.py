"""The Bias baseline."""

import dataclasses
from typing import ClassVar

from fastrev._utils.settings import FloatRange, IntRange, OneOf, Rules
from fastrev.core.model import SearchSpace
from fastrev.core.training import SIDES, Epochs, Training, decayed
from fastrev.models.factorization.factors import FactorModel, Factors
from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.sgd import RatingSGD

_SOLVED = 1e-6


@dataclasses.dataclass(kw_only=True, eq=False)
class Bias(FactorModel):
    """r(u, i) = mean + b[u] + b[i], with a ridge penalty on each side's biases.

    `user_l2` and `item_l2` override `l2` for one side. A side left at None gets the penalty with
    the lowest leave-one-out error on the training rows.
    """

    search_space: ClassVar[SearchSpace] = {"user_l2": (0.5, 50), "item_l2": (0.5, 50)}
    l2_form = "once"

    epochs: int = 100
    solver: str = "als"
    l2: float | None = None
    user_l2: float | None = None
    item_l2: float | None = None
    learning_rate: float = 0.05

    _setting_rules: ClassVar[Rules] = {
        "epochs": IntRange(1),
        "solver": OneOf("als", "sgd"),
        "l2": FloatRange(),
        "user_l2": FloatRange(),
        "item_l2": FloatRange(),
        "learning_rate": FloatRange(zero=False),
    }

    def tunable_settings(self) -> set[str]:
        """A side's own penalty would override a chosen `l2`, and two of them leave `l2` idle."""
        if self.l2 is not None:
            return super().tunable_settings() - {"user_l2", "item_l2"}
        if self.user_l2 is not None and self.item_l2 is not None:
            return super().tunable_settings() - {"l2"}
        return super().tunable_settings()

    def _train(self, training: Training) -> Epochs:
        penalties = (
            self.l2 if self.user_l2 is None else self.user_l2,
            self.l2 if self.item_l2 is None else self.item_l2,
        )
        if self.solver == "sgd":
            sgd = RatingSGD(training, 0, 0, penalties, start_from_ridge=False)
            for epoch in range(self.epochs):
                yield sgd.epoch(decayed(self.learning_rate, epoch / self.epochs)), sgd.weights
            return
        ridge, weights = ridge_biases(training, *penalties), Factors.zeros(training.sizes, 0)
        weights.penalties[:, 0], solved = ridge.penalties, False
        for _ in range(self.epochs):
            solved = solved or ridge.sweep() < _SOLVED
            for side in SIDES:
                weights.biases(side)[:] = ridge.biases[side]
            yield ridge.mse, weights
            if solved and self.patience is not None:
                return
