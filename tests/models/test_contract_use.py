"""What every fitted model promises: saving, recommending, folding in, explaining."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import rebuilt
from quick_models import EVERY_MODEL, quick
from safetensors import safe_open
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GridSearchCV, cross_val_score

import fastrev as fr
from fastrev.core import model_file

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning", "ignore:.*one pass")


@pytest.fixture(params=EVERY_MODEL, scope="module")
def name(request):
    return request.param


@pytest.fixture(scope="module")
def parts(small):
    """Known rows, rows with new users, and rows with new items and more new users."""
    train = small[0]
    users, items = (np.array([int(x[4:]) for x in ids]) for ids in (train.users, train.items))
    later = (items >= 52) | (users >= 76)
    return train[~later & (users < 70)], train[~later & (users >= 70)], train[later]


@pytest.fixture(scope="module")
def fitted(name, parts):
    return quick(name).fit(parts[0])


@pytest.fixture(scope="module")
def grown(fitted, parts):
    return copy.copy(fitted).fold_in(parts[1]).fold_in(parts[2])


def every_pair(model):
    return [(user, item) for user in model.user_ids_ for item in model.item_ids_]


def test_a_loaded_model_does_all_that_the_saved_one_did(fitted, grown, parts, tmp_path):
    for model in fitted, grown:
        model.save(tmp_path / "model")
        loaded, pairs = fr.load(tmp_path / "model"), [*every_pair(grown), ("new", "new")]
        assert (type(loaded), loaded.history_) == (type(model), model.history_)
        np.testing.assert_array_equal(loaded.predict(pairs), model.predict(pairs))
        assert list(loaded.recommend(model.user_ids_)) == list(model.recommend(model.user_ids_))
        assert loaded.explain(*pairs[0]) == model.explain(*pairs[0])
        if model is fitted:
            again = loaded.fold_in(parts[1]).fold_in(parts[2]).predict(pairs)
            np.testing.assert_allclose(again, grown.predict(pairs), atol=1e-5)


def test_settings_changed_after_a_fit_do_not_reach_the_file(fitted, small, tmp_path):
    changed = copy.copy(fitted).set_params(
        **{k: 3 for k in fitted.get_params() if k.startswith("n_")}
    )
    changed.save(tmp_path / "model")
    np.testing.assert_array_equal(
        fr.load(tmp_path / "model").predict(small[2]), fitted.predict(small[2])
    )


def test_every_inconsistent_array_is_refused(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    with safe_open(tmp_path / "model", "numpy") as file:
        header, names = json.loads(file.metadata()["fastrev"]), file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
    for name, array in arrays.items():
        faults = [np.stack([array, array]), np.zeros(array.shape, np.float16)]
        if array.size and array.dtype not in (bool, np.int8):  # any value of those is sound
            faults.append(
                np.full_like(array, {"f": np.nan, "i": -(2**30), "u": 0}[array.dtype.kind])
            )
        for fault in faults:
            model_file.write(tmp_path / "bad", header, arrays | {name: fault})
            with pytest.raises(fr.ModelFileError, match="inconsistent"):
                fr.load(tmp_path / "bad")


@pytest.mark.parametrize(
    "among", [None, ["item3", "item1", "item3", "new", *(f"item{n}" for n in range(20, 29))]]
)
def test_recommendations_are_the_best_unclipped_scores_not_yet_seen(fitted, parts, among):
    users, unclipped = [*fitted.user_ids_[:9], "new"], copy.copy(fitted).set_params(clip=False)
    found, seen = (
        fitted.recommend(
            users, 11, candidates=among, by="rating" if fitted.predicts_ratings else None
        ),
        set(zip(parts[0].users, parts[0].items, strict=True)),
    )
    for user, items, scores in zip(users, found, found.scores, strict=True):
        allowed = [x for x in set(among or fitted.item_ids_) if (user, x) not in seen]
        assert len(set(items) & set(allowed)) == len(items) == min(11, len(allowed))
        best = np.sort(unclipped.predict([(user, x) for x in allowed]))[::-1][:11]
        for got in scores[: len(items)], unclipped.predict([(user, x) for x in items]):
            np.testing.assert_allclose(got, best, atol=1e-5)
    assert len(fitted.recommend(users[0], 999, exclude_seen=False)[0]) == len(fitted.item_ids_)
    assert list(fitted.recommend([])) == []
    assert list(fitted.recommend(users[0], candidates=[])) == [[]]


def test_similar_items_are_others_by_falling_similarity(grown):
    found = grown.similar_items(grown.item_ids_[-20:], 3).to_frame()
    assert len(found) > 20
    assert (found["like"] != found["item"]).all()
    assert found["score"].between(0, 1.0001).all()
    assert (found.groupby("like")["score"].diff().dropna() <= 0).all()


def test_folding_in_moves_no_existing_prediction(fitted, grown, parts):
    first = copy.copy(fitted).fold_in(parts[1])
    for earlier in fitted, first:
        pairs = [*every_pair(earlier), ("new", "item1"), ("user1", "new")]
        np.testing.assert_array_equal(grown.predict(pairs), earlier.predict(pairs))
    grown.predict(parts[2], unknown="error")
    assert parts[2].items[0] not in grown.recommend(parts[2].users[0], 999)[0]


def test_folding_in_learns_from_ratings_and_from_text(name, fitted, parts):
    rows = parts[2]

    def predictions(**changes):
        return (
            copy.copy(fitted).set_params(clip=False).fold_in(rebuilt(rows, **changes)).predict(rows)
        )

    high, low = (predictions(ratings=np.full(len(rows), x), texts=None).mean() for x in (5, 1))
    assert high > low or name in ("globalmean", "deepconn", "transnets", "mpcn", "popular", "ease")
    reads_text = fitted.needs_text and getattr(fitted, "variant", "full") == "full"
    assert (predictions(texts=rows.texts[::-1]) != predictions()).any() or not reads_text


def test_an_explanations_terms_sum_to_the_prediction(grown, parts):
    user, item = parts[0].users[0], parts[0].items[5]
    for pair in (
        (user, item),
        (parts[2].users[0], parts[2].items[0]),
        (user, "new"),
        ("new", item),
        ("new", "new"),
    ):
        explanation = grown.explain(*pair)
        assert explanation.prediction == grown.predict([pair])[0]
        assert sum(explanation.terms.values()) == pytest.approx(explanation.prediction, abs=1e-5)
        json.dumps(explanation.to_dict())
    if grown.needs_text and getattr(grown, "variant", "full") == "full":
        words, evidence = set(" ".join(parts[0].texts).split()), grown.explain(user, item).evidence
        assert evidence
        assert all(set(each.text.split()) <= words for each in evidence)


def test_scikit_learn_can_clone_search_and_cross_validate(name, fitted, parts):
    frame, model = parts[0].to_frame(), clone(fitted)
    pairs, ratings = frame[["user", "item", "text", "time"]], frame["rating"]
    assert is_regressor(model) == model.predicts_ratings
    assert not hasattr(model, "history_")
    np.testing.assert_array_equal(
        model.fit(X=pairs, y=ratings).predict(X=pairs), fitted.predict(parts[0])
    )
    if not model.predicts_ratings:
        return
    assert model.score(X=pairs, y=ratings) == fitted.score(pairs, ratings)
    model.set_params(epochs=1)
    assert np.isfinite(
        cross_val_score(model, pairs.to_numpy()[:200, :3], ratings[:200], cv=2)
    ).all()
    search = GridSearchCV(model, {"clip": [True]}, cv=2, scoring="neg_mean_squared_error")
    assert search.fit(pairs[:200], ratings[:200]).best_score_ < 0


def test_threads_and_a_pickle_get_the_same_predictions(name, fitted, parts, small):
    fresh, expected = quick(name).fit(parts[0]), fitted.predict(small[2])
    with ThreadPoolExecutor(4) as threads:
        for got in threads.map(fresh.predict, [small[2]] * 8):
            np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fresh)).predict(small[2]), expected)


def test_folding_in_from_several_threads_loses_no_one(fitted):
    model, items = copy.copy(fitted), fitted.item_ids_[:2]
    newcomers = [
        fr.Reviews.from_arrays([f"new{n}"] * 2, items, [2, 4], ["fine", "good"]) for n in range(12)
    ]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(model.fold_in, newcomers))
    assert set(model.user_ids_) - set(fitted.user_ids_) == {f"new{n}" for n in range(12)}
    assert len(pickle.loads(pickle.dumps(model)).user_ids_) == len(model.user_ids_)
