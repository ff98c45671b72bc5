"""The base class of the models that predict by biases and a product of factors."""

import dataclasses
from typing import Any, ClassVar, cast

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s
from fastrev._utils.display import as_frame
from fastrev._utils.settings import OneOf
from fastrev.core import recommending
from fastrev.core.explanation import Evidence, ScoreTerms, numbered_terms
from fastrev.core.fold_in import FoldInData
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.model import Model
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDE_NAMES, USERS, Size
from fastrev.core.update import UpdateData
from fastrev.data.ids import UNKNOWN
from fastrev.models.factorization.factors import NO_BIAS, Factors
from fastrev.models.factorization.fold_in import PriorOf
from fastrev.models.factorization.update import StepPriorOf, updated_factors
from fastrev.models.factorization.update_biases import implied_ratings

_FACTORS_SHOWN = 8


@dataclasses.dataclass(kw_only=True, eq=False)
class FactorModel(Model):
    """The base class of the models whose weights are `Factors`.

    In the ratings' own units, and before clipping, they predict

        mean_ + user_biases_[u] + item_biases_[i] + user_factors_[u] . item_factors_[i]

    A subclass writes only `_train`. It gets saving, recommending, folding in and explaining.

    Parameters
    ----------
    epochs : int, default 20
        The most passes over the training rows.
    patience : int or None, default 10
        With validation rows, training stops after this many epochs without a better one.
    clip : bool, default True
        Whether predictions are kept within the range of the training ratings.
    n_threads : int or None, default None
        None uses every available core. Results are identical at any thread count.
    random_state : int or None, default 0
        The seed. None draws a new one for each fit.

    Attributes
    ----------
    fold_in_rounds : int
        Set by the class: how many times `fold_in` solves for the new items and the new users.
    """

    fold_in_rounds: ClassVar[int] = 2

    @property
    def mean_(self) -> float:
        """The constant term alpha. It is the mean training rating, except in PMF and recipes."""
        scale = self.fitted_.scale
        return scale.mean + scale.deviation * self._factors.offset

    @property
    def user_biases_(self) -> Float64s:
        """Each user's bias beta_u in the ratings' units, in the order of `user_ids_`."""
        return self.fitted_.scale.biases_in_ratings(self._factors.biases(USERS))

    @property
    def item_biases_(self) -> Float64s:
        """Each item's bias beta_i in the ratings' units, in the order of `item_ids_`."""
        return self.fitted_.scale.biases_in_ratings(self._factors.biases(ITEMS))

    @property
    def user_factors_(self) -> Float64s:
        """Each user's factors gamma_u, of shape (n_users, n_factors)."""
        return self.fitted_.scale.factors_in_ratings(self._factors.factors(USERS))

    @property
    def item_factors_(self) -> Float64s:
        """Each item's factors gamma_i, of shape (n_items, n_factors)."""
        return self.fitted_.scale.factors_in_ratings(self._factors.factors(ITEMS))

    @property
    def can_update(self) -> bool:
        """Whether the model has an `update`. The one here suits only the objectives of our own."""
        return self._keeps_ratings or type(self)._update is not FactorModel._update

    def factor_frame(self, side: str) -> Any:
        """Put one side's ids, biases and factors in a table. It needs the extra `frames`.

        Parameters
        ----------
        side : {"user", "item"}
            Whose.

        Returns
        -------
        pandas.DataFrame
            A row for each id, with the columns `user` or `item`, `bias`, `factor_0` and so on.
        """
        OneOf(*SIDE_NAMES).check("side", side)
        columns = {side: getattr(self, f"{side}_ids_"), "bias": getattr(self, f"{side}_biases_")}
        for k, factor in enumerate(getattr(self, f"{side}_factors_").T):
            columns[f"factor_{k}"] = factor
        return as_frame(columns)

    # What a subclass that reads text may write.

    def _text_prior(self, new: FoldInData, weights: Any) -> PriorOf | None:
        """What the new ids' text says of their factors. `weights` already have rows for them."""
        return None

    def _step_prior(self, new: UpdateData, weights: Any) -> StepPriorOf | None:
        """What an update's text says of how its ids' factors should move."""
        return None

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        """The words behind one prediction."""
        return []

    # What every subclass gets.

    @property
    def _factors(self) -> Factors:
        return cast(Factors, self.fitted_.weights)

    def _bytes_needed(self, size: Size) -> float:
        """The tables, and their copy from the best epoch."""
        return size.ids * (8 * getattr(self, "n_factors", 0) + 100)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> Factors:
        return Factors.restored(stored, sizes, getattr(self, "n_factors", 0))

    def _grown(self, new: FoldInData) -> Factors:
        """A copy of the weights, with the rows from which the new ids start."""
        return self._factors.grown(new.sizes)

    def _fold_in(self, new: FoldInData) -> Factors:
        weights = self._grown(new)
        prior_of = self._text_prior(new, weights) if new.reviews.has_text else None
        weights.fold_in(new, prior_of, self.fold_in_rounds)
        return weights

    def _update(self, new: UpdateData) -> Factors:
        weights = self._grown(new)
        prior_of = self._step_prior(new, weights)
        return updated_factors(weights, new, prior_of, revisit=self.needs_text)

    def _implied_ratings(self) -> Float64s:
        return implied_ratings(self.fitted_, self._factors)

    def _account(self, user: int, item: int) -> ScoreTerms:
        weights = self._factors
        terms = {}
        for side, row in enumerate((user, item)):
            if row != UNKNOWN and weights.penalties[side].bias < NO_BIAS:
                terms[f"{SIDE_NAMES[side]} bias"] = float(weights.biases(side)[row])
        if UNKNOWN not in (user, item):
            terms |= _factor_terms(weights, user, item)
        terms |= weights.offset_terms(are_both_known=UNKNOWN not in (user, item))
        return ScoreTerms(terms, tuple(self._evidence(user, item)))

    def _top_items(self, request: ListRequest) -> TopLists:
        """The user's bias and the offset are the same for all items, so they change no order."""
        weights = self._factors
        vectors = recommending.RankingVectors(
            user_factors=weights.factors(USERS),
            item_factors=weights.factors(ITEMS),
            item_biases=weights.biases(ITEMS),
        )
        return recommending.top_by_products(request, vectors, self._unclipped)

    def _similar_items(self, request: ListRequest) -> TopLists:
        def factors() -> Float32s:
            return self._factors.factors(ITEMS)

        if not request.fitted.cached("has factors", lambda: factors().any()):
            return super()._similar_items(request)
        return recommending.similar_by_cosine(request, factors)


def _factor_terms(weights: Factors, user: int, item: int) -> dict[str, float]:
    """The largest terms of the product of two rows of factors, and the sum of the others."""
    products = weights.factors(USERS)[user].astype(float) * weights.factors(ITEMS)[item]
    by_size = np.argsort(-np.abs(products), kind="stable")
    return numbered_terms("factor", products, by_size, _FACTORS_SHOWN)
