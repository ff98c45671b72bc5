"""What particular models promise once they are fitted."""

import copy

import numpy as np
import pytest
from helpers import mse
from quick_models import quick
from real_data import real_set

import fastrev as fr
from fastrev._utils import memory


@pytest.mark.parametrize(
    "model", [fr.MF(), fr.HFT(), fr.CMLE(epochs=5), fr.Blend(n_folds=3)], ids=lambda m: m.name()
)
def test_folding_in_held_out_imdb_users_recovers_most_of_a_retrain(model):
    train, _, test = real_set("imdb_5_core").split()
    new, later = (part.user_column.codes % 5 == 0 for part in (train, test))
    retrained, without = copy.copy(model).fit(train), model.fit(train[~new])
    cold, full = mse(without, test[later]), mse(retrained, test[later])
    assert cold - mse(without.fold_in(train[new]), test[later]) > 0.8 * (cold - full) > 0


@pytest.mark.parametrize("kind", [fr.HFT, fr.CMLE, fr.Blend])
def test_a_new_items_text_improves_its_predictions(kind):
    train, _, test = fr.synthetic_reviews().split(fractions=(0.7, 0.01, 0.29))
    new, later = (part.item_column.codes % 5 == 0 for part in (train, test))
    model = kind().fit(train[~new])
    real, shuffled = (
        mse(copy.copy(model).fold_in(x), test[later])
        for x in (train[new], train[new].shuffle_texts())
    )
    assert real < 0.99 * shuffled


def test_ranking_ignores_clipping_and_ties_go_to_the_more_often_rated():
    reviews = fr.Reviews.from_arrays(
        [1, 1, 1, 2, 2, 2, 3, 3, 4], list("abcabdace"), [1, 0, 0, 1, 1, 0, 1, 0, 0]
    )
    found = fr.Bias(l2=0.01).fit(reviews).recommend(2, 5, exclude_seen=False)
    assert found[0][:2] == ["a", "b"]
    assert found.scores[0, 0] > 1
    assert fr.GlobalMean().fit(reviews).recommend("new", 1, unknown="ignore")[0] == ["a"]


def test_similar_items_share_the_planted_topic():
    reviews = fr.synthetic_reviews()
    bags = (
        reviews.to_frame()
        .groupby("item")["text"]
        .agg(" ".join)
        .str.count("bass|tone|treble|loud|echo")
    )
    loudest = bags.idxmax()
    assert bags[fr.HFT().fit(reviews).similar_items(loudest)[0]].mean() > 2 * bags.mean()


def test_item_knn_is_explained_by_neighbours_that_the_user_rated(small):
    train = small[0]
    explanation = fr.ItemKNN(n_neighbors=3).fit(train).explain(train.users[0], small[2].items[0])
    neighbours = [term.split()[1] for term in explanation.terms if term.startswith("neighbour")]
    assert len(neighbours) == len(explanation.evidence) == 3
    assert set(neighbours) < set(train.items[train.users == train.users[0]])


@pytest.mark.parametrize("name", ["deepconn", "transnets++", "narre", "mpcn"])
def test_a_networks_evidence_is_quoted_from_the_pairs_own_reviews(name, small):
    train = small[0]
    user, item = train.users[0], train.items[1]
    evidence = quick(name).fit(train).explain(user, item).evidence
    own = [" | ".join(train.texts[rows]) for rows in (train.users == user, train.items == item)]
    sides = [0 if "user's" in each.kind or " of " in each.kind else 1 for each in evidence]
    assert set(sides) == {0, 1}
    assert all(each.text in own[side] for each, side in zip(evidence, sides, strict=True))


