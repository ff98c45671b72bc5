"""A column that holds one vector for each review, such as a language model's embedding of it."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Bools, Float32s, Int64s
from fastrev.errors import DataError

NO_VECTOR = -1
"""In `VectorColumn.rows`, marks a review whose vector is all zeros, as after it was blanked."""

_NUMBERS_PER_BLOCK = 1 << 19


@dataclasses.dataclass(frozen=True, eq=False)
class VectorColumn:
    """One vector for each row of a table. A vector of zeros stands for a review without text.

    Attributes
    ----------
    table : ndarray of float32, shape (n_vectors, width)
        The vectors, which are shared with every other subset of the same source. So it may hold
        those of held-out rows, and a model must read it only through `rows`.
    rows : ndarray of int64, shape (n_rows,)
        The position of each row's vector in `table`, or `NO_VECTOR`.
    """

    table: Float32s
    rows: Int64s

    def __post_init__(self) -> None:
        self.table.flags.writeable = False

    @classmethod
    def of(cls, values: Any) -> Self:
        """Check and copy a caller's vectors."""
        with np.errstate(over="ignore"):  # what is not finite is refused below
            table = number_table(values).astype(np.float32, order="C")
        is_finite = np.isfinite(table).all(axis=1)
        if not is_finite.all():
            raise DataError(
                f"{np.count_nonzero(~is_finite):,} of {len(table):,} vectors hold a value that is "
                f"missing or not finite (first: at position {np.argmin(is_finite):,}). Give a "
                "review without text a vector of zeros."
            )
        return cls(table, np.arange(len(table)))

    @property
    def width(self) -> int:
        """The number of numbers in each vector."""
        return int(self.table.shape[1])

    def take(self, rows: Any) -> Self:
        """The rows chosen by a mask, a slice or positions."""
        return type(self)(self.table, self.rows[rows])

    def blanked(self, rows: Any) -> Self:
        """A copy in which the chosen rows have vectors of zeros."""
        positions = self.rows.copy()
        positions[rows] = NO_VECTOR
        return type(self)(self.table, positions)

    def values(self) -> Float32s:
        """Each row's vector, as a new array of shape (n_rows, width)."""
        values: Float32s = self.table[self.rows]
        values[self.rows == NO_VECTOR] = 0
        return values

    def blocks(self) -> Iterator[Float32s]:
        """What `values` gives, some rows at a time, so that no whole copy is made."""
        n_rows = max(1, _NUMBERS_PER_BLOCK // self.width)
        for start in range(0, len(self.rows), n_rows):
            yield self.take(slice(start, start + n_rows)).values()

    def mapped(self, function: Callable[[Float32s], Any], width: int) -> Float32s:
        """What a function makes of each of the `blocks`, as one array of shape (n_rows, width)."""
        result = np.empty((len(self.rows), width), np.float32)
        start = 0
        for block in self.blocks():
            result[start : start + len(block)] = function(block)
            start += len(block)
        return result

    def is_present(self) -> Bools:
        """Marks the rows whose vector is not all zeros."""
        return self.mapped(lambda block: block.any(axis=1, keepdims=True), width=1)[:, 0] > 0


def number_table(values: Any) -> NDArray[Any]:
    """A caller's vectors as a two-dimensional array of numbers, which may be the caller's own."""
    advice = "They must be a dense array of numbers with a row for each review."
    try:
        table = np.asarray(values)
        if table.dtype == object:  # such as a frame's column of lists
            table = np.array(table.tolist())
    except (TypeError, ValueError, RuntimeError) as error:
        raise DataError(f"The vectors do not make an array ({error}). {advice}") from None
    if table.dtype.kind not in "biuf" or table.ndim != 2 or table.size == 0:
        raise DataError(
            f"The vectors are an array of {table.dtype} with the shape {table.shape}. {advice}"
        )
    return table
