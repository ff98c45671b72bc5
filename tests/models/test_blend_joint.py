"""Blend's joint model, periods and network find planted structure, and are saved in format 4."""

import copy
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import mse

import fastrev as fr
from fastrev.core import model_file
from fastrev.core.training import ITEMS, USERS
from fastrev.models.blend.features import Group
from fastrev.models.blend.network import Moments, Network
from fastrev.models.blend.periods import N_PERIODS, NO_PERIOD, Periods, periods_of

# Written by format 4 from generated reviews. They must open for ever, so never write them again.
FORMAT_4 = Path(__file__).parent / "format_4"
START = 1.2e9
SPAN = 3e8
N_USERS = 100
N_ITEMS = 300
RNG = np.random.default_rng(0)
USER_OF_ROW, ITEM_OF_ROW = np.nonzero(RNG.random((N_USERS, N_ITEMS)) < 0.15)
QUALITY = RNG.normal(size=N_ITEMS)
NOISE = RNG.normal(size=len(USER_OF_ROW))
RELEASE = RNG.random(N_ITEMS)
DRIFT = RNG.normal(size=N_USERS)


def rows_with(ratings, moments=None):
    """`moments` run from about 0 to 1."""
    times = None if moments is None else START + SPAN * moments
    return fr.Reviews.from_arrays(USER_OF_ROW, ITEM_OF_ROW, ratings, times=times)


def blend_of(train):
    return fr.Blend(ranker=False, n_folds=3, n_threads=1).fit(train)


def without_times(reviews):
    return dataclasses.replace(reviews, time_column=None)


def agreement(found, planted, ids):
    return np.corrcoef(found, planted[ids.astype(int)])[0, 1]


@pytest.fixture(scope="module")
def drifting():
    """Each user grows kinder or harsher, and an item is rated soon after its release."""
    moments = RELEASE[ITEM_OF_ROW] + 0.03 * np.random.default_rng(1).random(len(NOISE))
    ratings = QUALITY[ITEM_OF_ROW] + 2 * DRIFT[USER_OF_ROW] * (moments - 0.5) + 0.3 * NOISE
    train, _, test = rows_with(ratings, moments).split()
    return train, test, blend_of(train)


def test_times_reveal_a_users_drift_and_shuffled_ones_cost_little(drifting):
    train, test, model = drifting
    untimed = mse(blend_of(without_times(train)), test)
    assert mse(model, test) < 0.5 * untimed
    shuffled = dataclasses.replace(train, time_column=np.roll(train.times, 1000))
    assert mse(blend_of(shuffled), test) == pytest.approx(untimed, rel=0.05)
    assert Group.TIMES.value in model.explain(test.users[0], test.items[0]).terms


def test_a_prediction_never_reads_the_rows_own_time(drifting):
    _, test, model = drifting
    np.testing.assert_array_equal(model.predict(test), model.predict(without_times(test)))


def test_an_item_drifts_too():
    """Users come and go, and each item's ratings rise or fall."""
    moments = RELEASE[USER_OF_ROW] + 0.03 * np.random.default_rng(1).random(len(NOISE))
    train = rows_with(2 * QUALITY[ITEM_OF_ROW] * (moments - 0.5) + 0.3 * NOISE, moments)
    model = blend_of(train)
    # The first wave falls with time.
    falls = model.fitted_.weights.joint.coefficients[ITEMS][:-1, 2]
    assert agreement(-falls, QUALITY, model.item_ids_) > 0.8


def test_a_noisy_user_says_less_about_an_item():
    deviations = np.where(np.arange(N_USERS) % 3, 0.1, 1.5)
    model = blend_of(rows_with(QUALITY[ITEM_OF_ROW] + deviations[USER_OF_ROW] * NOISE))
    joint = model.fitted_.weights.joint
    assert agreement(joint.user_noise[:-1], deviations, model.user_ids_) > 0.9
    of_joint = agreement(joint.coefficients[ITEMS][:-1, 0], QUALITY, model.item_ids_)
    assert 1 - of_joint < 0.5 * (1 - agreement(model.item_biases_, QUALITY, model.item_ids_))


def test_it_finds_how_strongly_each_user_responds_to_quality():
    scales = np.exp(0.4 * DRIFT)
    model = blend_of(rows_with(scales[USER_OF_ROW] * QUALITY[ITEM_OF_ROW] + 0.3 * NOISE))
    weights = model.fitted_.weights
    slopes = weights.joint.slopes(weights.profiles, np.arange(N_USERS))
    assert agreement(slopes, scales, model.user_ids_) > 0.9


