"""Blend's trees are grown and evaluated as their definitions say."""

import numpy as np
import pytest

from fastrev._kernels.models.boosting import MOST_EDGES, Booster, write_bins
from fastrev._kernels.models.trees import leaf_sums
from fastrev.models.blend.trees import Trees

SETTINGS = {"most_leaves": 6, "smallest_leaf": 40, "penalty": 5, "rate": 0.5, "seed": 0}


def plain_tree(bins, residuals, features):
    """Each row's leaf value, where every feature has one edge and so nothing is left to chance."""

    def explained(rows):
        return residuals[rows].sum() ** 2 / (rows.sum() + 5)

    def gain(split):
        number, left, right = split
        return explained(left) + explained(right) - explained(leaves[number])

    leaves = [np.ones(len(residuals), bool)]
    for _ in range(5):
        splits = [
            (number, leaf & (bins[feature] == 0), leaf & (bins[feature] > 0))
            for number, leaf in enumerate(leaves)
            for feature in features
        ]
        number, *children = max(
            (split for split in splits if min(split[1].sum(), split[2].sum()) >= 40), key=gain
        )
        if gain((number, *children)) > 0:
            leaves[number : number + 1] = children
    return sum(0.5 * leaf * residuals[leaf].sum() / (leaf.sum() + 5) for leaf in leaves)


@pytest.mark.parametrize("n_read", [5, 24])
def test_each_tree_makes_the_best_splits_of_what_is_left(n_read, instruction_set):
    rng = np.random.default_rng(0)
    bins = rng.choice(np.uint8([0, 0, 1, 63]), (30, 1003))
    residuals = (rng.normal(size=30) @ (bins > 0)).astype(np.float32)
    booster = Booster(bins, np.ones(30, np.int32), residuals, **SETTINGS)
    for _ in range(6):
        read = rng.permutation(30)[:n_read].astype(np.int32)
        features, edges, lefts, values = booster.grow(read)
        rows = bins.T.astype(np.float32, order="C")
        found = leaf_sums(rows, np.int32([0]), features, lefts, edges.astype(float), values)
        np.testing.assert_allclose(found, plain_tree(bins, residuals, read), atol=1e-4)
        residuals = residuals - found


def test_a_bin_counts_the_edges_below_a_value():
    rng = np.random.default_rng(0)
    edges = np.sort(rng.standard_normal((2, MOST_EDGES), np.float32))
    edges[1, 9:] = np.inf
    rows = np.r_[3 * rng.standard_normal((200, 2), np.float32), edges.T[:9]]
    bins = np.empty((2, len(rows)), np.uint8)
    write_bins(rows, edges, bins)
    np.testing.assert_array_equal(bins.T, (edges < rows[:, :, None]).sum(axis=2))


def test_a_threshold_between_two_neighbouring_floats_parts_them(instruction_set):
    rows = np.float32([[1], [1 + 2**-23]])
    nodes = np.int32([0, 0, 0]), np.int32([1, 1, 2]), np.full(3, 1 + 0.9 * 2**-23), np.arange(3.0)
    assert leaf_sums(rows, np.int32([0]), *nodes).tolist() == [1, 2]


def test_trees_learn_steps_and_curves_and_explain_themselves(team):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, 7), np.float32)
    x[:, 1] = x[:, 1] > 1.5  # a rare flag
    x[:, 2] = 3
    targets = 2 * x[:, 1] + np.abs(x[:, 0])
    trees = Trees.learn(x[:5000], targets[:5000], rng, team)
    left_by_a_line = np.abs(x[:, 0]).var()
    assert np.mean((trees.predict(x[5000:]) - targets[5000:]) ** 2) < left_by_a_line / 2
    contributions = np.zeros(8)
    trees.add_contributions(x[0], contributions)
    assert contributions.sum() == pytest.approx(trees.predict(x[:1])[0], abs=1e-5)


def test_bad_input_is_refused():
    bins, n_edges, targets = np.zeros((2, 3), np.uint8), np.int32([1, 1]), np.zeros(3, np.float32)
    for call in (
        lambda: Booster(bins + 64, n_edges, targets, **SETTINGS),
        lambda: Booster(bins, n_edges + 63, targets, **SETTINGS),
        lambda: Booster(bins, n_edges, targets[:2], **SETTINGS),
        lambda: Booster(bins, n_edges, targets, **SETTINGS | {"most_leaves": 65}),
        lambda: Booster(bins, n_edges, targets, **SETTINGS).grow(np.int32([2])),
        lambda: Booster(bins, n_edges, targets, **SETTINGS).grow(np.zeros(25, np.int32)),
        lambda: write_bins(np.zeros((3, 2), np.float32), np.zeros((2, 5), np.float32), bins),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
