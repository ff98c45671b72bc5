"""The word vectors that the neural models start from."""

import sys

import numpy as np
import pytest
from helpers import rebuilt
from quick_models import quick

import fastrev as fr
from fastrev.data.synthetic import ASPECTS
from fastrev.models.neural.engine.text_options import TextOptions
from fastrev.models.neural.engine.word_vectors import word_vectors


def reviews_of(texts):
    rows = np.arange(len(texts))
    return fr.Reviews.from_arrays(rows, rows, rows % 5, texts)


def test_words_that_occur_in_the_same_company_are_neighbours():
    rng = np.random.default_rng(0)
    topics = [words.split() for words in ASPECTS.values()]
    texts = [" ".join(rng.choice(topics[n % len(topics)], 30)) for n in range(1000)]
    vocabulary, vectors = word_vectors(reviews_of(texts), TextOptions(), seed=0)
    topic_of = {word: n for n, words in enumerate(topics) for word in words}
    planted = np.array([topic_of[word] for word in vocabulary.words])
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors.T
    is_same = planted[:, None] == planted
    assert cosines[is_same].min() > cosines[~is_same].max()


def test_the_vectors_are_the_same_at_any_thread_count(small):
    tables = [word_vectors(rebuilt(small[0]), TextOptions(), 0, n)[1] for n in (1, 3)]
    np.testing.assert_array_equal(*tables)


@pytest.mark.parametrize("text", ["one", "one two " * 300], ids=["one word", "two words"])
def test_repetitive_text_gives_finite_vectors(text):
    _, vectors = word_vectors(reviews_of([text] * 300), TextOptions(), seed=0)
    assert np.isfinite(vectors).all()


def test_only_a_recipe_needs_gensim(small, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setitem(sys.modules, "gensim", None)
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    train = rebuilt(small[0])
    assert quick("deepconn", epochs=1).fit(train).word_vectors_.any()
    with pytest.raises(fr.MissingExtraError, match=r"fastrev\[gensim\]"):
        fr.DeepCoNN.from_paper("sachdeva2020").check(train)
