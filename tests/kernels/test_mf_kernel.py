import numpy as np
import pytest
from helpers import numeric_gradient

from fastrev._kernels.common.grid import Grid
from fastrev._kernels.models import mf
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, USERS
from fastrev.models.factorization.factors import (
    BIAS,
    BIAS_DECAY,
    BIAS_STEP,
    FACTOR_PENALTY,
    Factors,
)
from fastrev.models.factorization.sgd import randomise


def problem(size, k, sizes=(30, 20)):
    rng = np.random.default_rng(0)
    n_users, n_items = sizes
    users = rng.integers(n_users, size=size, dtype=np.int32)
    items = rng.integers(n_items, size=size, dtype=np.int32)
    values = rng.normal(size=size).astype(np.float32)
    weights = Factors.zeros(sizes, k)
    for side, rows in enumerate(weights.rows):
        weights.factors(side)[:] = rng.normal(0, 0.2, (len(rows), k))
        rows[:, BIAS : FACTOR_PENALTY + 1] = rng.random((len(rows), 4))
    return (users, items, values), Grid(users, items, values, *sizes, 1), weights


def plain_step(user_row, item_row, value, rate, scale, damped):
    """Update both rows in place for one rating, and return its error."""
    user = user_row.copy()
    item = item_row.copy()
    p = user[:BIAS]
    q = item[:BIAS]
    error = value - user[BIAS] - item[BIAS] - p @ q
    step = rate * error
    if damped:
        step /= max(1, rate * (p @ p + q @ q))
    for row, other_factors in (user_row, q), (item_row, p):
        row[BIAS] += rate * (row[BIAS_STEP] * error - row[BIAS_DECAY] * row[BIAS])
        row[:BIAS] += step * other_factors
        row[:BIAS] /= 1 + rate * scale * row[FACTOR_PENALTY]
    return error


def plain_epoch(grid, tables, shifts, rate, scale, damped=False):
    user_rows, item_rows = tables
    loss = 0
    for shift in shifts:
        for group in range(grid.n_groups):
            block = grid.block(group, (group + shift) % grid.n_groups)
            for user, item, value in zip(*block, strict=True):
                error = plain_step(user_rows[user], item_rows[item], value, rate, scale, damped)
                loss += error**2
    return loss


