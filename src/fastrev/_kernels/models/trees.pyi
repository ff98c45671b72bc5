"""Evaluates regression trees that are held in plain arrays."""

from fastrev._utils.arrays import Float32s, Float64s, Int32s

def leaf_sums(
    rows: Float32s,
    roots: Int32s,
    features: Int32s,
    lefts: Int32s,
    thresholds: Float64s,
    values: Float64s,
) -> Float64s:
    """Each row's sum of the values of the leaves that it reaches. No argument is written.

    From node n a row goes to `lefts[n]`, or to the node after that one if its value of
    `features[n]` is above `thresholds[n]`.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_features)
        The rows' features.
    roots : ndarray of shape (n_trees,)
        Each tree's first node.
    features : ndarray of shape (n_nodes,)
        The column that each node tests. A leaf's must be in range too.
    lefts : ndarray of shape (n_nodes,)
        Each node's left child, which must come after it. A leaf is its own left child.
    thresholds : ndarray of shape (n_nodes,)
        Each node's threshold. A leaf's is ignored.
    values : ndarray of shape (n_nodes,)
        Each leaf's value. An inner node's is ignored.

    Returns
    -------
    ndarray of shape (n_rows,)
        The sums, which have the precision of float32.
    """
