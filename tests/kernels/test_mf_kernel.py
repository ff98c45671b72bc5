import numpy as np
import pytest
from helpers import numeric_gradient

from fastrev._kernels.common.grid import Grid
from fastrev._kernels.models import mf
from fastrev._utils.threads import ThreadPool
from fastrev.models.factorization.factors import (
    BIAS,
    BIAS_DECAY,
    BIAS_STEP,
    FACTOR_PENALTY,
    Factors,
)


def problem(size, k, sizes=(30, 20)):
    rng = np.random.default_rng(0)
    users, items = (rng.integers(n, size=size, dtype=np.int32) for n in sizes)
    values = rng.normal(size=size).astype(np.float32)
    weights = Factors.zeros(sizes, k)
    for side, rows in enumerate(weights.rows):
        weights.factors(side)[:] = rng.normal(0, 0.2, (len(rows), k))
        rows[:, BIAS : FACTOR_PENALTY + 1] = rng.random((len(rows), 4))
    return (users, items, values), Grid(users, items, values, *sizes, 1), weights


def plain_epoch(grid, tables, shifts, rate, scale, damped=False):
    loss = 0
    for shift in shifts:
        for group in range(grid.n_groups):
            for u, i, value in zip(
                *grid.block(group, (group + shift) % grid.n_groups), strict=True
            ):
                user, item = tables[0][u].copy(), tables[1][i].copy()
                error = value - user[BIAS] - item[BIAS] - user[:BIAS] @ item[:BIAS]
                loss += error**2
                closed = rate * (user[:BIAS] @ user[:BIAS] + item[:BIAS] @ item[:BIAS])
                step = rate * error / (max(closed, 1) if damped else 1)
                for row, other in (tables[0][u], item), (tables[1][i], user):
                    row[BIAS] += rate * (row[BIAS_STEP] * error - row[BIAS_DECAY] * row[BIAS])
                    row[:BIAS] += step * other[:BIAS]
                    row[:BIAS] /= 1 + rate * scale * row[FACTOR_PENALTY]
    return loss


@pytest.mark.parametrize(
    ("size", "k"), [*((200, k) for k in (0, 1, 8, 16, 19, 32, 37, 64)), (17_000, 3)]
)
def test_an_epoch_matches_the_plain_loop(instruction_set, team, size, k):
    _, grid, weights = problem(size, k)
    expected = [rows.astype(float) for rows in weights.rows]
    shifts = np.arange(grid.n_groups)[::-1].copy()
    loss = mf.sgd_epoch(grid, *weights.rows, shifts, 0.03, 0.5, team)
    assert loss == pytest.approx(plain_epoch(grid, expected, shifts, 0.03, 0.5), rel=1e-4)
    for got, want in zip(weights.rows, expected, strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5)


@pytest.mark.parametrize("k", [3, 19])
def test_a_damped_epoch_matches_the_plain_loop_where_steps_would_overshoot(
    instruction_set, team, k
):
    _, grid, weights = problem(60, k)
    for side in 0, 1:
        weights.factors(side)[::3] *= 200 / k**0.5
    expected, undamped = ([rows.astype(float) for rows in weights.rows] for _ in range(2))
    shifts = np.zeros(1, np.int64)
    loss = mf.sgd_epoch(grid, *weights.rows, shifts, 0.01, 0.5, team, True)
    assert loss == pytest.approx(plain_epoch(grid, expected, shifts, 0.01, 0.5, True), rel=1e-4)
    assert plain_epoch(grid, undamped, shifts, 0.01, 0.5) > 10 * loss
    for got, want in zip(weights.rows, expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-3)


def test_a_small_step_follows_the_gradient(team):
    (users, items, values), grid, weights = problem(40, 3, (5, 4))
    for rows in weights.rows:
        rows[:, BIAS_STEP] = 1
    before = [rows.astype(float) for rows in weights.rows]

    def loss():
        p, q = before[0][users], before[1][items]
        errors = values - p[:, BIAS] - q[:, BIAS] - (p[:, :3] * q[:, :3]).sum(axis=1)
        penalty = sum(
            r[:, FACTOR_PENALTY] @ (r[:, :3] ** 2).sum(axis=1) + r[:, BIAS_DECAY] @ r[:, BIAS] ** 2
            for r in (p, q)
        )
        return (errors @ errors + penalty) / 2

    mf.sgd_epoch(grid, *weights.rows, np.zeros(1, np.int64), 2e-4, 1, team)
    for after, start in zip(weights.rows, before, strict=True):
        step, gradient = (after - start) / 2e-4, numeric_gradient(loss, start)
        np.testing.assert_allclose(step[:, : BIAS + 1], -gradient[:, : BIAS + 1], atol=0.08)


def test_any_number_of_threads_gives_the_same_bits():
    results = set()
    for n_threads in 1, 2, 5, 16:
        _, grid, weights = problem(300_000, 8, (900, 700))
        assert grid.n_groups == 8
        with ThreadPool(n_threads) as team:
            loss = mf.sgd_epoch(grid, *weights.rows, np.arange(8) * 3 % 8, 0.02, 1, team)
        results.add((loss, *(rows.tobytes() for rows in weights.rows)))
    assert len(results) == 1


def test_the_grid_holds_each_rating_once_and_sums_by_id():
    (users, items, values), grid, _ = problem(70_000, 0, (50, 40))
    groups = range(grid.n_groups)
    held = [row for g in groups for h in groups for row in zip(*grid.block(g, h), strict=True)]
    assert sorted(held) == sorted(zip(users, items, values, strict=True))
    biases, moments, sums = np.linspace(-1, 1, 50), np.zeros((40, 2)), np.zeros(40)
    for group in groups:
        grid.residual_sums(1, group, biases, moments)
        grid.partner_sums(1, group, biases, sums)
    residuals = values - biases[users]
    np.testing.assert_allclose(moments.T, [np.bincount(items, residuals**n) for n in (1, 2)])
    np.testing.assert_allclose(sums, np.bincount(items, biases[users]))


@pytest.mark.parametrize("k", [0, 5, 19])
def test_scores_match_numpy_and_unknown_rows_are_zero(k):
    _, _, weights = problem(10, k)
    users, items = np.int32([[3, -1, 4, -1], [2, 7, -1, -1]])
    p, q = (np.r_[rows, np.zeros_like(rows[:1])] for rows in weights.rows)
    expected = p[users, BIAS] + q[items, BIAS] + (p[users, :k] * q[items, :k]).sum(axis=1)
    np.testing.assert_allclose(weights.score(users, items), expected, atol=1e-6)


def test_bad_input_is_refused(team):
    (users, items, values), grid, weights = problem(50, 8)
    zero = np.zeros(1, np.int64)
    for call in (
        lambda: Grid(users, items, values, 3, 20, 0),
        lambda: Grid(users - 1, items, values, 30, 20, 0),
        lambda: Grid(users[1:], items, values, 30, 20, 0),
        lambda: grid.residual_sums(0, 1, np.zeros(20), np.zeros((30, 2))),
        lambda: grid.partner_sums(0, 0, np.zeros(20), np.zeros(3)),
        lambda: mf.sgd_epoch(grid, *weights.rows[::-1], zero, 0.1, 1, team),
        lambda: mf.sgd_epoch(grid, *weights.rows, zero + 1, 0.1, 1, team),
        lambda: weights.score(users + 30, items),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
