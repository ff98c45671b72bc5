"""EASE's item-to-item weights B, as a table after a fit and as equations after an update.

With P as the inverse of X'X + lambda * I, the column of a *source* i is e_i - P e_i / P[i, i]. The
sources are the items of the last fit or update. An item that was folded in since then, with the
users x, has the column P X' x, which is its ridge regression on the sources.
"""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Int32s
from fastrev._utils.memory import require_memory
from fastrev._utils.threads import ThreadPool, one_blas_thread
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.models.ranking.ease.inverse import invert

TOO_LARGE = "Use Ranker, which keeps no such table, or train on a k-core."

_ITEMS_PER_TASK = 256
_MOST_STEPS = 200
# Conjugate gradients stop once the residual has shrunk by this factor.
_TOLERANCE = 1e-4


def ones_at(rows: Int32s, columns: Int32s, shape: tuple[int, int]) -> Any:
    """A CSR matrix that is one at these pairs, even at those that are repeated."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """B, solved exactly.

    Attributes
    ----------
    table : ndarray of shape (n_sources, n_items)
        What each source adds to the score of each item.
    precisions : ndarray of shape (n_sources,)
        The diagonal of P, with which the table gives all of P back.
    """

    table: Float32s
    precisions: Float32s

    @classmethod
    def solve(cls, histories: Any, l2: float, team: ThreadPool) -> Self:
        """The weights for the CSR matrix X. They are NaN if the inversion fails."""
        n_items = histories.shape[1]
        by_item = histories.T.tocsr()
        table = np.empty((n_items, n_items), np.float32)

        def count_shared_users(start: int) -> None:
            items = slice(start, min(start + _ITEMS_PER_TASK, n_items))
            (by_item[items] @ histories).toarray(out=table[items])

        team.map(count_shared_users, range(0, n_items, _ITEMS_PER_TASK))
        table[np.diag_indices(n_items)] += l2
        try:
            invert(table, team)
        except np.linalg.LinAlgError:
            table[:] = np.nan
        precisions = table.diagonal().copy()
        table /= -precisions
        np.fill_diagonal(table, 0)
        return cls(table, precisions)

    def scores(self, histories: Any) -> Any:
        """X B, for some rows of X."""
        return histories @ self.table

    def columns(self, items: Int32s) -> Any:
        """Some columns of B."""
        return self.table[:, items]

    def with_items(self, shared_users: Any) -> Self:
        """These weights with a column for each column X' x of a sparse matrix."""
        n_sources = len(self.precisions)
        n_items = self.table.shape[1] + shared_users.shape[1]
        require_memory(8 * n_sources * n_items, "EASE's wider table", TOO_LARGE)
        # P is (I - B) times its own diagonal.
        scaled = shared_users.toarray() * self.precisions[:, None]
        with one_blas_thread():
            columns = scaled - self.table[:, :n_sources] @ scaled
        return dataclasses.replace(self, table=np.hstack([self.table, columns]))

    def is_finite(self) -> bool:
        """Whether the inversion held: P's diagonal is positive, and no weight is NaN."""
        return bool((self.precisions > 0).all() and np.isfinite(self.table.sum()))

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {"table": self.table, "precisions": self.precisions}


