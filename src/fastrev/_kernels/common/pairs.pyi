"""Single passes over every pair that a model has seen, for folding in and updating."""

from fastrev._utils.arrays import Float64s, Int32s, Int64s

def find_pairs(among: tuple[Int32s, Int32s], sought: tuple[Int32s, Int32s]) -> Int64s:
    """The last position of each sought pair among some others, or -1 if it has none.

    Parameters
    ----------
    among : pair of ndarray of shape (n_rows,)
        The users and the items.
    sought : pair of ndarray of shape (n_sought,)
        The same. A pair may be there more than once.

    Returns
    -------
    ndarray of shape (n_sought,)
    """

def count_ids(ids: Int32s, n_ids: int) -> Int64s:
    """The same as `np.bincount(ids, minlength=n_ids)`, without its 64-bit copy of the ids."""

def residual_sums(
    ids: Int32s, other_ids: Int32s, targets: Float64s, other_biases: Float64s, n_ids: int
) -> Float64s:
    """For each id, the sum over its rows of `target - other_biases[other_id]`.

    Parameters
    ----------
    ids, other_ids, targets : ndarray of shape (n_rows,)
    other_biases : ndarray of shape (n_other_ids,)
    n_ids : int

    Returns
    -------
    ndarray of shape (n_ids,)
    """
