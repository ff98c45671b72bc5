"""Grows boosted regression trees whose thresholds are drawn at random."""

from fastrev._utils.arrays import Bytes, Float32s, Float64s, Int32s

MOST_EDGES: int
"""The most thresholds of one feature."""

def write_bins(rows: Float32s, edges: Float32s, out: Bytes) -> None:
    """out[feature, row] is how many of the feature's edges are below the row's value.

    `rows` has the shape (n_rows, n_features), and `edges`, whose rows rise, the shape
    (n_features, MOST_EDGES).
    """

class Booster:
    """Grows one tree after another, each on what the earlier ones leave of the targets.

    A node's value is rate * sum / (count + penalty), over its rows' residuals. Each leaf draws one
    edge of each feature, and the leaf whose best one lowers the penalised squared error most is
    split next. Only one thread at a time may use a booster.

    Parameters
    ----------
    bins : ndarray of shape (n_features, n_rows)
        As `write_bins` gives them.
    n_edges : ndarray of shape (n_features,)
        How many edges of each feature are drawn from.
    targets : ndarray of shape (n_rows,)
    most_leaves : int
        From 2 to 64.
    smallest_leaf : int
        The fewest rows in a leaf.
    penalty, rate : float
    seed : int
    """

    def __init__(
        self,
        bins: Bytes,
        n_edges: Int32s,
        targets: Float32s,
        *,
        most_leaves: int,
        smallest_leaf: int,
        penalty: float,
        rate: float,
        seed: int,
    ) -> None: ...
    def grow(self, features: Int32s) -> tuple[Int32s, Int32s, Int32s, Float64s]:
        """Grow a tree on at most 24 features. Return its nodes' features, edges, lefts and values.

        Node 0 is the root. A row goes to a node's left child, or to the node after that one if its
        bin of the node's feature is above the edge. A leaf is its own left child.
        """
