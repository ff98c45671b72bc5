"""The paper's BMF, which is also the rating level of its CMLE."""

import dataclasses
from typing import ClassVar

import numpy as np

from fastrev.core.fold_in import FoldInData, NewIds
from fastrev.core.model import WIDTHS, SearchSpace
from fastrev.core.recipes import PaperRecipe
from fastrev.core.training import SIDES, Training
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.fold_in import Prior
from fastrev.models.mf import MF
from fastrev.models.recipes.zhang.in_stars import TrainedInStars
from fastrev.models.recipes.zhang.sgd import PlainSGD


@dataclasses.dataclass(kw_only=True, eq=False)
class RatingLevel(TrainedInStars, MF):
    """What BMF and CMLE share, so that CMLE with alpha=0 is exactly BMF."""

    # An update would solve for the biases under a penalty that counts once, which is not this one.
    _keeps_ratings = False

    learning_rate: float = 0.2
    l2: float = 0.1
    bias_l2: float = 0.1
    epochs: int = 10
    patience: int | None = None
    clip: bool = False

    def _rating_sgd(self, training: Training) -> PlainSGD:
        return PlainSGD(
            training,
            n_factors=self.n_factors,
            learning_rate=self.learning_rate,
            l2=self.l2,
            bias_l2=self.bias_l2,
            decays=True,
            learns_global_bias=True,
        )

    def _fold_in(self, new: FoldInData) -> Factors:
        """Draw new ids toward the average id, since g offsets the product of the two averages."""
        weights = self._grown(new)
        averages = [self._factors.factors(side).mean(axis=0, dtype=np.float64) for side in SIDES]
        for side in SIDES:
            weights.factors(side)[new.known[side] :] = averages[side]
        text_prior = self._text_prior(new, weights) if new.reviews.has_text else None

        def prior_of(ids: NewIds) -> Prior:
            penalties = weights.penalties[ids.side].on_factors(np.bincount(ids.row_ids))
            pull = np.outer(penalties, averages[ids.side])
            from_text = text_prior(ids) if text_prior else None
            return Prior(pull + from_text.pull if from_text else pull)

        weights.fold_in(new, prior_of, self.fold_in_rounds)
        return weights


@dataclasses.dataclass(kw_only=True, eq=False)
class ZhangMF(PaperRecipe, RatingLevel, MF, paper="zhang2016"):
    """The BMF of Zhang et al., which they define as their CMLE with alpha=0.

    Plain stochastic gradient descent, on one thread, learns the factors, the biases and the global
    bias `mean_` from ratings in stars. Factors start between 0 and 0.1, as in LIBMF, and biases at
    zero. It has no `update`. See `MF` for the rest.

    Parameters
    ----------
    n_factors : int, default 40
        K.
    learning_rate : float, default 0.2
        The first rate. It falls linearly to zero, a little with each rating.
    l2 : float, default 0.1
        The penalty on the factors, which counts once for each rating.
    bias_l2 : float, default 0.1
        The penalty on the biases, which also counts once for each rating.
    epochs : int, default 10
        The passes over the training rows.
    patience : int or None, default None
        As in `MF`. None runs every epoch, since the error is lowest once the rate has fallen.
    clip : bool, default False
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        The threads for lists and folding in.
    random_state : int or None, default 0
        The seed.
    """

    search_space: ClassVar[SearchSpace] = {
        **WIDTHS,
        "learning_rate": (0.02, 0.3),
        "l2": (0.03, 0.5),
    }
