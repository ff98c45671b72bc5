"""Weights that predict by biases and a product of factors."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from fastrev._kernels.common.arrays import LANES, aligned_empty, aligned_zeros, padded, row_slices
from fastrev._kernels.models import mf
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDES, USERS, other_side
from fastrev.data.ids import UNKNOWN
from fastrev.models.factorization.fold_in import (
    FoldInPenalties,
    PenaltiesBySide,
    PriorOf,
    restored_penalties,
    solve_rows,
    stored_penalties,
)

# The columns of the vector that follows a row's factors, as in mf.pyx.
BIAS, BIAS_STEP, BIAS_DECAY, FACTOR_PENALTY = range(-LANES, 4 - LANES)

NO_BIAS = 1e15
"""A penalty that holds a bias at zero."""

MODERATE_PENALTIES = FoldInPenalties(bias=5.0, constant=5.0)
"""For folding in, where a fit has chosen none."""


@dataclasses.dataclass(frozen=True, eq=False)
class Factors:
    """The weights of a `FactorModel`. They predict standardised ratings by

        score(u, i) = bias[u] + bias[i] + factors[u] . factors[i] + offset

    Make them with `Factors.zeros`, and write into `biases` and `factors`. Those take a side,
    which is 0 for the users and 1 for the items.

    Attributes
    ----------
    rows : pair of ndarray
        Each side's table as the kernels read it: the padded factors, then the bias.
    n_factors : int
        The number of factors.
    penalties : pair of FoldInPenalties
        Each side's ridge penalties for ids that are folded in.
    offset : float
        Added only where both ids are known. It lets PMF's products span the whole rating.
    """

    is_thread_safe: ClassVar[bool] = True

    rows: tuple[Float32s, Float32s]
    n_factors: int
    penalties: PenaltiesBySide
    offset: float

    @staticmethod
    def zeros(
        sizes: tuple[int, int],
        n_factors: int,
        offset: float = 0.0,
        penalties: PenaltiesBySide = (MODERATE_PENALTIES, MODERATE_PENALTIES),
    ) -> "Factors":
        """Make weights whose biases and factors are all zero.

        Parameters
        ----------
        sizes : pair of int
            The numbers of users and of items.
        n_factors : int
            The number of factors, which may be 0.
        offset : float, default 0.0
            Added to the score where both ids are known.
        penalties : pair of FoldInPenalties, optional
            For folding in. By default each new bias and factor has a ridge penalty of 5.

        Returns
        -------
        Factors
            The weights.
        """
        width = padded(n_factors) + LANES
        rows = aligned_zeros(sizes[USERS], width), aligned_zeros(sizes[ITEMS], width)
        return Factors(rows, n_factors, penalties, offset)

    @classmethod
    def extending(cls, factors: "Factors", **own_fields: Any) -> Self:
        """Make a subclass's weights from its own fields and plain weights, sharing their tables."""
        return cls(factors.rows, factors.n_factors, factors.penalties, factors.offset, **own_fields)

    def factors(self, side: int) -> Float32s:
        """A writable view of one side's factors, of shape (n_ids, n_factors)."""
        return self.rows[side][:, : self.n_factors]

    def biases(self, side: int) -> Float32s:
        """A writable view of one side's biases, of shape (n_ids,)."""
        return self.rows[side][:, BIAS]

    @property
    def has_biases(self) -> bool:
        """Whether the biases are learned, and not held at zero."""
        return self.penalties[USERS].bias < NO_BIAS

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions for pairs of rows. An unknown id, -1, adds nothing."""
        scores = mf.score(*self.rows, users, items)
        if self.offset:
            scores += self.offset * ((users != UNKNOWN) & (items != UNKNOWN))
        return scores

    def offset_terms(self, *, are_both_known: bool) -> dict[str, float]:
        """The offset as it stands in the explanation of one pair."""
        if not are_both_known:
            return {}
        reason = "learns its own mean" if self.has_biases else "does not add the mean"
        return {f"offset (this model {reason})": self.offset}

    def grown(self, sizes: tuple[int, int]) -> Self:
        """A copy with rows of zeros added, up to these numbers of users and items."""
        rows = _grown(self.rows[USERS], sizes[USERS]), _grown(self.rows[ITEMS], sizes[ITEMS])
        return dataclasses.replace(self, rows=rows)

    def copy(self) -> Self:
        """A snapshot that further training leaves alone."""
        return self.grown((len(self.rows[USERS]), len(self.rows[ITEMS])))

    def copy_from(self, other: "Factors") -> None:
        """Overwrite the biases and factors with those of other weights of the same shape."""
        for side in SIDES:
            self.factors(side)[:] = other.factors(side)
            self.biases(side)[:] = other.biases(side)

    def is_finite(self) -> bool:
        """Whether no weight is NaN or infinite."""
        return all(map(mf.is_finite, self.rows))

    def stored(self) -> dict[str, Any]:
        """The entries of the model file. A subclass adds its own."""
        return {
            "user_factors": self.factors(USERS),
            "item_factors": self.factors(ITEMS),
            "user_biases": self.biases(USERS),
            "item_biases": self.biases(ITEMS),
            "penalties": stored_penalties(self.penalties),
            "offset": self.offset,
        }

    @staticmethod
    def restored(stored: ArrayReader, sizes: tuple[int, int], n_factors: int) -> "Factors":
        """Read back the entries that `Factors.stored` gave."""
        # These are checked before any table is made, since a damaged file may claim a huge one.
        user_factors = stored.array("user_factors", np.float32, sizes[USERS], n_factors)
        item_factors = stored.array("item_factors", np.float32, sizes[ITEMS], n_factors)
        weights = Factors.zeros(
            sizes, n_factors, offset=stored.number("offset"), penalties=restored_penalties(stored)
        )
        weights.factors(USERS)[:] = user_factors
        weights.factors(ITEMS)[:] = item_factors
        weights.biases(USERS)[:] = stored.array("user_biases", np.float32, sizes[USERS])
        weights.biases(ITEMS)[:] = stored.array("item_biases", np.float32, sizes[ITEMS])
        return weights

    def fold_in(self, data: FoldInData, prior_of: PriorOf | None, n_rounds: int) -> None:
        """Solve in place for the new ids' rows, which `grown` has added."""
        for new in data.alternate(n_rounds):
            other = other_side(new.side)
            targets = new.ratings - self.biases(other)[new.other_ids] - np.float64(self.offset)
            factors, biases = solve_rows(
                new.row_ids,
                features=self.factors(other)[new.other_ids],
                targets=targets,
                penalties=self.penalties[new.side],
                prior=prior_of(new) if prior_of else None,
            )
            self.factors(new.side)[new.first :] = factors
            self.biases(new.side)[new.first :] = biases


def _grown(table: Float32s, n_rows: int) -> Float32s:
    grown = aligned_empty(n_rows, table.shape[1])
    grown[len(table) :] = 0
    old_part = grown[: len(table)]
    for rows in row_slices(table):
        old_part[rows] = table[rows]
    return grown
