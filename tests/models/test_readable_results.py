"""What models show to people: HFT's symbols, the terms of an explanation, and lists of words."""

import numpy as np
import pytest
from helpers import rebuilt
from quick_models import quick
from scipy.special import softmax

import fastrev as fr
from fastrev.core.registry import MODELS

STOP_WORDS = ["the", "and", "i've", "it's", "was", "of"]


@pytest.mark.parametrize("l2", [None, 1.0])
@pytest.mark.parametrize("topics", ["item", "user"])
def test_hfts_attributes_obey_their_equations_in_the_ratings_own_units(small, topics, l2, tmp_path):
    train = rebuilt(small[0], ratings=20 * small[0].ratings)
    fr.HFT(topics=topics, n_factors=4, epochs=3, l2=l2).fit(train).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    model.fold_in(fr.Reviews.from_arrays(["new"], ["new"], [80], [train.texts[0]]))
    model.topics = "a setting that was changed after the fit"

    gamma = getattr(model, f"{topics}_factors_")
    logits = model.kappa_ * model.anchors_
    if l2:
        np.testing.assert_allclose(model.anchors_, gamma)
        c = 0
    else:
        c = np.log(model.topic_shares_[0]) - logits[0]
    np.testing.assert_allclose(model.topic_shares_, softmax(logits + c, axis=1))
    assert model.topic_shares_.std() > 0.01
    assert model.topic_words_.shape == (4, len(model.vocabulary_))
    np.testing.assert_allclose(model.topic_words_.sum(axis=1), 1, rtol=1e-4)


def test_item_knns_means_are_those_of_the_training_ratings(small):
    train = small[0]
    model = fr.ItemKNN().fit(train)
    by_user = [train.ratings[train.users == user].mean() for user in model.user_ids_]
    by_item = [train.ratings[train.items == item].mean() for item in model.item_ids_]
    np.testing.assert_allclose(model.user_means_, by_user, rtol=1e-6)
    np.testing.assert_allclose(model.item_means_, by_item, rtol=1e-6)


@pytest.mark.parametrize("name", list(MODELS))
def test_an_explanation_has_no_term_that_is_zero_and_still_adds_up(name, small):
    model = quick(name).fit(small[0])
    user, item = small[0].users[0], small[0].items[0]
    for pair in (user, item), (user, "new"), ("new", item), ("new", "new"):
        explanation = model.explain(*pair, unknown="ignore")
        assert all(abs(term) > 1e-8 for term in explanation.terms.values())
        assert sum(explanation.terms.values()) == pytest.approx(explanation.prediction, abs=1e-4)


def test_factors_that_hardly_move_a_rating_are_shown_as_one_term(small):
    train = small[0]
    model = fr.MF(l2=2).fit(train)
    terms = model.explain(train.users[0], train.items[0]).terms
    assert [name for name in terms if name.startswith("factor")] == []
    assert len(fr.MF(l2=0).fit(train).explain(train.users[0], train.items[0]).terms) > 8


@pytest.mark.parametrize("name", ["hft", "topicmf-multiplicative", "jmars"])
def test_topics_have_no_stop_words_even_where_those_set_some_items_apart(name, small):
    train = small[0]
    has_them = np.isin(train.items, np.unique(train.items)[::4])
    filler = " " + " ".join(STOP_WORDS * 3)
    texts = np.where(has_them, train.texts + filler, train.texts)
    model = quick(name).fit(rebuilt(train, texts=texts))

    lists = model.top_words(8)
    lists = list(lists.values() if isinstance(lists, dict) else lists)
    evidence = model.explain(train.users[has_them][0], train.items[has_them][0]).evidence
    lists += [each.text.split() for each in evidence]
    assert {len(words) for words in lists} == {8}
    assert not set(STOP_WORDS) & {word for words in lists for word in words}
