"""JMARS's continuous parameters, as named views into one flat vector."""

import dataclasses
from typing import Self

from fastrev._kernels.common.arrays import aligned_zeros, padded
from fastrev._utils.arrays import Float32s
from fastrev.core.training import ITEMS, SIDES, USERS


@dataclasses.dataclass(frozen=True, eq=False)
class Parameters:
    """Named views into the one flat vector that L-BFGS works on, or into its gradient.

    The vector holds the users' rows, the items' rows and the scale offsets, each padded as
    `aspects.h` lays them out. Every view is writable.

    Attributes
    ----------
    vector : ndarray
        The flat vector.
    sizes : pair of int
        The numbers of users' rows and of items' rows.
    n_factors, n_aspects : int
        K and A.
    """

    vector: Float32s
    sizes: tuple[int, int]
    n_factors: int
    n_aspects: int

    @classmethod
    def zeros(cls, sizes: tuple[int, int], n_factors: int, n_aspects: int) -> Self:
        """Parameters that are all zero."""
        length = sum(sizes) * _row_width(n_factors, n_aspects) + n_aspects * padded(n_factors)
        return cls(aligned_zeros(length), sizes, n_factors, n_aspects)

    def view(self, vector: Float32s) -> Self:
        """The same views into another vector of this length."""
        return dataclasses.replace(self, vector=vector)

    def rows(self, side: int) -> Float32s:
        """One side's whole rows: the padded factors, the logits, the bias and more padding."""
        width = _row_width(self.n_factors, self.n_aspects)
        first = 0 if side == USERS else self.sizes[USERS]
        stop = first + self.sizes[side]
        return self.vector[first * width : stop * width].reshape(-1, width)

    def factors(self, side: int) -> Float32s:
        """gamma, of shape (n_ids, K)."""
        return self.rows(side)[:, : self.n_factors]

    def logits(self, side: int) -> Float32s:
        """The aspect logits t, of shape (n_ids, A)."""
        start = padded(self.n_factors)
        return self.rows(side)[:, start : start + self.n_aspects]

    def biases(self, side: int) -> Float32s:
        """beta, of shape (n_ids,)."""
        return self.rows(side)[:, padded(self.n_factors) + self.n_aspects]

    @property
    def scale_offsets(self) -> Float32s:
        """The aspect scales less one, of shape (A, K). At zero, every M_a is the identity."""
        return self._padded_offsets[:, : self.n_factors]

    @property
    def kernel_arrays(self) -> tuple[Float32s, Float32s, Float32s]:
        """Both sides' rows and the padded scale offsets, as the kernels take them."""
        return self.rows(USERS), self.rows(ITEMS), self._padded_offsets

    def copy_from(self, other: "Parameters", sizes: tuple[int, int]) -> None:
        """Take the other's scale offsets, and the first `sizes` rows of its users and items."""
        for side in SIDES:
            self.rows(side)[: sizes[side]] = other.rows(side)[: sizes[side]]
        self.scale_offsets[:] = other.scale_offsets

    @property
    def _padded_offsets(self) -> Float32s:
        width = padded(self.n_factors)
        return self.vector[-self.n_aspects * width :].reshape(-1, width)


def _row_width(n_factors: int, n_aspects: int) -> int:
    return padded(n_factors) + padded(n_aspects + 1)