@dataclasses.dataclass(frozen=True, eq=False)
class Equations:
    """B, as equations that are solved whenever a part of it is asked for.

    A new table would cost a whole fit. These cost nothing to make, and are exact but for P's
    diagonal.

    Attributes
    ----------
    matrix : CSR matrix of shape (n_users, n_sources)
        X, as it was at the update.
    l2 : float
        lambda.
    precisions : ndarray of shape (n_sources,)
        An estimate of P's diagonal.
    shared_users : CSR matrix of shape (n_sources, n_folded_in)
        X' x for each item that was folded in.
    """

    matrix: Any
    l2: float
    precisions: Float32s
    shared_users: Any

    @classmethod
    def after(
        cls, earlier: "Table | Equations", earlier_matrix: Any, matrix: Any, l2: float
    ) -> Self:
        """The equations for X, which has more rows than the X of the earlier weights."""
        from scipy.sparse import csr_array

        # 1 / P[i, i] is lambda plus what the other items leave unexplained of i's rows. The same
        # share of its further rows is taken as unexplained, and all of a new item's.
        counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
        earlier_counts = np.bincount(earlier_matrix.indices, minlength=len(counts))
        unexplained = np.zeros(len(counts))
        unexplained[: len(earlier.precisions)] = np.maximum(1 / earlier.precisions - l2, 0)
        shares = np.minimum((unexplained + 1) / (earlier_counts + 1), 1)
        unexplained += shares * (counts - earlier_counts)
        precisions = (1 / (l2 + unexplained)).astype(np.float32)
        return cls(matrix, l2, precisions, csr_array((len(precisions), 0), dtype=np.float32))

    def scores(self, histories: Any) -> Any:
        """X B, for some rows of X."""
        rows = histories.toarray()
        solved = self._inverse_times(rows)
        return np.hstack([rows - solved / self.precisions, solved @ self.shared_users])

    def columns(self, items: Int32s) -> Any:
        """Some columns of B."""
        n_sources = len(self.precisions)
        is_source = items < n_sources
        units = np.zeros((len(items), n_sources), np.float32)
        units[is_source, items[is_source]] = 1
        targets = -units / self.precisions
        targets[~is_source] = self.shared_users[:, items[~is_source] - n_sources].T.toarray()
        return (units + self._inverse_times(targets)).T

    def with_items(self, shared_users: Any) -> Self:
        """These weights with a column for each column X' x of a sparse matrix."""
        from scipy.sparse import hstack

        joined = hstack([self.shared_users, shared_users], "csr")
        return dataclasses.replace(self, shared_users=joined)

    def is_finite(self) -> bool:
        """Whether P's diagonal is positive."""
        return bool((self.precisions > 0).all())

    @functools.cached_property
    def _by_item(self) -> Any:
        return self.matrix.T.tocsr()

    def _inverse_times(self, rows: Float32s) -> Any:
        """P times each row, by conjugate gradients. No row's result depends on another row."""
        residuals = np.array(rows, np.float32, order="C")
        solutions = np.zeros_like(residuals)
        directions = residuals.copy()
        squares = np.square(residuals).sum(axis=1, keepdims=True)
        goals = _TOLERANCE**2 * squares
        for _ in range(_MOST_STEPS):
            is_open = squares > goals
            if not is_open.any():
                break
            images = np.ascontiguousarray((self._by_item @ (self.matrix @ directions.T)).T)
            images += np.float32(self.l2) * directions
            curvatures = (directions * images).sum(axis=1, keepdims=True)
            steps = is_open * squares / (curvatures + 1e-30)
            solutions += steps * directions
            residuals -= steps * images
            earlier_squares = squares
            squares = np.square(residuals).sum(axis=1, keepdims=True)
            directions = residuals + is_open * squares / (earlier_squares + 1e-30) * directions
        return solutions

    def stored(self) -> dict[str, Any]:
        """The entries of the model file. X is the first rows of the users' histories."""
        shared = self.shared_users.tocoo()
        entries = {
            "sources": shared.row.astype(np.int32),
            "items": shared.col.astype(np.int32),
            "counts": shared.data,
        }
        return {
            "precisions": self.precisions,
            "n_users_at_update": np.int64(self.matrix.shape[0]),
            **prefixed("shared_users", entries),
        }

    @classmethod
    def restored(
        cls, stored: ArrayReader, histories: Any, precisions: Float32s, n_items: int, l2: float
    ) -> Self:
        """Read back what `stored` gave."""
        from scipy.sparse import csr_array

        n_users = stored.within("n_users_at_update", np.int64, low=1, below=histories.shape[0] + 1)
        shape = len(precisions), n_items - len(precisions)
        shared = stored.under("shared_users")
        counts = shared.within("counts", np.float32, None)
        sources = shared.within("sources", np.int32, len(counts), below=shape[0])
        items = shared.within("items", np.int32, len(counts), below=shape[1])
        shared_users = csr_array((counts, (sources, items)), shape=shape)
        return cls(histories[: int(n_users)], l2, precisions, shared_users)
