"""Blend's kernels agree with their definitions, and refuse input that would make them unsafe."""

import numpy as np
import pytest

from fastrev._kernels.models.blend import (
    NeighbourFeatures,
    fitted_values,
    ridge_by_id,
)
from fastrev._kernels.models.trees import leaf_sums
from fastrev.data.ids import UNKNOWN
from fastrev.models.blend.profiles import Histories

N_USERS = 7
N_ITEMS = 9
RNG = np.random.default_rng(0)
RATED = RNG.random((N_USERS, N_ITEMS)) < 0.6
RESIDUALS = RNG.normal(size=RATED.shape).astype(np.float32)


def histories(rated, residuals):
    return Histories(
        starts=np.r_[0, np.cumsum(rated.sum(axis=1))],
        other_ids=np.nonzero(rated)[1].astype(np.int32),
        residuals=residuals[rated],
    )


def floats(*shape):
    return np.random.default_rng(shape).uniform(-0.3, 1, shape).astype(np.float32)


OF_USERS = histories(RATED, RESIDUALS)
OF_ITEMS = histories(RATED.T, RESIDUALS.T)
RATER_WEIGHTS = 1 + floats(N_USERS)
BIASES = floats(N_ITEMS)
VECTORS = floats(N_ITEMS, 8)


def neighbour_features(of_items=OF_ITEMS):
    return NeighbourFeatures(
        *OF_USERS,
        rater_starts=of_items.starts,
        raters=of_items.other_ids,
        rater_weights=RATER_WEIGHTS,
        biases=BIASES,
        vectors=VECTORS,
    )


# Regressors that are not centred share a direction, which magnifies the rounding of the last step.
@pytest.mark.parametrize(("centre", "n_calls"), [(0.35, 1), (0, 2)], ids=["centred", "restarted"])
def test_each_ids_ridge_equals_the_normal_equations(centre, n_calls, team, instruction_set):
    regressors = floats(N_ITEMS, 16) - np.float32(centre)
    weights = 1 + floats(N_ITEMS)
    penalties = 1 + floats(N_USERS)
    solved = None
    for _ in range(n_calls):
        solved = ridge_by_id(*OF_USERS, regressors, weights, penalties, team, solved)
    for user, items in enumerate(RATED):
        weighted = regressors[items].T * weights[items]
        gram = weighted @ regressors[items] + penalties[user] * np.eye(16)
        expected = np.linalg.solve(gram, weighted @ RESIDUALS[user, items])
        np.testing.assert_allclose(solved[user], expected, atol=1e-4)


@pytest.mark.parametrize("other_width", [0, 16])
def test_a_ridge_with_row_regressors_goes_from_any_start_to_the_solution(other_width, team):
    regressors = floats(N_ITEMS, other_width)
    of_rows = floats(RATED.sum(), 8)
    weights = 1 + floats(N_ITEMS)
    penalties = 1 + floats(N_USERS)
    solved = floats(N_USERS, 8 + other_width)
    for _ in range(10):
        ridge_by_id(*OF_USERS, regressors, weights, penalties, team, solved, of_rows, most_steps=3)

    users, items = np.int32(np.nonzero(RATED))
    x = np.c_[of_rows, regressors[items]]
    for user in range(N_USERS):
        rows = users == user
        weighted = x[rows].T * weights[items[rows]]
        gram = weighted @ x[rows] + penalties[user] * np.eye(x.shape[1])
        expected = np.linalg.solve(gram, weighted @ OF_USERS.residuals[rows])
        np.testing.assert_allclose(solved[user], expected, atol=1e-3)
    values = fitted_values(users.copy(), items.copy(), solved, regressors, of_rows, team)
    np.testing.assert_allclose(values, (x * solved[users]).sum(axis=1), atol=1e-5)


def test_neighbour_sums_equal_their_definition(team, instruction_set):
    users, targets = np.indices(RATED.shape, np.int32).reshape(2, -1)
    sums = neighbour_features().sums(users, targets, team)
    norms = np.sqrt(RATER_WEIGHTS @ RATED)
    for pair, (user, target) in enumerate(zip(users, targets, strict=True)):
        is_neighbour = RATED[user] & (np.arange(N_ITEMS) != target)
        is_other_rater = RATED[:, target] & (np.arange(N_USERS) != user)
        shared_weights = (RATER_WEIGHTS * is_other_rater) @ RATED
        s = is_neighbour * shared_weights / norms / norms[target]
        t = is_neighbour * np.maximum(VECTORS @ VECTORS[target], 0) ** 3
        expected = {
            "s": s.sum(),
            "s_residual": s @ RESIDUALS[user],
            "s_bias": s @ BIASES,
            "s_squared": s @ s,
            "s_squared_residual": s**2 @ RESIDUALS[user],
            "t": t.sum(),
            "t_residual": t @ RESIDUALS[user],
            "t_bias": t @ BIASES,
        }
        for name, found in sums._asdict().items():
            np.testing.assert_allclose(found[pair], expected[name], rtol=1e-3, atol=1e-4)


def test_only_the_wanted_ids_are_solved(team):
    problem = *OF_USERS, floats(N_ITEMS, 8), 1 + floats(N_ITEMS), 1 + floats(N_USERS), team
    is_wanted = np.arange(N_USERS) % 2 == 0
    expected = ridge_by_id(*problem) * is_wanted[:, None]
    np.testing.assert_array_equal(ridge_by_id(*problem, is_wanted=is_wanted), expected)


def test_a_pair_with_an_unknown_id_has_no_neighbours(team):
    users = np.int32([UNKNOWN, 0, UNKNOWN])
    targets = np.int32([0, UNKNOWN, UNKNOWN])
    assert not np.any(neighbour_features().sums(users, targets, team))


def test_bad_input_is_refused(team):
    def descend_two_nodes(lefts):
        zeros = np.int32([0, 0])
        return leaf_sums(floats(1, 1), zeros, zeros, np.int32(lefts), np.zeros(2), np.zeros(2))

    def evaluate_one_row(user=0, item=0, width=16, n_rows=1):
        ids = np.int32([user]), np.int32([item])
        return fitted_values(*ids, floats(1, width), floats(1, 8), floats(n_rows, 8), team)

    evaluate_one_row()
    for call in (
        lambda: evaluate_one_row(user=1),
        lambda: evaluate_one_row(item=-1),
        lambda: evaluate_one_row(width=8),
        lambda: evaluate_one_row(n_rows=0),
        lambda: ridge_by_id(*OF_USERS, floats(3, 8), floats(3), floats(N_USERS), team),
        lambda: neighbour_features(of_items=OF_USERS),
        lambda: neighbour_features().sums(np.int32([-2]), np.int32([0]), team),
        lambda: neighbour_features().sums(np.int32([0]), np.int32([N_ITEMS]), team),
        lambda: descend_two_nodes(lefts=[1, 0]),
        lambda: descend_two_nodes(lefts=[1, 1]),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
