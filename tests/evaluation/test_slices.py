"""Slices by coldness against pandas, and how often the intervals of errors cover the truth."""

import numpy as np
import pytest

import fastrev as fr
from fastrev.evaluation.intervals import error_interval
from fastrev.evaluation.names import MAE, MSE
from fastrev.evaluation.scoring import Scoring
from fastrev.evaluation.slices import ScoredRows


@pytest.fixture(scope="module")
def case():
    """A split with unknown, rare and frequent ids."""
    rng = np.random.default_rng(0)
    users = rng.lognormal(4, 1.2, 3000).astype(int)
    items = rng.lognormal(3, 1.2, 3000).astype(int)
    train, test = fr.Reviews.from_arrays(users, items, rng.integers(1, 6, 3000)).split(
        fractions=(2, 1)
    )
    return fr.Bias().fit(train), train, test


def bands_of(ids, training_ids):
    def band(count):
        low = 2 ** (count.bit_length() - 1)
        return str(count) if count < 2 else f"{low}-{2 * low - 1}"

    return np.array([band(training_ids.tolist().count(each)) for each in ids])


def test_each_slice_is_the_result_for_its_rows_alone(case):
    model, train, test = case
    bands = {"user": bands_of(test.users, train.users), "item": bands_of(test.items, train.items)}
    slices = fr.evaluate(model, test, metrics="rmse,mae,recall@5", min_rating=3).slices
    assert {(row.metric, row.side) for row in slices.rows} == {
        *((metric, side) for metric in ("rmse", "mae") for side in bands),
        ("recall@5", "user"),
    }
    for row in slices.rows:
        rows = test[bands[row.side] == row.training_rows]
        if row.metric == "recall@5":
            rows = rows[rows.ratings >= 3]
        alone = fr.evaluate(model, rows, metrics=row.metric, unknown="ignore")
        assert row.n_rows == len(rows)
        assert row.n_users == rows.n_users
        assert row.value == pytest.approx(alone[row.metric])
        if row.n_users < 10:
            assert row.low is row.high is None
        else:
            assert (row.low, row.high) == pytest.approx(alone.intervals[row.metric])

    frame = slices.to_frame()
    of_mae = frame[frame["metric"] == "mae"]
    assert of_mae.groupby("side")["n_rows"].sum().tolist() == [len(test)] * 2
    assert of_mae["training_rows"].tolist()[:4] == ["0", "1", "2-3", "4-7"]
    assert len(str(slices).splitlines()) == 1 + len(frame)


def test_slices_of_predictions_need_the_training_rows(case):
    model, _, test = case
    with pytest.raises(fr.SettingError, match="train="):
        _ = fr.evaluate(model.predict(test), test).slices


def heavy_users(rng, n_users):
    """A few users have most rows. Errors are skewed, and differ by user in mean and in size."""
    users = np.repeat(np.arange(n_users), np.ceil(rng.lognormal(0, 1.3, n_users)).astype(int))
    noise = rng.exponential(size=len(users)) - 1
    residuals = rng.lognormal(0, 0.3, n_users)[users] * noise + rng.normal(0, 0.4, n_users)[users]
    return users, residuals


TRUE_MSE = np.exp(2 * 0.3**2) + 0.4**2


@pytest.mark.parametrize(("n_users", "least"), [(20, 0.9), (100, 0.925), (1000, 0.925)])
def test_the_interval_covers_the_true_mse_with_heavy_users_and_skewed_errors(n_users, least):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(1500):
        users, residuals = heavy_users(rng, n_users)
        low, high = error_interval(residuals**2, users)
        covered.append(low <= TRUE_MSE <= high)
    assert least < np.mean(covered) < 0.975


def test_the_intervals_of_slices_cover_the_true_errors():
    rng = np.random.default_rng(0)
    truth = {"mse": TRUE_MSE, "mae": np.abs(heavy_users(rng, 500_000)[1]).mean()}
    covered = {(side, metric): [] for side in ("user", "item") for metric in truth}
    for _ in range(300):
        users, residuals = heavy_users(rng, 400)
        # Users with many test rows have many training rows too. Items cut across the users.
        user_bands = np.log2(np.bincount(users)).astype(np.int8)[users]
        item_bands = rng.choice(4, len(users), p=[0.05, 0.15, 0.3, 0.5]).astype(np.int8)
        scored = ScoredRows(Scoring((MSE, MAE)), [user_bands, item_bands], users, residuals, None)
        for row in scored.slices().rows:
            if row.low is not None:
                covered[row.side, row.metric].append(row.low <= truth[row.metric] <= row.high)
    for outcomes in covered.values():
        assert 0.925 < np.mean(outcomes) < 0.98


def test_with_many_users_the_interval_is_that_of_a_bootstrap_of_the_users():
    rng = np.random.default_rng(0)
    users, residuals = heavy_users(rng, 5000)
    sums = np.bincount(users, weights=residuals**2)
    counts = np.bincount(users)
    draws = rng.integers(5000, size=(2000, 5000))
    low, high = np.quantile(sums[draws].sum(axis=1) / counts[draws].sum(axis=1), [0.025, 0.975])
    assert error_interval(residuals**2, users) == pytest.approx((low, high), abs=(high - low) / 10)


@pytest.mark.parametrize("errors", [[0, 0, 0, 0], [2, 2, 2, 2], [0, 0, 0, 9], [1e-9, 0, 0, 1e9]])
@pytest.mark.parametrize("users", [[0] * 3 + [5], [0, 1, 2, 3]])
def test_an_interval_of_very_few_rows_is_finite_and_holds_the_mean(errors, users):
    errors = np.array(errors, float)
    low, high = error_interval(errors, np.array(users))
    assert 0 <= low <= errors.mean() <= high < np.inf
