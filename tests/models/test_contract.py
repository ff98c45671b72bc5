"""What every model promises: the checks that fastrev ships, and those of its own models alone."""

import dataclasses
import functools
import multiprocessing
import os
import signal
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import mse, rebuilt
from quick_models import EVERY_MODEL, RATING_MODELS, quick

import fastrev as fr
from fastrev._utils.nested_threads import NestedPool
from fastrev._utils.threads import ThreadPool
from fastrev.testing import every_model, fitting
from fastrev.testing.case import Case

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning", "ignore:.*one pass")
# What top-N models promise in place of these is in test_top_n.py.
only_rating_models = pytest.mark.parametrize("rating_model", RATING_MODELS)


@pytest.fixture(params=EVERY_MODEL, scope="module")
def name(request):
    return request.param


@pytest.fixture(scope="module")
def case(name):
    return Case(quick(name))


@pytest.fixture(scope="module")
def fitted(case):
    return case.fitted


@pytest.mark.parametrize(
    "check",
    [
        every_model.unknown_ids,
        every_model.row_order,
        every_model.search_space,
        fitting.settings,
        fitting.refit,
        fitting.unchanged_input,
        fitting.held_out_rows,
        fitting.declared_text,
        fitting.rating_scale,
    ],
    ids=lambda check: check.__name__,
)
def test_it_passes_the_shipped_check(case, check):
    check(case)


def test_it_is_public(fitted):
    assert getattr(fr, type(fitted).__name__) is type(fitted)


def test_every_form_of_pairs_gives_the_same_predictions(fitted, small):
    test = small[2]
    expected, pairs = fitted.predict(test), list(zip(test.users, test.items, strict=True))
    assert expected.shape == (len(test),)
    assert 1 <= expected.min() <= expected.max() <= 5 or not fitted.predicts_ratings
    frame = pd.DataFrame({"item_id": test.items, "user_id": test.users})
    for form in pairs, iter(pairs), np.array(pairs), frame:
        np.testing.assert_array_equal(fitted.predict(form), expected)
    assert fitted.predict([]).shape == (0,)


@functools.cache
def enough_to_divide():
    return fr.synthetic_reviews(30_000, 600, 500, words_per_review=10).split()


def test_threads_change_no_bit_where_the_work_is_really_divided(name, monkeypatch):
    divided = []

    def watched_map(team, work, tasks, *more, plain_map):
        tasks = list(tasks)
        divided.append(min(team.size, len(tasks)) > 1)
        return plain_map(team, work, tasks, *more)

    for pool in ThreadPool, NestedPool:
        monkeypatch.setattr(pool, "map", functools.partialmethod(watched_map, plain_map=pool.map))
    model = quick(name)
    if hasattr(model, "batch_size"):
        model.set_params(epochs=1, batch_size=4096)
    if hasattr(model, "word_vectors"):
        model.word_vectors = "random"
    train, _, test = enough_to_divide()
    found = {model.set_params(n_threads=n).fit(train).predict(test).tobytes() for n in (1, 3)}
    assert len(found) == 1
    assert any(divided) or name in ("globalmean", "popular")


