"""Choosing among items in `recommend` and `similar_items`, and the tables that they keep."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import low_rank_ratings
from quick_models import TOP_N_MODELS, quick

import fastrev as fr
from fastrev._utils.threads import ThreadPool

EVERY_ITEM = 1000


@pytest.fixture(scope="module", params=["bias", "mf", "pmf", "itemknn", "blend", *TOP_N_MODELS])
def model(request, small):
    return quick(request.param).fit(small[0])


@pytest.mark.parametrize("method", ["recommend", "similar_items"])
@pytest.mark.parametrize("n_asked", [1, 9])
def test_a_choice_of_items_only_removes_the_others(model, method, n_asked):
    make_lists = getattr(model, method)
    asked = (model.user_ids_ if method == "recommend" else model.item_ids_)[:n_asked]
    whole = make_lists(asked, EVERY_ITEM)
    exclude = [*whole[0][:3], "never seen"]
    candidates = [*whole[0][:2], *model.item_ids_[::2]]

    def only(keep):
        return [[item for item in listed if keep(item)][:5] for listed in whole]

    assert list(make_lists(asked, 5, exclude=exclude)) == only(lambda x: x not in exclude)
    assert list(make_lists(asked, 5, exclude=exclude[0])) == only(lambda x: x != exclude[0])
    assert list(make_lists(asked, 5, candidates=candidates)) == only(lambda x: x in candidates)
    both = make_lists(asked, 5, candidates=candidates, exclude=set(exclude))
    assert list(both) == only(lambda x: x in candidates and x not in exclude)
    assert list(make_lists(asked, 5, exclude=[])) == only(bool)
    assert list(make_lists(asked, exclude=model.item_ids_)) == [[]] * n_asked
    assert list(make_lists(asked, candidates=[])) == [[]] * n_asked
    assert list(make_lists([])) == []


def test_unknown_candidates_can_be_excluded_and_are_like_nothing(model):
    user = model.user_ids_[0]
    item = model.item_ids_[0]
    listed = model.recommend(user, candidates=["a", "b"], exclude="a", unknown="ignore")
    assert list(listed) == [["b"]]
    [nearest] = model.similar_items(item, 1)[0]
    with pytest.warns(fr.UnknownIdWarning, match="'a'. They are left out"):
        assert model.similar_items(item, candidates=["a", nearest])[0] == [nearest]
    with pytest.raises(fr.DataError, match="unknown to the model"):
        model.similar_items(item, candidates=["a"], unknown="error")


def test_only_a_rating_model_orders_by_rating(model):
    user = model.user_ids_[0]
    with pytest.raises(fr.SettingError, match="by must be 'rating' or None"):
        model.recommend(user, by="stars")
    if not model.predicts_ratings:
        with pytest.raises(fr.SettingError, match="predicts no ratings"):
            model.recommend(user, by="rating")
        return
    listed = model.recommend(user, by="rating", exclude_seen=False)
    unclipped = copy.copy(model).set_params(clip=False)
    predictions = unclipped.predict([(user, item) for item in model.item_ids_])
    np.testing.assert_allclose(listed.scores[0], np.sort(predictions)[::-1][:10], atol=1e-6)


def test_similar_items_have_the_largest_cosines():
    model = fr.MF(l2=0.02).fit(low_rank_ratings())
    centred = model.item_factors_ - model.item_factors_.mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    cosines = unit[3] @ unit.T
    nearest = np.argsort(-cosines)[1:11]
    similar = model.similar_items(model.item_ids_[3])
    assert similar[0] == model.item_ids_[nearest].tolist()
    np.testing.assert_allclose(similar.scores[0], cosines[nearest], atol=1e-6)


def served(model):
    return list(model.recommend(model.user_ids_)), list(model.similar_items(model.item_ids_))


@pytest.mark.parametrize("name", ["bias", "mf"])
def test_no_table_outlives_its_fit(name, tmp_path):
    reviews = low_rank_ratings()
    is_early = reviews.items.astype(int) < 150
    model = quick(name).fit(reviews[is_early])
    size_before_serving = len(pickle.dumps(model))
    served(model)
    assert len(pickle.dumps(model)) < 1.2 * size_before_serving

    for change in (
        lambda: model.fold_in(reviews[~is_early][:500]),
        lambda: model.set_params(l2=0.01, n_threads=3),
        lambda: model.fit(reviews[::2]),
    ):
        change()
        model.save(tmp_path / "model")
        assert served(model) == served(fr.load(tmp_path / "model"))
        assert served(model) == served(pickle.loads(pickle.dumps(model)))


def test_each_list_comes_from_one_whole_fit_while_another_thread_refits():
    reviews = low_rank_ratings()
    parts = reviews[:1500], reviews[reviews.items.astype(int) < 30]
    user = str(np.intersect1d(parts[0].users, parts[1].users)[0])
    expected = [quick("mf").fit(part).recommend(user)[0] for part in parts]
    model = quick("mf").fit(parts[0])

    def refit():
        for turn in range(30):
            model.fit(parts[turn % 2])

    def serve(refitting):
        while not refitting.done():
            assert model.recommend(user)[0] in expected

    with ThreadPoolExecutor(3) as threads:
        refitting = threads.submit(refit)
        for task in [threads.submit(serve, refitting) for _ in range(2)] + [refitting]:
            task.result()


@pytest.mark.parametrize("name", ["blend", "itemknn"])
def test_a_later_change_of_threads_takes_effect(name, small, monkeypatch):
    model = quick(name, n_threads=1).fit(small[0])
    sizes = set()
    monkeypatch.setattr(ThreadPool, "__enter__", lambda team: sizes.add(team.size) or team)
    model.set_params(n_threads=3).predict(small[2], unknown="ignore")
    assert max(sizes) == 3
