"""Blend's loops: each id's ridge regression, and sums over its neighbours.

They serve users and items alike. The ids of the opposite side are called the others.
"""

from typing import NamedTuple

from fastrev._utils.arrays import Bools, Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

def ridge_by_id(
    starts: Int64s,
    other_ids: Int32s,
    targets: Float32s,
    regressors: Float32s,
    weights: Float32s,
    penalties: Float32s,
    team: ThreadPool,
    out: Float32s | None = None,
    row_regressors: Float32s | None = None,
    most_steps: int = 12,
    is_wanted: Bools | None = None,
) -> Float32s:
    """For each id, find the coefficients c that minimise, over its rows and their others j,

        sum weights[j] * (target - x . c)^2 + penalty * |c|^2

    where x is the row's own regressors, if it has any, followed by `regressors[j]`. It takes a few
    steps of conjugate gradients. The cost is linear in the number of rows. An id with few rows
    would be solved exactly but for rounding, which the last step magnifies where the rows share a
    direction. A second call, starting from the result, removes that error. Only `out` is written.

    Parameters
    ----------
    starts : ndarray of shape (n_ids + 1,)
        Id n has the rows from `starts[n]` up to `starts[n + 1]`.
    other_ids, targets : ndarray of shape (n_rows,)
        Each row's other, and the value to predict.
    regressors : ndarray of shape (n_others, other_width)
        Each width is a multiple of `LANES`, and the two add up to a positive `width`.
    weights : ndarray of shape (n_others,)
        How much a row with each other counts.
    penalties : ndarray of shape (n_ids,)
        Each id's penalty.
    team : ThreadPool
        The threads.
    out : ndarray of shape (n_ids, width) or None
        Where the steps start, and where the result is written. None starts from zero.
    row_regressors : ndarray of shape (n_rows, row_width) or None
        The regressors that differ among the rows of one other.
    most_steps : int
        The most steps for one id.
    is_wanted : ndarray of shape (n_ids,) or None
        If it is given, the ids that it does not mark are left as they are.

    Returns
    -------
    ndarray of shape (n_ids, width)
        Each id's coefficients.
    """

def fitted_values(
    ids: Int32s,
    other_ids: Int32s,
    coefficients: Float32s,
    regressors: Float32s,
    row_regressors: Float32s,
    team: ThreadPool,
) -> Float32s:
    """For each row, x . c, where c is the coefficients of the row's id.

    `ids` has the shape (n_rows,), and `coefficients` the shape (n_ids, width). x and the other
    arguments are those of `ridge_by_id`.
    """

class NeighbourSums(NamedTuple):
    """For each pair, sums over the others in the id's history, except the target itself.

    s and t are an other's two similarities to the target, as `NeighbourFeatures` defines them.
    The residual is the id's on that other, and the bias is the other's. Each field has the shape
    (n_pairs,), and is the sum of the product that it names.
    """

    s: Float64s
    s_residual: Float64s
    s_bias: Float64s
    s_squared: Float64s
    s_squared_residual: Float64s
    t: Float64s
    t_residual: Float64s
    t_bias: Float64s

class NeighbourFeatures:
    """How an id rated the others that are like a target, by shared raters and by text.

    Where the ids are users, the others and the targets are items. Between an other j and a target
    k the similarities are

        s = (weight of the raters of both j and k, except the id itself)
            / sqrt(weight of j's raters * weight of k's raters)
        t = max(vectors[j] . vectors[k], 0)^3

    Where the ids are items, a user's "raters" are the items that the user rated. No argument is
    written.

    Parameters
    ----------
    starts : ndarray of shape (n_ids + 1,)
        Id n's history is the entries from `starts[n]` up to `starts[n + 1]`.
    other_ids, residuals : ndarray of shape (n_entries,)
        Each entry's other, and its residual.
    rater_starts : ndarray of shape (n_others + 1,)
        Where each other's raters start in `raters`.
    raters : ndarray of shape (n_rater_entries,)
        The ids that rated each other.
    rater_weights : ndarray of shape (n_ids,)
        How much each id counts as a rater.
    biases : ndarray of shape (n_others,)
        The others' biases.
    vectors : ndarray of shape (n_others, width)
        The others' text vectors. The width is a multiple of `LANES`, and may be 0.
    """

    def __init__(
        self,
        starts: Int64s,
        other_ids: Int32s,
        residuals: Float32s,
        rater_starts: Int64s,
        raters: Int32s,
        rater_weights: Float32s,
        biases: Float32s,
        vectors: Float32s,
    ) -> None: ...
    def sums(self, ids: Int32s, targets: Int32s, team: ThreadPool) -> NeighbourSums:
        """The sums for some pairs. `ids` and `targets` have the shape (n_pairs,).

        A pair in which either is unknown (-1) has no neighbours, so its sums are zero.
        """
