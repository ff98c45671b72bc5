from collections import deque

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from fastrev._kernels.common import lbfgs
from fastrev._kernels.common.vectors import axpy_dot


def test_the_fused_step_matches_numpy(instruction_set):
    out, base, step, probe = np.random.default_rng(0).normal(size=(4, 1208)).astype(np.float32)
    expected = base + 0.3 * step
    assert axpy_dot(out, base, 0.3, step, probe) == pytest.approx(expected @ probe, rel=1e-4)
    np.testing.assert_allclose(out, expected, atol=1e-6)


def test_the_fused_step_refuses_uneven_vectors():
    vector = np.zeros(8, np.float32)
    with pytest.raises(ValueError, match="refused"):
        axpy_dot(vector, vector, 1, vector[:4], vector)


@pytest.mark.parametrize("n_corrections", [0, 1, 4])
def test_the_two_loops_multiply_by_the_dense_bfgs_matrix(n_corrections):
    size = 16
    gamma = 0.7
    rng = np.random.default_rng(0)
    gradient = rng.standard_normal(size, np.float32)
    scaling = 1 + rng.random(size, np.float32)
    inverse_hessian = np.diag(gamma * scaling)
    history = deque()
    for _ in range(n_corrections):
        s = rng.standard_normal(size, np.float32)
        y = s * (1 + rng.random(size, np.float32))
        curvature = float(s @ y)
        history.append(lbfgs.Correction(s, y, curvature))
        v = np.eye(size) - np.outer(y, s) / curvature
        inverse_hessian = v.T @ inverse_hessian @ v + np.outer(s, s) / curvature

    product = np.zeros(size, np.float32)
    slope = lbfgs.two_loop_recursion(product, gradient, history, scaling, gamma)
    np.testing.assert_allclose(product, inverse_hessian @ gradient, atol=1e-5)
    assert slope == pytest.approx(gradient @ inverse_hessian @ gradient, rel=1e-5)


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    def objective(point, gradient):
        gradient[:] = rosen_der(point.astype(float))
        return rosen(point.astype(float))

    point = np.zeros(8, np.float32)
    assert lbfgs.minimise(objective, point, np.full(8, 0.01, np.float32), 150) < 1e-6
    np.testing.assert_allclose(point, 1, atol=1e-2)


def test_lbfgs_leaves_the_objective_at_its_result_after_a_search_that_fails():
    point = np.zeros(8, np.float32)
    visited = []

    def cliff(at, gradient):
        visited.append(at.copy())
        gradient[:] = 1
        return float(at.any())

    assert lbfgs.minimise(cliff, point, np.ones(8, np.float32), 5) == 0
    assert len(visited) > 2
    np.testing.assert_array_equal(visited[-1], point)
