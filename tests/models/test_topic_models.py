"""TopicMF and JMARS, on the generator's planted words."""

import numpy as np
import pytest
from quick_models import quick

import fastrev as fr
from fastrev.data.synthetic import ASPECTS, COMPLAINTS, PRAISE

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
    model = quick("jmars", sentiment_words=given).fit(small[0])
    assert set(model.sentiment_words_) == {"great", "hate"}


def test_jmars_refuses_words_that_cannot_be_meant(small):
    with pytest.raises(fr.SettingError, match="collection of words"):
        quick("jmars", sentiment_words="great").fit(small[0])
    with pytest.raises(fr.DataError, match="None of the sentiment_words"):
        quick("jmars", sentiment_words=["toll"]).fit(small[0])
