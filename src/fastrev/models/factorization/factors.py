"""Weights that predict by biases and factors, and the base class of the models that have them."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np

from fastrev._kernels.common.arrays import LANES, aligned_zeros, padded, row_slices
from fastrev._kernels.models import mf
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.display import as_frame
from fastrev._utils.settings import OneOf
from fastrev.core import recommending
from fastrev.core.explanation import Evidence, ScoreTerms
from fastrev.core.model import Model
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDE_NAMES, USERS, FoldInData, Size
from fastrev.models.factorization.fold_in import TextPrior, solve_rows

# The columns after a row's factors, as in mf.h.
BIAS, BIAS_STEP, BIAS_DECAY, FACTOR_PENALTY = range(-LANES, 4 - LANES)
NO_BIAS = 1e15
"""A penalty that holds a bias at zero."""
_FACTORS_SHOWN = 8


def _grown(table: Float32s, n_rows: int) -> Float32s:
    copy = aligned_zeros(n_rows, table.shape[1])
    for rows in row_slices(table):
        copy[: len(table)][rows] = table[rows]
    return copy


@dataclasses.dataclass(frozen=True, eq=False)
class Factors:
    """score(u, i) = bias[u] + bias[i] + factors[u] @ factors[i], in the kernels' row layout."""

    rows: tuple[Float32s, Float32s]
    n_factors: int
    penalties: Float64s
    """To fold in, by side: the bias's, then a, b, c of the factors' a + b * sqrt(n) + c * n."""
    offset: float
    """Added where both ids are known. It lets PMF's products span the whole rating."""

    @staticmethod
    def zeros(sizes: tuple[int, int], n_factors: int, offset: float = 0.0) -> "Factors":
        width = padded(n_factors) + LANES
        rows = aligned_zeros(sizes[USERS], width), aligned_zeros(sizes[ITEMS], width)
        return Factors(rows, n_factors, np.tile([5.0, 5.0, 0.0, 0.0], (2, 1)), offset)

    @property
    def core(self) -> tuple[tuple[Float32s, Float32s], int, Float64s, float]:
        """The first arguments of a subclass."""
        return self.rows, self.n_factors, self.penalties, self.offset

    def factors(self, side: int) -> Float32s:
        return self.rows[side][:, : self.n_factors]

    def biases(self, side: int) -> Float32s:
        return self.rows[side][:, BIAS]

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        scores = mf.score(*self.rows, users, items)
        if self.offset:
            scores += self.offset * ((users >= 0) & (items >= 0))
        return scores

    def grown(self, sizes: tuple[int, int]) -> Self:
        """A copy, with rows of zeros up to these sizes."""
        rows = _grown(self.rows[USERS], sizes[USERS]), _grown(self.rows[ITEMS], sizes[ITEMS])
        return dataclasses.replace(self, rows=rows)

    def copy(self) -> Self:
        return self.grown((len(self.rows[USERS]), len(self.rows[ITEMS])))

    def is_finite(self) -> bool:
        return all(np.isfinite([rows.min(), rows.max()]).all() for rows in self.rows)

    def stored(self) -> dict[str, Any]:
        """A subclass's fields go in under their own names."""
        contents = {k: v for k, v in vars(self).items() if k not in ("rows", "n_factors")}
        for side, name in enumerate(SIDE_NAMES):
            contents |= {f"{name}_factors": self.factors(side), f"{name}_biases": self.biases(side)}
        return contents

    @staticmethod
    def restored(stored: ArrayReader, sizes: tuple[int, int], n_factors: int) -> "Factors":
        factors = [
            stored.array(f"{x}_factors", np.float32, n, n_factors)
            for x, n in zip(SIDE_NAMES, sizes, strict=True)
        ]
        weights = Factors.zeros(sizes, n_factors, stored.number("offset"))
        weights.penalties[:] = stored.within("penalties", np.float64, 2, 4)
        for side, name in enumerate(SIDE_NAMES):
            weights.factors(side)[:] = factors[side]
            weights.biases(side)[:] = stored.array(f"{name}_biases", np.float32, sizes[side])
        return weights

    def fold_in(self, new: FoldInData, prior: TextPrior | None, rounds: int) -> None:
        """Solve the new rows in place, by side in turn, as a new user may rate a new item."""
        for side in [side for side in (ITEMS, USERS) if new.n_new(side)] * rounds:
            rows, owners = new.of(side)
            partners = new.ids[1 - side][rows]
            targets = new.ratings[rows] - self.biases(1 - side)[partners] - np.float64(self.offset)
            solved = solve_rows(
                owners,
                self.factors(1 - side)[partners],
                targets,
                self.penalties[side],
                prior(side) if prior else None,
            )
            self.factors(side)[new.known[side] :], self.biases(side)[new.known[side] :] = solved


