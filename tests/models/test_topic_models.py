"""TopicMF, JMARS and CMLE's ablations, on the generator's planted words."""

import numpy as np
import pytest
from helpers import mse, numeric_gradient
from quick_models import quick

import fastrev as fr
from fastrev.data.synthetic import ASPECTS, COMPLAINTS, PRAISE
from fastrev.models.cmle.ablations import equated
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax

FEELINGS = set(f"{PRAISE} {COMPLAINTS}".split())


@pytest.fixture(scope="module")
def planted():
    return fr.synthetic_reviews().split()


def aspects_found(topics):
    return sum(
        any(len(set(words.split()) & set(t)) >= 4 for t in topics) for words in ASPECTS.values()
    )


@pytest.mark.parametrize("transform", ["additive", "multiplicative"])
def test_topicmf_recovers_the_planted_topics(planted, transform):
    assert aspects_found(fr.TopicMF(transform=transform).fit(planted[0]).top_words(5)) >= 5


def test_topicmf_without_text_weight_is_mf(small):
    ours = fr.TopicMF(text_weight=0).fit(small[0]).predict(small[2])
    np.testing.assert_array_equal(ours, fr.MF(n_factors=8).fit(small[0]).predict(small[2]))


def test_jmars_recovers_the_planted_aspects_and_sentiment_words(planted):
    model = fr.JMARS(n_aspects=6).fit(planted[0])
    words = model.top_words(5)
    assert set(model.sentiment_words_) == FEELINGS
    assert aspects_found([words[f"aspect {n}"] for n in range(6)]) >= 5
    assert set(words["positive"]) < set(PRAISE.split())
    assert set(words["negative"]) < set(COMPLAINTS.split())


@pytest.mark.parametrize(
    "given",
    [
        ["Great", "hate", "unheard"],
        {"great": "ADJ", "hate": "VERB", "bass": "NOUN"},
        [("Great", "JJ"), ("hate", "VBP"), ("light", "JJ"), ("light", "NN"), ("light", "NN")],
    ],
)
def test_jmars_takes_a_word_list_or_a_taggers_output(small, given):
    assert set(quick("jmars", sentiment_words=given).fit(small[0]).sentiment_words_) == {
        "great",
        "hate",
    }


def test_jmars_refuses_words_that_cannot_be_meant(small):
    with pytest.raises(fr.SettingError, match="collection of words"):
        quick("jmars", sentiment_words="great").fit(small[0])
    with pytest.raises(fr.DataError, match="None of the sentiment_words"):
        quick("jmars", sentiment_words=["toll"]).fit(small[0])


def test_cmles_ablations_learn_from_text_only_where_they_read_it(planted):
    train, _, test = planted

    def predictions(rows, **settings):
        return quick("cmle", epochs=20, **settings).fit(rows).predict(test)

    for variant in "random_d", "random_w":
        np.testing.assert_array_equal(
            *(predictions(x, variant=variant) for x in (train, train.shuffle_texts()))
        )
    assert (predictions(train, variant="random_d") != predictions(train, variant="random_w")).any()
    baseline = mse(fr.MF().fit(train), test)
    for settings in (
        {"sampling": "nce"},
        {"variant": "lda", "alpha": 0.3},
        {"variant": "equivalence", "alpha": 1},
    ):
        assert np.mean((predictions(train, **settings) - test.ratings) ** 2) < 0.99 * baseline


def test_equivalence_passes_the_reviews_steps_through_the_softmax():
    rng, weights = np.random.default_rng(0), Factors.zeros((2, 3), 4)
    p, q, steps = (rng.normal(size=(n, 4)) for n in (2, 3, 5))
    weights.factors(0)[:], weights.factors(1)[:] = p, q
    ids, reviews = (
        (np.int32([0, 0, 1, 1, 1]), np.int32([0, 1, 0, 1, 2])),
        np.zeros((5, 4), np.float32),
    )
    with equated(reviews, weights, ids, 0.3):
        np.testing.assert_allclose(reviews, softmax(p[ids[0]] + q[ids[1]]), atol=1e-6)
        reviews[:] = steps
    for side, start in enumerate([p, q]):
        slope = numeric_gradient(lambda: (softmax(p[ids[0]] + q[ids[1]]) * steps).sum(), start)
        np.testing.assert_allclose(weights.factors(side), start + 0.3 * slope, atol=1e-5)
