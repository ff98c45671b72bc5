"""Makes, adds to and stores `Vectors`, the compact tables of Ranker's dense signals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastrev._kernels.models.tables import VECTOR_WIDTH, Links, Vectors
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader

_ROWS_PER_TASK = 4096
_LARGEST_CODE = 127


def zero_vectors(n_rows: int = 0) -> Vectors:
    """A table of zeros."""
    return Vectors(np.zeros((n_rows, VECTOR_WIDTH), np.int8), np.zeros(n_rows, np.float32))


def computed(n_rows: int, compute: Callable[[slice], Float32s], team: ThreadPool) -> Vectors:
    """A table whose rows `compute` gives block by block, so that they are never all floats."""
    table = zero_vectors(n_rows)

    def fill(first: int) -> None:
        block = slice(first, min(first + _ROWS_PER_TASK, n_rows))
        rows = compute(block)
        scales = np.abs(rows).max(axis=1) / _LARGEST_CODE
        table.codes[block] = np.rint(rows / (scales[:, None] + 1e-30))
        table.scales[block] = scales

    team.map(fill, range(0, n_rows, _ROWS_PER_TASK))
    return table


def pooled(members: Links, table: Vectors, team: ThreadPool, *, onto: Vectors) -> Vectors:
    """For each source, the weighted sum of its targets' rows, plus any row of its in `onto`."""

    def sums(block: slice) -> Float32s:
        rows = table.pooled(members, block.start, block.stop)
        earlier = onto.codes[block] * onto.scales[block, None]
        rows[: len(earlier)] += earlier
        return rows

    return computed(members.n_sources, sums, team)


def _lengths_of_codes(table: Vectors) -> Float32s:
    lengths: Float32s = np.sqrt(np.einsum("nk,nk->n", table.codes, table.codes, dtype=np.float32))
    return lengths


def lengths(table: Vectors) -> Float32s:
    """The length of each row."""
    return _lengths_of_codes(table) * table.scales


def unit_scaled(table: Vectors) -> Vectors:
    """The same directions, each with the length 1 or 0."""
    return Vectors(table.codes, np.reciprocal(np.maximum(_lengths_of_codes(table), 1)))


def extended(old: Vectors, newer: Vectors) -> Vectors:
    """The rows of `old`, and then the further rows that `newer` has."""
    codes = np.concatenate([old.codes, newer.codes[len(old) :]])
    return Vectors(codes, np.r_[old.scales, newer.scales[len(old) :]])


def stored_vectors(table: Vectors) -> dict[str, Any]:
    """The entries of the model file."""
    return {"codes": table.codes, "scales": table.scales}


def restored_vectors(stored: ArrayReader, n_rows: int) -> Vectors:
    """Read back what `stored_vectors` gave."""
    codes = stored.array("codes", np.int8, n_rows, VECTOR_WIDTH)
    return Vectors(codes, stored.within("scales", np.float32, n_rows))
