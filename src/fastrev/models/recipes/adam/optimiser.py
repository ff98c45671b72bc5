"""Dense Adam over batches in a fixed order, without a pass over every weight at each step.

The order says when each row of weights is next needed. So a batch's rows are taken at once up to
that step, which is one *leg* of their path. The arithmetic is that of `torch.optim.Adam`.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fastrev._kernels.common.codes import grouped
from fastrev._kernels.models.dense_adam import AdamTable
from fastrev._utils.arrays import Float32s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

MU_ROW = 0
"""The row whose bias is mu. Every batch uses it."""

# Legs are cut at the end of a window of this many steps. What is left of a window's legs starts
# together, which gives long runs of whole vectors, and enough work to share among threads.
_STEPS_PER_WINDOW = 32
_WEIGHTS_PER_TASK = 4096


class _Legs(NamedTuple):
    """Legs in the order of their first step, and then from the longest to the shortest.

    Attributes
    ----------
    rows, stops : ndarray of shape (n_legs,)
        Each leg's row of the table, and the step before which it ends.
    offsets : ndarray of shape (n_steps + 1,)
        The legs that start at step t are those from `offsets[t]` up to `offsets[t + 1]`.
    """

    rows: Int32s
    stops: Int32s
    offsets: Int64s

    @classmethod
    def of(cls, rows: Int32s, starts: Int32s, stops: Int32s, n_steps: int) -> Self:
        """Sort legs, and leave out those that have no step."""
        kept = np.flatnonzero(starts < stops)
        by_falling_stop = kept[grouped(n_steps - stops[kept], n_steps)[0]]
        by_start, offsets = grouped(starts[by_falling_stop], n_steps)
        order = by_falling_stop[by_start]
        return cls(rows[order], stops[order], offsets)

    def starting_at(self, step: int) -> tuple[Int32s, Int32s]:
        """The rows and the stops of the legs whose first step this is."""
        legs = slice(self.offsets[step], self.offsets[step + 1])
        return self.rows[legs], self.stops[legs]


def _plan_legs(pairs: Int32s, n_rows: int, batch_size: int, n_steps: int) -> tuple[_Legs, _Legs]:
    """Cut each row's epoch into the legs that start at a batch, and those that start a window."""
    # Each row's stops: the steps at which a batch uses it, and last of all the end of the epoch.
    span = np.int64(n_steps + 1)
    steps_of_pairs = np.arange(len(pairs))[:, None] // batch_size
    keys = np.concatenate(
        [
            (pairs * span + steps_of_pairs).ravel(),
            MU_ROW * span + np.arange(n_steps),
            np.arange(n_rows) * span + n_steps,
        ]
    )
    keys.sort()
    rows = (keys // span).astype(np.int32)
    stops = (keys % span).astype(np.int32)

    last_uses = np.roll(stops, 1)
    is_first_stop = last_uses == n_steps
    window_ends = (last_uses // _STEPS_PER_WINDOW + 1) * _STEPS_PER_WINDOW
    from_batches = _Legs.of(rows, last_uses, np.minimum(stops, window_ends), n_steps)
    from_windows = _Legs.of(rows, np.where(is_first_stop, 0, window_ends), stops, n_steps)
    return from_batches, from_windows


class DenseAdam:
    """Minimises each batch's mean of (mu + b_u + b_i + p_u . q_i - r)^2, with weight decay.

    Parameters
    ----------
    pairs : ndarray of shape (n_ratings, 2)
        The rows of each rating's user and item, in the order in which every epoch takes them.
    ratings : ndarray of shape (n_ratings,)
        The targets.
    n_rows : int
        The number of rows of weights, counting `MU_ROW` and any that no pair uses.
    n_factors, batch_size, learning_rate, l2
        As in the models.

    Attributes
    ----------
    weights : ndarray of shape (n_rows, 1 + n_factors)
        Each row's bias and factors, all zero at first. Write the initial values into it.
    """

    def __init__(
        self,
        pairs: Int32s,
        ratings: Float32s,
        *,
        n_rows: int,
        n_factors: int,
        batch_size: int,
        learning_rate: float,
        l2: float,
    ) -> None:
        self._pairs = pairs
        self._ratings = ratings
        self._n_factors = n_factors
        self._batch_size = batch_size
        self._learning_rate = learning_rate
        self._n_steps = len(range(0, len(pairs), batch_size))
        self._n_earlier_steps = 0
        self._from_batches, self._from_windows = _plan_legs(
            pairs, n_rows, batch_size, self._n_steps
        )
        self._table = AdamTable(n_rows, 1 + n_factors, l2)
        self.weights = self._table.weights

    def run_epoch(self, draw_mask: Callable[[int], Float32s], team: ThreadPool) -> float:
        """Take one step for each batch, and return the mean of the squared errors that they met.

        `draw_mask` gives that many of dropout's multipliers, for one batch: those of the first
        rating's user, then those of its item, and so on.
        """
        self._table.start_epoch(self._learning_rate, self._n_earlier_steps, self._n_steps)
        squared_error = 0.0
        for step in range(self._n_steps):
            if step % _STEPS_PER_WINDOW == 0:
                self._coast(step, team)
            batch = slice(step * self._batch_size, (step + 1) * self._batch_size)
            pairs = self._pairs[batch]
            masks = draw_mask(pairs.size * self._n_factors)
            rows, stops = self._from_batches.starting_at(step)
            squared_error += self._table.learn(
                step, rows, stops, pairs, self._ratings[batch], masks
            )
        self._n_earlier_steps += self._n_steps
        return squared_error / len(self._pairs)

    def _coast(self, step: int, team: ThreadPool) -> None:
        """Run the legs that start a window. No leg reads another's row, so threads share them."""
        rows, stops = self._from_windows.starting_at(step)
        legs_per_task = max(1, _WEIGHTS_PER_TASK // (1 + self._n_factors))

        def coast_from(first: int) -> None:
            legs = slice(first, first + legs_per_task)
            self._table.coast(step, rows[legs], stops[legs])

        team.map(coast_from, range(0, len(rows), legs_per_task))