def test_a_setting_that_a_model_has_no_use_for_is_not_taken_silently(name, small):
    model = quick(name, epochs=2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(small[0][:300])
    warned = any("no use for epochs" in str(warning.message) for warning in caught)
    assert warned == (len(model.history_) == 1)


def test_it_has_something_to_tune(name):
    assert quick(name).search_space or name in ("globalmean", "popular")


def test_integer_and_string_ids_are_one(name, small):
    train = small[0]
    model = quick(name).fit(rebuilt(train, users=[int(user[4:]) for user in train.users]))
    pairs = [(user, train.items[0]) for user in (7, "7", 7.0, "007")]
    assert len(set(model.predict(pairs[:3]).round(5))) == 1
    assert [row >= 0 for row in model.locate(pairs)[0]] == [True, True, True, False]


def test_unknown_ids_fall_back_and_are_reported(fitted, small):
    user, item = small[0].users[0], small[0].items[0]
    with pytest.warns(fr.UnknownIdWarning, match="2 of 3 rows have an unknown user"):
        predictions = fitted.predict([("new", item), ("newer", item), (user, "new")])
    assert predictions[0] == pytest.approx(predictions[1], abs=1e-5)
    with warnings.catch_warnings(action="error"):
        fitted.predict([("new", item), (user, item)])
    with pytest.raises(fr.DataError, match="unknown item"):
        fitted.predict([(user, "new"), (user, item)], unknown="error")


@only_rating_models
def test_the_best_epoch_is_restored_and_patience_stops_training(rating_model):
    fitting.best_epoch(Case(quick(rating_model)))


def test_without_patience_every_epoch_runs_and_is_reported(name, small):
    seen = []
    model = quick(name, epochs=3, patience=None).fit(small[0], on_epoch=seen.append)
    assert seen == model.history_
    assert [epoch.epoch for epoch in seen] == ([1, 2, 3] if model.iterative else [1])
    if model.predicts_ratings:
        assert all(0 < epoch.train_mse < 2 * small[0].ratings.var() for epoch in seen)


@pytest.mark.parametrize("ratings", [[4], [3, 3, 3], [1, 5, 2]])
def test_tiny_and_constant_sets(name, ratings):
    size = len(ratings)
    reviews = fr.Reviews.from_arrays(range(size), [0] * size, ratings, ["fine", "", "ok ok"][:size])
    model = quick(name).fit(reviews)
    predictions = model.predict(reviews)
    assert np.isfinite(predictions).all()
    if model.predicts_ratings:
        assert min(ratings) <= predictions.min() <= predictions.max() <= max(ratings)


@only_rating_models
def test_a_rating_model_refuses_rows_without_ratings(rating_model, small):
    unrated = rebuilt(small[1], ratings=None)
    model = quick(rating_model, epochs=1)
    for call in (
        lambda: model.fit(unrated),
        lambda: model.fit(small[1], validation=unrated),
        lambda: model.fit(small[1]).fold_in(unrated),
    ):
        with pytest.raises(fr.DataError, match=r"needs ratings.*Ranker"):
            call()


def test_every_setting_is_checked(name, small):
    for field in dataclasses.fields(quick(name)):
        for bad in -1, float("nan"), b"?":
            with pytest.raises(fr.SettingError, match=field.name):
                quick(name, **{field.name: bad}).fit(small[0])


def test_misuse_names_the_cause(name, fitted, small):
    for call, cause in [
        (lambda: quick(name).predict(small[2]), "not fitted"),
        (lambda: quick(name).fit(small[0][:0]), "training set is empty"),
        (lambda: quick(name).fit(small[0], validation=small[1][:0]), "validation set is empty"),
        (lambda: fitted.predict(("u1", "i1")), "pairs"),
        (lambda: fr.evaluate(fitted, small[2][:0]), "test set is empty"),
    ]:
        with pytest.raises(fr.FastrevError, match=cause):
            call()


def test_text_is_needed_exactly_when_declared(name, fitted, small):
    for texts in None, ["<br> !"] * len(small[0]):
        bare = rebuilt(small[0], texts=texts)
        if fitted.needs_text:
            with pytest.raises(fr.DataError, match="needs review text"):
                quick(name).fit(bare)
        elif fitted.predicts_ratings:
            assert mse(quick(name).fit(bare), small[2]) < 1.1 * small[2].ratings.var()
        else:
            assert quick(name).fit(bare).predict(small[2]).std() > 0


def test_ctrl_c_leaves_the_earlier_fit_whole(name, fitted, small):
    model = quick(name).fit(small[0])
    with pytest.raises(KeyboardInterrupt):
        model.fit(small[1], on_epoch=lambda _: signal.raise_signal(signal.SIGINT))
    np.testing.assert_array_equal(model.predict(small[2]), fitted.predict(small[2]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
@pytest.mark.skipif(sys.platform == "darwin", reason="Apple's BLAS does not survive a fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fitting_works_after_a_fork(name, fitted, small):
    model = quick(name)
    if hasattr(model, "device"):
        model.device = "cpu"  # CUDA itself does not survive a fork
    child = multiprocessing.get_context("fork").Process(target=model.fit, args=[small[0]])
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_fitting_prints_nothing(name, small, capfd):
    quick(name, n_threads=3).fit(small[0][:300])
    assert capfd.readouterr() == ("", "")
