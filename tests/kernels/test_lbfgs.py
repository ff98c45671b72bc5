import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from fastrev._kernels.common.crew import Crew
from fastrev._kernels.common.inverse_hessian import InverseHessian
from fastrev._kernels.common.lbfgs import LBFGS
from fastrev._kernels.common.vectors import axpy_dot, dot
from fastrev._utils.threads import ThreadPool


@pytest.fixture
def crew(team):
    return Crew(team)


def test_the_fused_step_matches_numpy(instruction_set, crew):
    out, base, step, probe = np.random.default_rng(0).random((4, 40_008), np.float32)
    expected = base + 0.3 * step
    assert axpy_dot(out, base, 0.3, step, probe, crew) == pytest.approx(expected @ probe, rel=1e-5)
    np.testing.assert_allclose(out, expected, atol=1e-6)
    assert dot(base, probe, crew) == pytest.approx(base @ probe, rel=1e-5)


def test_uneven_vectors_are_refused(crew):
    vector = np.zeros(8, np.float32)
    for call in (
        lambda: axpy_dot(vector, vector, 1, vector[:4], vector, crew),
        lambda: dot(vector[:4], vector[:4], crew),
        lambda: InverseHessian(4, 3, crew),
        lambda: InverseHessian(8, 9, crew),
        lambda: InverseHessian(16, 3, crew).reset(vector),
        lambda: InverseHessian(8, 3, crew).step(vector, vector, 1, vector),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()


def bfgs_product(pairs, first_diagonal, vector):
    """H @ vector, by BFGS's update H = V^T H V + rho s s^T, where V = I - rho y s^T."""
    if not pairs:
        return first_diagonal * vector
    s, y = pairs[-1]
    rho = 1 / (s @ y)
    inner = bfgs_product(pairs[:-1], first_diagonal, vector - rho * (s @ vector) * y)
    return inner - rho * (y @ inner) * s + rho * (s @ vector) * s


@pytest.mark.parametrize("size", [16, 9000])
def test_each_step_multiplies_by_the_bfgs_matrix_of_the_last_pairs(instruction_set, crew, size):
    rng = np.random.default_rng(0)
    point, gradient, out = rng.standard_normal((3, size), np.float32)
    scaling = 1 + rng.random(size, np.float32)
    inverse_hessian = InverseHessian(size, 3, crew)
    for _ in range(2):  # the second run starts afresh
        inverse_hessian.reset(scaling)
        pairs = []
        gamma = 1
        for sign in 1, -1, 1, 1, 1, -1, 1, 1:
            product = bfgs_product(pairs, gamma * scaling, gradient.astype(float))
            slope = inverse_hessian.step(out, point, -0.5, gradient)
            np.testing.assert_allclose(out, point - 0.5 * product, atol=1e-4)
            assert slope == pytest.approx(gradient @ product, rel=1e-5)

            s = rng.standard_normal(size, np.float32)
            y = sign * s * (1 + rng.random(size, np.float32))
            assert inverse_hessian.update(point, point + s, gradient, gradient + y) == (sign > 0)
            point, gradient = point + s, gradient + y
            pairs = pairs[-2:]
            if sign > 0:
                pairs.append((s.astype(float), y.astype(float)))
                gamma = (s @ y) / (y @ (scaling * y))


def test_a_run_is_identical_at_any_thread_count():
    curvatures = np.geomspace(1, 300, 40_000, dtype=np.float32)

    def objective(point, gradient):
        gradient[:] = curvatures * (point - 3)
        return float(np.sum(gradient * (point - 3), dtype=float)) / 2

    points = np.zeros((2, len(curvatures)), np.float32)
    for point, n_threads in zip(points, (1, 4), strict=True):
        with ThreadPool(n_threads) as team:
            LBFGS(len(point), Crew(team)).minimise(objective, point, np.full_like(point, 0.01), 21)
    np.testing.assert_array_equal(*points)
    assert np.abs(points - 3).mean() < 0.3


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley(crew):
    def objective(point, gradient):
        gradient[:] = rosen_der(point.astype(float))
        return rosen(point.astype(float))

    point = np.zeros(8, np.float32)
    assert LBFGS(8, crew).minimise(objective, point, np.full(8, 0.01, np.float32), 150) < 1e-6
    np.testing.assert_allclose(point, 1, atol=1e-2)


def test_lbfgs_leaves_the_objective_at_its_result_after_a_search_that_fails(crew):
    point = np.zeros(8, np.float32)
    visited = []

    def cliff(at, gradient):
        visited.append(at.copy())
        gradient[:] = 1
        return float(at.any())

    assert LBFGS(8, crew).minimise(cliff, point, np.ones(8, np.float32), 5) == 0
    assert len(visited) > 2
    np.testing.assert_array_equal(visited[-1], point)
