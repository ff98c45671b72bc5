"""`update`: learning from further rows of the rating models, known ids included."""

import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import low_rank_ratings, mse, rebuilt
from quick_models import RATING_MODELS, quick

import fastrev as fr
from fastrev.core.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning")

LEARNERS = ["bias", "mf", "pmf", "hft", "cmle", "blend"]
FORMAT_1 = Path(__file__).parent / "format_1"


def new_model(name):
    return MODELS[name](**({"ranker": False, "n_factors": 16} if name == "blend" else {}))


@pytest.fixture(scope="module")
def parts():
    """Early, new and later rows. The new ones are many, and have known ids and new ones."""
    reviews = fr.synthetic_reviews(6000, 150, 140, words_per_review=12)
    early, new, later = reviews.split_by_time(fractions=(0.4, 0.15, 0.45))
    has_late_id = np.char.endswith(early.users.astype(str), "7") | (early.items == "item3")
    return early[~has_late_id], new, later


@pytest.fixture(scope="module", params=LEARNERS)
def fitted(request, parts):
    return new_model(request.param).fit(parts[0])


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


@pytest.fixture(scope="module")
def updated(fitted, parts):
    return copy.copy(fitted).update(parts[1])


def joined(*tables):
    names = "users", "items", "ratings", "texts"
    columns = [np.concatenate([getattr(table, name) for table in tables]) for name in names]
    return fr.Reviews.from_arrays(*columns)


def distance(first, second, pairs):
    return np.sqrt(np.mean((first.predict(pairs) - second.predict(pairs)) ** 2))


def ratings_by(user, items, rating):
    return fr.Reviews.from_arrays([user] * len(items), items, [rating] * len(items))


def test_an_update_recovers_most_of_a_retrains_gain(fitted, updated, parts):
    early, new, later = parts
    retrained = new_model(fitted.name()).fit(joined(early, new))
    folded = copy.copy(fitted).fold_in(new)
    gain = mse(fitted, later) - mse(retrained, later)
    assert mse(fitted, later) - mse(updated, later) > 0.75 * gain > 0
    assert mse(updated, later) < mse(folded, later)
    assert new.items[0] not in updated.recommend(new.users[0], 999)[0]


def test_many_small_updates_end_near_one_large_one(model, fitted, updated, parts):
    _, new, later = parts
    for rows in np.array_split(np.arange(len(new)), 25):
        model.update(new[rows])
    assert distance(model, updated, later) < 0.15 * distance(fitted, updated, later)


def test_rows_that_were_learned_already_change_nothing(fitted, updated, parts):
    again = copy.copy(updated).update(parts[1]).update(parts[0])
    assert again.fitted_.n_ratings == updated.fitted_.n_ratings
    assert distance(again, updated, parts[2]) < 0.02 * distance(fitted, updated, parts[2])


def test_a_hundred_lowest_ratings_move_a_user_and_one_does_not_erase_them(model, parts):
    early = parts[0]
    users = [user for user in model.user_ids_ if np.sum(early.users == user) >= 12]
    user = max(users, key=lambda user: early.ratings[early.users == user].mean())
    unseen = np.setdiff1d(model.item_ids_, early.items[early.users == user])
    pairs = [(user, item) for item in unseen[100:]]
    before = model.predict(pairs).mean()

    after_one = copy.copy(model).update(ratings_by(user, unseen[:1], 1)).predict(pairs).mean()
    assert before - 0.4 < after_one < before
    assert (
        model.update(ratings_by(user, unseen[:100], 1)).predict(pairs).mean() < 1.8 < 3.5 < before
    )


def test_a_changed_rating_replaces_the_earlier_one(model, fitted, parts):
    early = parts[0]
    own = early[early.users == early.users[0]]
    model.update(rebuilt(own, ratings=np.ones(len(own))))
    assert model.fitted_.n_ratings == len(early)
    assert model.predict(own).mean() < fitted.predict(own).mean() - 0.7
    model.update(own)
    assert distance(model, fitted, own) < 0.1


def test_rows_that_a_fold_in_only_saw_are_learned_from_an_update(model, fitted, updated, parts):
    _, new, later = parts
    model.fold_in(new).update(new)
    assert model.fitted_.n_ratings == updated.fitted_.n_ratings
    assert distance(model, updated, later) < 0.35 * distance(fitted, updated, later)