@dataclasses.dataclass(kw_only=True, eq=False)
class FactorModel(Model):
    """In the ratings' units, predictions are mean + two biases + the product of two factor rows."""

    fold_in_rounds: ClassVar[int] = 2

    def _bytes_needed(self, size: Size) -> float:
        """The rows and their best copy."""
        return size.ids * (8 * getattr(self, "n_factors", 0) + 100)

    @property
    def _factors(self) -> Factors:
        return cast(Factors, self.fitted_.weights)

    def _restore(self, stored: ArrayReader, sizes: tuple[int, int]) -> Factors:
        return Factors.restored(stored, sizes, getattr(self, "n_factors", 0))

    def _text_prior(self, new: FoldInData, weights: Any) -> TextPrior | None:
        return None

    def _fold_in(self, new: FoldInData) -> Factors:
        weights = self._factors.grown(new.sizes)
        prior = self._text_prior(new, weights) if new.reviews.has_text else None
        weights.fold_in(new, prior, self.fold_in_rounds)
        return weights

    def _evidence(self, user: int, item: int) -> list[Evidence]:
        return []

    def _account(self, user: int, item: int) -> ScoreTerms:
        weights, terms = self._factors, {}
        for side, row in enumerate((user, item)):
            if row >= 0 and weights.penalties[side, 0] < NO_BIAS:
                terms[f"{SIDE_NAMES[side]} bias"] = float(weights.biases(side)[row])
        if min(user, item) >= 0:
            products = weights.factors(USERS)[user].astype(float) * weights.factors(ITEMS)[item]
            largest = np.argsort(-np.abs(products), kind="stable")
            terms |= {f"factor {n}": products[n] for n in largest[:_FACTORS_SHOWN]}
            if len(products) > _FACTORS_SHOWN:
                terms["other factors"] = products[largest[_FACTORS_SHOWN:]].sum()
            if weights.offset:
                terms["from the mean to zero"] = weights.offset
        return ScoreTerms(terms, tuple(self._evidence(user, item)))

    def _ranking_vectors(self) -> Callable[[int, Int32s], Float32s]:
        weights = self._factors

        def vectors(side: int, ids: Int32s) -> Float32s:
            known, ones = ids >= 0, np.ones(len(ids), np.float32)
            columns = [
                weights.factors(side)[ids],
                ones if side == USERS else weights.biases(side)[ids],
            ]
            if weights.offset:
                columns.append(ones if side == USERS else ones * np.float32(weights.offset))
            rows: Float32s = np.column_stack(columns) * known[:, None]
            if side == USERS:
                rows[:, weights.n_factors] = 1  # an unknown user still meets the items' biases
            return np.ascontiguousarray(rows)

        return vectors

    def _item_similarity(self) -> Callable[[Int32s], Any]:
        factors = self._factors.factors(ITEMS)
        return recommending.cosines(factors) if factors.any() else super()._item_similarity()

    def _in_units(self, values: Float32s, power: float) -> Float64s:
        return values.astype(np.float64) * float(self.fitted_.scale.deviation**power)

    @property
    def mean_(self) -> float:
        return self.fitted_.scale.mean + self.fitted_.scale.deviation * self._factors.offset

    @property
    def user_biases_(self) -> Float64s:
        return self._in_units(self._factors.biases(USERS), 1)

    @property
    def item_biases_(self) -> Float64s:
        return self._in_units(self._factors.biases(ITEMS), 1)

    @property
    def user_factors_(self) -> Float64s:
        return self._in_units(self._factors.factors(USERS), 0.5)

    @property
    def item_factors_(self) -> Float64s:
        return self._in_units(self._factors.factors(ITEMS), 0.5)

    def factor_frame(self, side: str) -> Any:
        """A pandas frame of each "user" or "item": its id, its bias and its factors."""
        OneOf(*SIDE_NAMES).check("side", side)
        ids, biases, factors = (getattr(self, f"{side}_{x}_") for x in ("ids", "biases", "factors"))
        return as_frame(
            {side: ids, "bias": biases} | {f"factor_{n}": x for n, x in enumerate(factors.T)}
        )