def test_factors_and_word_vectors_export_with_their_names(small):
    pytest.importorskip("gensim")
    model, (user, item) = (
        quick("cmle", clip=False).fit(small[0]),
        (small[0].users[0], small[0].items[0]),
    )
    p, q = (
        model.factor_frame(side).set_index(side).loc[x]
        for side, x in (("user", user), ("item", item))
    )
    total = model.mean_ + p["bias"] + q["bias"] + p.iloc[1:] @ q.iloc[1:]
    assert total == pytest.approx(model.predict([(user, item)])[0], abs=1e-5)
    assert model.keyed_vectors()["bass"].shape == (40,)
    assert len(model.keyed_vectors().most_similar("bass")) == 10


def test_results_convert_to_frames_and_show_ids_as_text_in_a_notebook():
    reviews = fr.Reviews.from_arrays(
        [1, 1, 2, 2, 3], ["<b>", "x", "<b>", "x", "x"], [5, 5, 4, 4, 2]
    )
    model = fr.Bias().fit(reviews)
    results = (
        model.recommend(3),
        model.explain(3, "<b>"),
        fr.evaluate(model, reviews),
        fr.compare(reviews, {"<b>": "mf"}, 2),
    )
    for result in results:
        assert len(result.to_frame())
        assert result._repr_html_().startswith("<table")
        assert "<b>" not in result._repr_html_()
    assert fr.read(reviews.to_frame()).fingerprint == reviews.fingerprint


def test_a_fit_that_cannot_fit_in_memory_says_so_before_it_starts(monkeypatch):
    assert memory.available_bytes() > 1e8
    monkeypatch.setattr(memory, "available_bytes", lambda: 1e9)
    monkeypatch.setattr(fr.HFT, "_train", None)
    reviews = fr.Reviews.from_arrays(range(20_000), range(20_000), [1] * 20_000, ["ok"] * 20_000)
    with pytest.raises(fr.NotEnoughMemoryError, match=r"needs about 3\.3 GB, and 1\.0 GB is free"):
        fr.HFT(n_factors=1024).fit(reviews)


def model_on(levels):
    ratings = np.random.default_rng(0).choice(levels, 300)
    return fr.Bias().fit(fr.Reviews.from_arrays(range(300), np.arange(300) % 60, ratings))


def newcomer(ratings):
    return fr.Reviews.from_arrays(["new"] * len(ratings), range(len(ratings)), ratings)


@pytest.mark.parametrize(
    ("levels", "ratings"),
    [
        (range(1, 6), [80]),
        (range(1, 6), [8]),
        (range(1, 6), [0, 1, 1, 0, 1, 0]),
        (range(101), [5] * 30),
        (range(101), [9, 7, 10]),
        (range(20, 101, 20), [4]),
        (range(1, 11), [1, 2, 3, 4, 5] * 12),
        ([0, 1], [5, 4]),
    ],
)
def test_ratings_on_another_scale_are_not_folded_in_unless_the_user_insists(levels, ratings):
    model = model_on(levels)
    with pytest.raises(fr.DataError, match="model's scale"):
        model.fold_in(newcomer(ratings))
    assert "new" not in model.user_ids_
    assert "new" in model.fold_in(newcomer(ratings), check_scale=False).user_ids_


@pytest.mark.parametrize(
    ("levels", "ratings"),
    [
        (range(1, 6), [1] * 60),
        (range(1, 11), [1, 2, 1, 3, 5]),
        (range(101), [5]),
        (range(101), [0] * 30),
        (range(101), [5, 3, 60]),
        ([4, 5], [1, 5]),
        ([*[1, 2, 3] * 30, 9, 30, 90, 300], [1, 2, 5, 1]),
    ],
)
def test_a_harsh_newcomer_is_folded_in(levels, ratings):
    assert "new" in model_on(levels).fold_in(newcomer(ratings)).user_ids_


def test_even_one_unknown_candidate_is_named(small):
    model, candidates = fr.MF().fit(small[0]), ["Product code", *set(small[0].items)]
    with pytest.warns(fr.UnknownIdWarning, match="1 of 61 candidates.*'Product code'"):
        model.recommend("user1", candidates=candidates)
    with pytest.raises(fr.DataError, match="'Product code'"):
        model.recommend("user1", candidates=candidates, unknown="error")
