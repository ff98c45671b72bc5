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
from fastrev.testing import using
from fastrev.testing.case import Case

pytestmark = pytest.mark.filterwarnings("ignore::fastrev.UnknownIdWarning", "ignore:.*one pass")


@pytest.fixture(params=EVERY_MODEL, scope="module")
def name(request):
    return request.param


@pytest.fixture(scope="module")
def case(name):
    return Case(quick(name))


@pytest.fixture(scope="module")
def parts(case):
    return case.stages


@pytest.fixture(scope="module")
def fitted(case):
    return case.early


@pytest.fixture(scope="module")
def grown(case):
    return case.grown


@pytest.mark.parametrize(
    "check",
    [using.lists, using.saving, using.folding_in, using.explaining],
    ids=lambda check: check.__name__,
)
def test_it_passes_the_shipped_check(case, check):
    check(case)  # one that does not apply raises too


def test_settings_changed_after_a_fit_do_not_reach_the_file(fitted, small, tmp_path):
    changed = copy.copy(fitted).set_params(
        **{k: 3 for k in fitted.get_params() if k.startswith("n_")}
    )
    changed.save(tmp_path / "model")
    loaded = fr.load(tmp_path / "model")
    if hasattr(loaded, "device"):
        loaded.device = fitted.device
    np.testing.assert_array_equal(loaded.predict(small[2]), fitted.predict(small[2]))


def test_every_inconsistent_array_is_refused(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    with safe_open(tmp_path / "model", "numpy") as file:
        header, names = json.loads(file.metadata()["fastrev"]), file.keys()
        arrays = {name: file.get_tensor(name) for name in names}
    for name, array in arrays.items():
        faults = [np.stack([array, array]), np.zeros(array.shape, np.float16)]
        # Any boolean or int8 is sound, and so is a zero among Blend's periods.
        is_of_periods = "periods" in name and array.dtype == np.uint8
        if array.size and array.dtype not in (bool, np.int8) and not is_of_periods:
            faults.append(
                np.full_like(array, {"f": np.nan, "i": -(2**30), "u": 0}[array.dtype.kind])
            )
        for fault in faults:
            model_file.write(tmp_path / "bad", header, arrays | {name: fault})
            with pytest.raises(fr.ModelFileError, match="inconsistent"):
                fr.load(tmp_path / "bad")


def test_lists_of_everything_and_of_nothing(fitted):
    user = fitted.user_ids_[0]
    assert len(fitted.recommend(user, 999, exclude_seen=False)[0]) == len(fitted.item_ids_)
    assert list(fitted.recommend([])) == []
    assert list(fitted.recommend(user, candidates=[])) == [[]]


def test_similar_items_are_others_by_falling_similarity(grown):
    found = grown.similar_items(grown.item_ids_[-20:], 3).to_frame()
    assert len(found) > 20
    assert (found["like"] != found["item"]).all()
    assert found["score"].between(0, 1.0001).all()
    assert (found.groupby("like")["score"].diff().dropna() <= 0).all()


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


def test_a_text_models_evidence_is_made_of_the_reviews_words(grown, parts):
    user, item = parts[0].users[0], parts[0].items[5]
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
