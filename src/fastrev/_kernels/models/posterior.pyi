"""Moves some ids' factors and biases to fit their new ratings, without forgetting the others."""

from fastrev._utils.arrays import Float32s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

def step(
    rows: Float32s,
    other_rows: Float32s,
    *,
    ids: Int32s,
    anchors: Float32s,
    terms: Float32s,
    pulls: Float32s | None,
    usual_other: Float32s,
    starts: Int64s,
    other_ids: Int32s,
    targets: Float32s,
    team: ThreadPool,
) -> None:
    """Set each id's factors to w + d and its bias to b + c, for the d and c that minimise

        sum over its ratings of (target - (w + d) . q - (b + c) - the other's bias)^2
            + precision * |d|^2 + n_earlier * (usual_other . d)^2 + bias_precision * c^2
            + 2 * shrinkage * w . d - 2 * pull . (d, c)

    where q is the other id's factors. It takes up to ten steps of conjugate gradients, and stops
    once the gradient is a thirtieth of what it was.

    Parameters
    ----------
    rows, other_rows : ndarray of shape (n_own, width + LANES) and (n_others, width + LANES)
        The two sides' tables, as `mf` reads them. `rows` is written.
    ids : ndarray of shape (n_ids,)
        The distinct rows to solve for.
    anchors : ndarray of shape (n_ids, width + LANES)
        Their w and b.
    terms : ndarray of shape (n_ids, 4)
        Their precision, bias_precision, n_earlier and shrinkage. The precisions are above zero,
        and a bias_precision of infinity keeps the bias as it is.
    pulls : ndarray of shape (n_ids, width + LANES) or None
        Laid out as the rows are. None is zeros.
    usual_other : ndarray of shape (width,)
    starts : ndarray of shape (n_ids + 1,)
        Id n has the ratings from `starts[n]` up to `starts[n + 1]`.
    other_ids, targets : ndarray of shape (n_ratings,)
    team : ThreadPool
    """
