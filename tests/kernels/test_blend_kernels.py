import lightgbm
import numpy as np
import pytest

from fastrev._kernels.models.blend import Likeness, ridge_by_owner
from fastrev._kernels.models.trees import leaf_sums
from fastrev.models.blend import head

RNG = np.random.default_rng(0)
RATED = RNG.random((7, 9)) < 0.6
RESIDUALS = RNG.normal(size=RATED.shape).astype(np.float32)


def lists(rated, residuals):
    return (
        np.r_[0, np.cumsum(rated.sum(axis=1))],
        np.nonzero(rated)[1].astype(np.int32),
        residuals[rated],
    )


def floats(*shape):
    return np.random.default_rng(shape).uniform(-0.3, 1, shape).astype(np.float32)


def test_each_owners_ridge_equals_the_normal_equations(team):
    features, trust, penalties = floats(9, 16), 1 + floats(9), 1 + floats(7)
    solved = ridge_by_owner(*lists(RATED, RESIDUALS), features, trust, penalties, team)
    for owner, rows in enumerate(RATED):
        weighted = features[rows].T * trust[rows]
        gram = weighted @ features[rows] + penalties[owner] * np.eye(16)
        np.testing.assert_allclose(
            solved[owner], np.linalg.solve(gram, weighted @ RESIDUALS[owner, rows]), atol=5e-3
        )


def test_likeness_sums_equal_their_definition(team):
    weights, biases, vectors = 1 + floats(7), floats(9), floats(9, 8)
    likeness = Likeness(
        lists(RATED, RESIDUALS), lists(RATED.T, RESIDUALS.T), weights, biases, vectors
    )
    owners, targets = np.indices(RATED.shape, np.int32).reshape(2, -1)
    norms = np.sqrt(weights @ RATED)
    for owner, target, got in zip(
        owners, targets, likeness.sums(owners, targets, team), strict=True
    ):
        mine, r = RATED[owner] & (np.arange(9) != target), RESIDUALS[owner]
        s = (
            mine
            * ((weights * RATED[:, target] * (np.arange(7) != owner)) @ RATED)
            / norms
            / norms[target]
        )
        t = mine * np.maximum(vectors @ vectors[target], 0) ** 3
        np.testing.assert_allclose(
            got,
            [s.sum(), s @ r, s @ biases, s @ s, s**2 @ r, t.sum(), t @ r, t @ biases],
            rtol=1e-3,
            atol=1e-4,
        )


def test_flattened_trees_predict_as_lightgbm_does():
    rows = floats(1003, 5)
    booster = lightgbm.train(head._BOOSTING, lightgbm.Dataset(rows, rows[:, 0] * rows[:, 3]), 20)
    trees = head._flattened([tree["tree_structure"] for tree in booster.dump_model()["tree_info"]])
    np.testing.assert_allclose(
        head._N_BOOSTERS * leaf_sums(rows, *trees), booster.predict(rows, num_threads=1), atol=1e-9
    )


def test_bad_input_is_refused(team):
    own, zero = lists(RATED, RESIDUALS), np.int32([0, 0])
    for call in (
        lambda: ridge_by_owner(*own, floats(3, 8), floats(3), floats(7), team),
        lambda: Likeness(own, own, floats(7), floats(9), floats(9, 8)),
        lambda: leaf_sums(floats(1, 1), zero, zero, np.int32([1, 0]), np.zeros(2), np.zeros(2)),
        lambda: leaf_sums(floats(1, 1), zero, zero, np.int32([1, 1]), np.zeros(2), np.zeros(2)),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
