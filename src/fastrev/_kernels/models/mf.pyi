"""Biased matrix factorisation: one epoch of gradient descent over a grid, and scoring.

The row of a user or an item has `width + LANES` floats. Its factors, padded with zeros to
`width`, are followed by its `bias`, `bias_step`, `bias_decay` and `factor_penalty`, and by four
unused floats. A model of biases alone has a width of 0.
"""

from fastrev._kernels.common.grid import Grid
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

def sgd_epoch(
    grid: Grid,
    users: Float32s,
    items: Float32s,
    shifts: Int64s,
    rate: float,
    penalty_scale: float,
    team: ThreadPool,
    damped: bool = False,
) -> float:
    """Take one gradient step for every rating, and return the sum of the squared errors.

    For a rating r, by a user with bias b_u and factors p, of an item with b_i and q:

        e   = r - b_u - b_i - p . q
        b_u = b_u + rate * (bias_step * e - bias_decay * b_u)
        p   = (p + rate * e * q) / (1 + rate * penalty_scale * factor_penalty)

    The item takes the same step, from the old p. Results are identical at any thread count.

    Parameters
    ----------
    grid : Grid
    users : ndarray of shape (n_users, width + LANES)
        Written: the factors and the bias of each row.
    items : ndarray of shape (n_items, width + LANES)
        Written likewise.
    shifts : ndarray of shape (n_groups,)
        A permutation, which orders the blocks. For every user group g, round t takes the block
        of item group `(g + shifts[t]) % n_groups`.
    rate : float
        The learning rate.
    penalty_scale : float
        Multiplies every row's `factor_penalty`.
    team : ThreadPool
    damped : bool, default False
        If true, the step on the factors is divided by `max(1, rate * (|p|^2 + |q|^2))`, so that
        it removes no more than the whole of its error.
    """

def is_finite(rows: Float32s) -> bool:
    """Whether no entry of a table is NaN or infinite, in one pass and with no temporary."""

def score(user_rows: Float32s, item_rows: Float32s, users: Int32s, items: Int32s) -> Float64s:
    """`b_u + b_i + p_u . q_i` for each pair, as an array of shape (n_pairs,).

    Parameters
    ----------
    user_rows : ndarray of shape (n_users, width + LANES)
    item_rows : ndarray of shape (n_items, width + LANES)
    users, items : ndarray of shape (n_pairs,)
        The index -1 stands for a row of zeros.
    """