@pytest.mark.parametrize(
    ("size", "k"),
    [
        *((200, k) for k in (0, 1, 8, 16, 19, 32, 37, 43, 50, 64)),
        (17_000, 3),
        *((n, 8) for n in (1, 16, 17)),
    ],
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
    for side in USERS, ITEMS:
        weights.factors(side)[::3] *= 200 / k**0.5
    expected = [rows.astype(float) for rows in weights.rows]
    undamped = [rows.astype(float) for rows in weights.rows]
    shifts = np.zeros(1, np.int64)
    loss = mf.sgd_epoch(grid, *weights.rows, shifts, 0.01, 0.5, team, damped=True)
    assert loss == pytest.approx(
        plain_epoch(grid, expected, shifts, 0.01, 0.5, damped=True), rel=1e-4
    )
    assert plain_epoch(grid, undamped, shifts, 0.01, 0.5) > 10 * loss
    for got, want in zip(weights.rows, expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-3)


def test_a_small_step_follows_the_gradient(team):
    (users, items, values), grid, weights = problem(40, 3, (5, 4))
    for rows in weights.rows:
        rows[:, BIAS_STEP] = 1
    before = [rows.astype(float) for rows in weights.rows]

    def loss():
        p = before[USERS][users]
        q = before[ITEMS][items]
        errors = values - p[:, BIAS] - q[:, BIAS] - (p[:, :3] * q[:, :3]).sum(axis=1)
        penalty = 0
        for rows in p, q:
            penalty += rows[:, FACTOR_PENALTY] @ (rows[:, :3] ** 2).sum(axis=1)
            penalty += rows[:, BIAS_DECAY] @ rows[:, BIAS] ** 2
        return (errors @ errors + penalty) / 2

    mf.sgd_epoch(grid, *weights.rows, np.zeros(1, np.int64), 2e-4, 1, team)
    for after, start in zip(weights.rows, before, strict=True):
        step = (after - start) / 2e-4
        gradient = numeric_gradient(loss, start)
        np.testing.assert_allclose(step[:, : BIAS + 1], -gradient[:, : BIAS + 1], atol=0.08)


@pytest.mark.parametrize("sizes", [(900, 700), (700, 900)])
def test_results_are_identical_at_any_thread_count(sizes):
    results = set()
    for n_threads in 1, 2, 5, 16:
        _, grid, weights = problem(300_000, 8, sizes)
        assert grid.n_groups == 8
        with ThreadPool(n_threads) as team:
            loss = mf.sgd_epoch(grid, *weights.rows, np.arange(8) * 3 % 8, 0.02, 1, team)
        results.add((loss, *(rows.tobytes() for rows in weights.rows)))
    assert len(results) == 1


def test_the_order_of_blocks_is_the_same_whichever_side_has_more_rows(team):
    columns, grid, weights = problem(70_000, 3, (50, 40))
    with_unrated_items = weights.grown((50, 60))
    shifts = np.array([1, 2, 0, 3])
    mf.sgd_epoch(grid, *weights.rows, shifts, 0.02, 1, team)
    mf.sgd_epoch(Grid(*columns, 50, 60, 1), *with_unrated_items.rows, shifts, 0.02, 1, team)
    np.testing.assert_array_equal(with_unrated_items.rows[USERS], weights.rows[USERS])


def test_the_grid_holds_each_rating_once_and_sums_by_id():
    (users, items, values), grid, _ = problem(70_000, 0, (50, 40))
    groups = range(grid.n_groups)
    held = [row for g in groups for h in groups for row in zip(*grid.block(g, h), strict=True)]
    assert sorted(held) == sorted(zip(users, items, values, strict=True))
    biases = np.linspace(-1, 1, 50)
    moments = np.zeros((40, 2))
    sums = np.zeros(40)
    for group in groups:
        grid.residual_sums(ITEMS, group, biases, moments)
        grid.partner_sums(ITEMS, group, biases, sums)
    residuals = values - biases[users]
    np.testing.assert_allclose(moments.T, [np.bincount(items, residuals**n) for n in (1, 2)])
    np.testing.assert_allclose(sums, np.bincount(items, biases[users]))


def test_threads_build_the_same_grid(team):
    columns, alone, _ = problem(70_001, 0, (50, 40))
    shared = Grid(*columns, 50, 40, 1, team)
    for groups in np.ndindex(alone.n_groups, alone.n_groups):
        np.testing.assert_array_equal(shared.block(*groups), alone.block(*groups))


def test_each_block_of_the_grid_is_shuffled_in_an_order_of_its_own():
    rows = np.arange(4 * 5000, dtype=np.int32)
    grid = Grid(rows // 10_000, rows // 5000 % 2, (rows % 5000).astype(np.float32), 2, 2, 1)
    orders = [grid.block(*groups)[2] for groups in np.ndindex(2, 2)]
    correlations = np.corrcoef([np.arange(5000), *orders])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.06)


@pytest.mark.parametrize("n_drawn_before", [0, 1])
@pytest.mark.parametrize("shape", [(1, 1), (5, 2), (180_001, 3)])
def test_random_factors_are_one_stream_however_threads_share_them(team, shape, n_drawn_before):
    rng, plain_rng = np.random.default_rng(3), np.random.default_rng(3)
    for generator in rng, plain_rng:
        generator.random(n_drawn_before, np.float32)
    factors = np.zeros(shape, np.float32)
    randomise(factors, rng, team)
    expected = (plain_rng.random(shape, np.float32) - 0.5) * 0.3 * (12 / shape[1]) ** 0.5
    np.testing.assert_allclose(factors, expected, atol=1e-6)
    np.testing.assert_array_equal(rng.random(3, np.float32), plain_rng.random(3, np.float32))


@pytest.mark.parametrize("k", [0, 5, 19])
def test_scores_match_numpy_and_unknown_rows_are_zero(k):
    _, _, weights = problem(10, k)
    users = np.int32([3, -1, 4, -1])
    items = np.int32([2, 7, -1, -1])
    # A last row of zeros, which the index -1 selects.
    p = np.pad(weights.rows[USERS], ((0, 1), (0, 0)))
    q = np.pad(weights.rows[ITEMS], ((0, 1), (0, 0)))
    expected = p[users, BIAS] + q[items, BIAS] + (p[users, :k] * q[items, :k]).sum(axis=1)
    np.testing.assert_allclose(weights.score(users, items), expected, atol=1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, np.finfo(np.float32).min])
def test_one_entry_decides_whether_a_table_is_finite(value):
    for place in 0, 17, 34:
        table = np.ones((5, 7), np.float32)
        table.flat[place] = value
        assert mf.is_finite(table) == np.isfinite(value)


def test_bad_input_is_refused(team):
    (users, items, values), grid, weights = problem(50, 8)
    zero = np.zeros(1, np.int64)
    for call in (
        lambda: Grid(users, items, values, 3, 20, 0),
        lambda: Grid(users - 1, items, values, 30, 20, 0),
        lambda: Grid(users[1:], items, values, 30, 20, 0),
        lambda: grid.residual_sums(USERS, 1, np.zeros(20), np.zeros((30, 2))),
        lambda: grid.partner_sums(USERS, 0, np.zeros(20), np.zeros(3)),
        lambda: mf.sgd_epoch(grid, *weights.rows[::-1], zero, 0.1, 1, team),
        lambda: mf.sgd_epoch(grid, *weights.rows, zero + 1, 0.1, 1, team),
        lambda: weights.score(users + 30, items),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