def test_a_file_a_pickle_and_any_threads_give_the_same_update(fitted, updated, parts, tmp_path):
    early, new, later = parts
    before = fitted.predict(later)
    fitted.save(tmp_path / "model")
    copies = fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))
    for model, n_threads in zip(copies, (1, 3), strict=True):
        model.set_params(n_threads=n_threads).update(new).save(tmp_path / "model")
        again = fr.load(tmp_path / "model")
        np.testing.assert_array_equal(again.predict(later), updated.predict(later))
    np.testing.assert_array_equal(fitted.predict(later), before)
    np.testing.assert_array_equal(fitted.fitted_.ratings, early.ratings)


def test_a_model_without_its_ratings_updates_nearly_as_one_with_them(model, fitted, updated, parts):
    """As after loading a file of format 1."""
    _, new, later = parts
    model._fitted = dataclasses.replace(model.fitted_, ratings=None)
    model.update(new)
    assert distance(model, updated, later) < 0.3 * distance(fitted, updated, later)


@pytest.mark.parametrize("name", ["globalmean", *LEARNERS])
def test_a_file_of_format_1_can_be_updated_and_saved(name, tmp_path):
    fr.load(FORMAT_1 / f"{name}.fastrev").save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    pairs = [("user1", item) for item in model.item_ids_]
    before = model.predict(pairs).mean()
    model.update(ratings_by("user1", [*model.item_ids_, "new"], 1)).save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    assert loaded.predict(pairs).mean() < before - (0.1 if name == "globalmean" else 0.7)
    assert list(loaded.recommend(model.user_ids_)) == list(model.recommend(model.user_ids_))


def test_bias_and_the_mean_end_where_a_retrain_does(parts):
    early, new, later = parts
    lower = rebuilt(new, ratings=new.ratings - 1)
    for model in fr.GlobalMean(), fr.Bias(l2=3):
        retrained = copy.copy(model).fit(joined(early, lower))
        model.fit(early).update(lower, check_scale=False)
        assert model.mean_ == pytest.approx(retrained.mean_)
        assert model.fitted_.scale.low == 0
        assert distance(model, retrained, later) < 0.01


@pytest.mark.parametrize("model", [fr.MF(l2=0.03), fr.PMF(l2=0.02, learning_rate=0.03)])
def test_factors_are_updated_as_well_as_biases(model):
    reviews = low_rank_ratings(size=16_000)
    is_theirs = reviews.users.astype(int) < 30
    rows = np.flatnonzero(is_theirs)
    is_early = ~is_theirs
    is_early[rows[:60]] = True
    new = reviews[rows[60:-300]]
    later = reviews[rows[-300:]]
    model = copy.copy(model).fit(reviews[is_early])
    stale = mse(model, later)
    retrained = mse(
        copy.copy(model).fit(reviews[np.setdiff1d(np.arange(16_000), rows[-300:])]), later
    )
    assert stale > 3 * retrained
    assert stale - mse(model.update(new), later) > 0.85 * (stale - retrained)


@pytest.mark.parametrize("name", ["globalmean", *LEARNERS])
def test_a_model_of_one_constant_rating_learns_from_others(name, small):
    constant = rebuilt(small[0], ratings=np.full(len(small[0]), 5))
    model = quick(name).fit(constant)
    assert set(model.update(constant[:3]).predict(constant)) == {5}
    assert mse(model.update(small[0]), small[0]) < 1.05 * small[0].ratings.var()


def test_bad_rows_are_refused_and_change_nothing(model, fitted, parts):
    new = parts[1]
    with_outlier = rebuilt(new, ratings=np.r_[55, new.ratings[1:]])
    for rows, problem in [
        (rebuilt(new, ratings=20 * new.ratings), "check_scale=False"),
        (with_outlier, "far outside"),
        (rebuilt(new, ratings=None), "needs ratings"),
        (new[:0], "is empty"),
        (new.to_frame(), "must be Reviews"),
    ]:
        with pytest.raises(fr.DataError, match=problem):
            model.update(rows)
    assert model.fitted_ is fitted.fitted_


def test_updates_from_several_threads_lose_no_row(parts):
    early, new, _ = parts
    model = fr.MF().fit(early)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(model.update, [new[start::8] for start in range(8)]))
    assert model.fitted_.seen.nnz == len(early) + len(new)


@pytest.mark.parametrize("name", RATING_MODELS)
def test_the_other_models_say_that_they_need_a_refit(name, small):
    model = quick(name)
    assert model.can_update == (model.name() in ["globalmean", *LEARNERS])
    if model.can_update:
        assert np.isfinite(model.fit(small[0]).update(small[1]).predict(small[2])).all()
    else:
        with pytest.raises(fr.FastrevError, match=r"needs a refit.*fold_in"):
            model.update(small[1])