@pytest.mark.parametrize("method", ["fold_in", "update"])
def test_new_ids_are_learned_with_their_times(drifting, method):
    train, test, _ = drifting
    is_new = (train.users.astype(int) < 15) | (train.items.astype(int) < 30)
    of_new = test[(test.users.astype(int) < 15) | (test.items.astype(int) < 30)]
    model = blend_of(train[~is_new])
    timed = getattr(copy.copy(model), method)(train[is_new])
    untimed = getattr(copy.copy(model), method)(without_times(train[is_new]))
    assert mse(timed, of_new) < 0.6 * mse(untimed, of_new)


def test_each_rating_keeps_its_period_through_fold_ins_saving_and_updates(drifting, tmp_path):
    train, test, model = drifting
    model = copy.copy(model)
    periods = model.fitted_.weights.periods
    newcomer = fr.Reviews.from_arrays(["new"], train.items[:1], [0], times=[START + 2 * SPAN])
    model.fold_in(test[:5]).fold_in(newcomer).save(tmp_path / "model")
    model = fr.load(tmp_path / "model").update(test[3:7]).update(without_times(train[:1]))
    expected = np.r_[
        NO_PERIOD,
        periods_of(train[1:], periods),
        periods_of(test[3:5], periods),
        N_PERIODS - 1,
        periods_of(test[5:7], periods),
    ]
    np.testing.assert_array_equal(model.fitted_.weights.row_periods, expected)


@pytest.mark.parametrize("moment", [0.5, np.nan])
def test_times_that_say_nothing_are_like_none(moment):
    train = rows_with(NOISE, np.full(len(NOISE), moment))[:600]
    expected = blend_of(without_times(train)).predict(train)
    np.testing.assert_array_equal(blend_of(train).predict(train), expected)


def test_a_pairs_likely_period_is_where_both_were_active():
    counts = np.zeros((2, 2, N_PERIODS), np.uint8)
    counts[USERS, 0, [10, 40]] = 20
    counts[ITEMS, 0, [40, 55]] = 20
    periods = Periods(np.arange(N_PERIODS - 1.0), np.ones(N_PERIODS, np.float32), list(counts))
    chances, overlap = periods.likely(np.int32([0, -1]), np.int32([0, -1]))
    assert chances[0, 38:43].sum() > 0.98
    assert overlap[0] > 1
    np.testing.assert_allclose(chances[1], 1 / N_PERIODS, rtol=1e-5)
    assert overlap[1] == pytest.approx(1)


def test_a_heavy_users_counts_do_not_overflow():
    items = np.arange(1024)
    model = blend_of(
        fr.Reviews.from_arrays(["one"] * 1024, items, items % 5, times=START + items // 512)
    )
    assert model.fitted_.weights.periods.counts[USERS].sum() == 255


def test_the_network_learns_a_product_and_is_silent_on_noise(team):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((12_000, 6), np.float32), rng.standard_normal(12_000, np.float32)
    product = x[:, 0] * x[:, 1]
    moments = Moments.of(x, team)
    network = Network.learn(x, moments, product + noise, 1, rng, team)
    assert np.mean((network.predict(x) - product) ** 2) < 0.3
    assert network.contributions(x[0]).sum() == pytest.approx(network.predict(x[:1])[0], abs=1e-5)
    assert Network.learn(x, moments, noise, 1, rng, team).predict(x).std() < 0.02


@pytest.mark.parametrize("name", ["blend_with_times", "blend_of_ratings"])
def test_files_of_format_4_open_whole_and_go_on_learning(name):
    expected = json.loads((FORMAT_4 / "blend.json").read_text())
    path = FORMAT_4 / f"{name}.fastrev"
    assert model_file.read(path)[0]["format"] == 4
    model = fr.load(path)
    pairs = expected["pairs"]
    new_rows = fr.read(expected["new rows"])
    found = {
        "loaded": model.predict(pairs, unknown="ignore"),
        "folded in": model.fold_in(new_rows).predict(pairs, unknown="ignore"),
        "updated": model.update(new_rows).predict(pairs, unknown="ignore"),
    }
    for stage, predictions in found.items():
        np.testing.assert_allclose(predictions, expected[name][stage], atol=1e-3)
    assert len(model.recommend("new", 3)[0]) == 3


def test_a_file_with_too_few_periods_is_refused_by_an_update(drifting, tmp_path):
    _, test, model = drifting
    model.save(tmp_path / "model")
    header, stored = model_file.read(tmp_path / "model")
    entries = dict(stored._arrays)
    entries["weights.row_periods"] = entries["weights.row_periods"][1:]
    model_file.write(tmp_path / "model", header, entries)
    with pytest.raises(fr.ModelFileError, match="a period for each"):
        fr.load(tmp_path / "model").update(test)
