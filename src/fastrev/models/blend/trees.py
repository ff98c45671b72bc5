"""Boosted regression trees, in which a node tries one random threshold of each feature."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.models.boosting import MOST_EDGES, Booster, write_bins
from fastrev._kernels.models.trees import leaf_sums
from fastrev._utils.arrays import Bytes, Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import kernel_seed

_N_BOOSTERS = 2
_TREES_PER_BOOSTER = 100
_LEARNING_RATE = 0.06
_MOST_LEAVES = 16
_SMALLEST_LEAF = 100
_LEAF_PENALTY = 50
_SHARE_OF_FEATURES = 0.3  # that each tree reads
_MOST_ROWS_FOR_EDGES = 32_768
_TREES_PER_TASK = 10


class _Bins(NamedTuple):
    """The features, each cut into bins that hold about equally many rows.

    Attributes
    ----------
    edges : ndarray of shape (n_features, MOST_EDGES)
        The thresholds that a tree may use, followed by infinities.
    bins : ndarray of shape (n_features, n_rows)
        How many of the feature's edges are below each row's value.
    """

    edges: Float32s
    bins: Bytes

    @classmethod
    def of(cls, x: Float32s, team: ThreadPool) -> Self:
        sample = x[:: 1 + len(x) // _MOST_ROWS_FOR_EDGES]
        edges = np.array(team.map(_edges_of, sample.T.copy()))
        bins = np.empty(x.shape[::-1], np.uint8)
        team.map(lambda rows: write_bins(x[rows], edges, bins[:, rows]), row_slices(x))
        return cls(edges, bins)


def _edges_of(values: Float32s) -> Float32s:
    """Each edge lies halfway between two values, so that rounding moves no row across it."""
    distinct, counts = np.unique(values, return_counts=True)
    # A common value fills one bin only, and leaves the others to the rest.
    totals = np.cumsum(np.minimum(counts, 1 + len(values) // MOST_EDGES))
    quantiles = totals[-1] * np.arange(1, MOST_EDGES + 1) / (MOST_EDGES + 1)
    above = np.unique(np.searchsorted(totals, quantiles, side="right"))
    above = above[above > 0]
    edges = np.full(MOST_EDGES, np.inf, np.float32)
    edges[: len(above)] = (distinct[above - 1] + distinct[above]) / 2
    return edges


@dataclasses.dataclass(frozen=True, eq=False)
class Trees:
    """Trees whose leaves' values add up to a prediction. All their nodes are numbered together.

    Attributes
    ----------
    roots : ndarray of shape (n_trees,)
        Each tree's first node.
    features, thresholds : ndarray of shape (n_nodes,)
        A row goes to a node's right child if this feature is above this threshold.
    lefts : ndarray of shape (n_nodes,)
        Each node's left child, which the right child follows. A leaf is its own left child.
    values : ndarray of shape (n_nodes,)
        What each node would predict as a leaf. Only explanations use an inner node's.
    """

    roots: Int32s
    features: Int32s
    thresholds: Float64s
    lefts: Int32s
    values: Float64s

    @classmethod
    def learn(
        cls, x: Float32s, targets: Float32s, rng: np.random.Generator, team: ThreadPool
    ) -> Self:
        """The mean of a few boosters that differ in their seeds, or no trees if none can split."""
        edges, bins = _Bins.of(x, team)
        n_edges = np.isfinite(edges).sum(axis=1, dtype=np.int32)
        if len(x) < 2 * _SMALLEST_LEAF or not n_edges.any():
            no_numbers = np.zeros(0, np.int32)
            return cls(no_numbers, no_numbers, np.zeros(0), no_numbers, np.zeros(0))
        trees = _grown_trees(bins, n_edges, targets, rng, team)
        features, edge_numbers, lefts, values = map(np.concatenate, zip(*trees, strict=True))
        sizes = [len(tree[0]) for tree in trees]
        roots = (np.cumsum(sizes) - sizes).astype(np.int32)
        lefts += np.repeat(roots, sizes)
        is_inner = lefts != np.arange(len(lefts))
        thresholds = np.where(is_inner, edges[features, edge_numbers], 0).astype(np.float64)
        return cls(roots, features, thresholds, lefts, values / _N_BOOSTERS)

    def predict(self, x: Float32s) -> Float64s:
        """Each row's sum of the values of the leaves that it reaches."""
        return leaf_sums(x, self.roots, self.features, self.lefts, self.thresholds, self.values)

    def add_contributions(self, row: Float32s, contributions: Float64s) -> None:
        """Split one row's prediction among its features, and add the parts to `contributions`.

        A feature gets the change of value at each node that splits on it. The roots' values belong
        to no feature, and go to an extra entry at the end.
        """
        for node in self.roots.tolist():
            contributions[-1] += self.values[node]
            while self.lefts[node] != node:
                feature = self.features[node]
                child = self.lefts[node]
                if row[feature] > self.thresholds[node]:
                    child += 1
                contributions[feature] += self.values[child] - self.values[node]
                node = child

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "roots": self.roots,
            "features": self.features,
            "thresholds": self.thresholds,
            "lefts": self.lefts,
            "values": self.values,
        }

    @classmethod
    def restored(cls, stored: ArrayReader, n_features: int) -> Self:
        """Read back what `stored` gave, and check that every descent ends in a leaf."""
        lefts = stored.array("lefts", np.int32, None)
        n_nodes = len(lefts)
        nodes = np.arange(n_nodes)
        is_leaf = lefts == nodes
        has_two_later_children = (nodes < lefts) & (lefts < n_nodes - 1)
        stored.require((is_leaf | has_two_later_children).all(), "lefts")
        return cls(
            roots=stored.within("roots", np.int32, None, below=n_nodes),
            features=stored.within("features", np.int32, n_nodes, below=n_features),
            thresholds=stored.array("thresholds", np.float64, n_nodes),
            lefts=lefts,
            values=stored.array("values", np.float64, n_nodes),
        )


def _grown_trees(
    bins: Bytes, n_edges: Int32s, targets: Float32s, rng: np.random.Generator, team: ThreadPool
) -> list[tuple[Int32s, Int32s, Int32s, Float64s]]:
    """The trees of all the boosters, as `Booster.grow` gives them."""
    usable = np.flatnonzero(n_edges).astype(np.int32)
    n_read = max(1, round(_SHARE_OF_FEATURES * len(usable)))
    boosters = [
        Booster(
            bins,
            n_edges,
            targets,
            most_leaves=_MOST_LEAVES,
            smallest_leaf=_SMALLEST_LEAF,
            penalty=_LEAF_PENALTY,
            rate=_LEARNING_RATE,
            seed=kernel_seed(rng),
        )
        for _ in range(_N_BOOSTERS)
    ]

    def grow_some(task: tuple[Booster, Int32s]) -> list[Any]:
        booster, shuffles = task
        return [booster.grow(features[:n_read]) for features in shuffles]

    trees = []
    for _ in range(_TREES_PER_BOOSTER // _TREES_PER_TASK):
        shuffles = rng.permuted(np.tile(usable, (_N_BOOSTERS, _TREES_PER_TASK, 1)), axis=-1)
        for grown in team.map(grow_some, zip(boosters, shuffles, strict=True)):
            trees += grown
    return trees
