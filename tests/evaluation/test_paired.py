"""The intervals of each protocol: against resampling, and by their coverage in simulation."""

import numpy as np
import pytest
from scipy import stats
from simulated_shop import PROTOCOLS, coverage, new_users

import fastrev as fr
from fastrev.evaluation.paired import Design, Sample, holm, over_users

ONE_SPLIT = Design((0,), 1 / 8)


def clustered(rng, n_users):
    """Differences whose mean is zero, and which are alike within a user."""
    users = np.repeat(np.arange(n_users), rng.geometric(0.15, n_users))
    values = rng.normal(size=n_users)[users] + rng.normal(size=len(users))
    return Sample(values.mean(), values, users)


def test_the_jackknife_leaves_a_user_out_of_every_run():
    rng = np.random.default_rng(0)
    samples = [clustered(rng, n_users) for n_users in (20, 30)]
    whole = np.mean([each.mean for each in samples])
    without = [np.mean([x.values[x.users != user].mean() for x in samples]) for user in range(30)]
    assert over_users(samples).variance == pytest.approx(29 * np.mean((without - whole) ** 2))


def test_one_splits_interval_is_that_of_a_bootstrap_of_users_and_not_of_rows():
    rng = np.random.default_rng(0)
    sample = clustered(rng, 2000)
    sums, sizes = np.bincount(sample.users, sample.values), np.bincount(sample.users)
    drawn = rng.integers(0, 2000, (2000, 2000))
    low, high = np.quantile(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1), [0.025, 0.975])
    found = ONE_SPLIT.estimate([sample]).interval()
    assert found.high - found.low == pytest.approx(high - low, rel=0.05)
    assert found.high - found.mean > 2 * 1.96 * stats.sem(sample.values)


def test_more_seeds_on_one_split_cannot_shrink_the_interval_and_their_spread_widens_it():
    sample = clustered(np.random.default_rng(0), 100)
    seeds = Design((0,) * 5, 1 / 8)
    once = ONE_SPLIT.estimate([sample]).interval()
    assert seeds.estimate([sample] * 5).interval() == pytest.approx(once)
    shifted = [Sample(sample.mean + x, sample.values + x, sample.users) for x in range(-2, 3)]
    assert seeds.estimate(shifted).interval().high > once.high + 1
    assert seeds.estimate([Sample(each.mean) for each in shifted]).interval().low is None


def test_splits_that_agree_do_not_hide_how_much_the_users_differ():
    sample = clustered(np.random.default_rng(0), 100)
    agreeing = Design((0, 1, 2), 1 / 8).estimate([sample] * 3).interval()
    assert agreeing == pytest.approx(ONE_SPLIT.estimate([sample]).interval())


def test_a_p_value_is_the_level_at_which_the_interval_touches_zero():
    rng = np.random.default_rng(1)
    folds = Design((0, 1, 2), 0.5)
    for _ in range(10):
        estimate = folds.estimate([clustered(rng, 40) for _ in range(3)])
        _, low, high = estimate.interval(1 - estimate.p_value)
        assert min(abs(low), abs(high)) == pytest.approx(0, abs=1e-8)


def test_holms_correction():
    found = holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": None, "e": 0.005, "f": 0.9})
    assert found == pytest.approx(
        {"a": 0.04, "b": 0.09, "c": 0.09, "d": None, "e": 0.025, "f": 0.9}
    )
    assert holm({"a": 0.6, "b": 0.7}) == {"a": 1, "b": 1}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_interval_covers_the_difference_that_new_data_sets_show(protocol):
    """`benchmarks/test_coverage.py` does this with more data sets, models and metrics."""
    n_sets = 80
    options = PROTOCOLS[protocol] | {"metrics": "mse", "n_threads": 1}
    models = {"shrunk": fr.Bias(user_l2=30)}
    results = [fr.compare(new_users(seed), models, **options) for seed in range(n_sets)]
    share, margin = coverage([result["shrunk"].mse_vs_bias for result in results])
    assert share * n_sets >= stats.binom.ppf(0.01, n_sets, 0.95)
    assert margin < 3.5  # an interval could cover by being useless
