import numpy as np
import pytest
from helpers import Stream

from fastrev._kernels.text import topics
from fastrev._kernels.text.spans import Spans


def spans_of(texts, n_words):
    """Each token is its own word, except that the token `n_words` is out of the vocabulary."""
    stops = np.cumsum([len(text) for text in texts])
    starts = np.r_[0, stops[:-1]]
    tokens = np.concatenate(texts).astype(np.int32)
    word_of = np.r_[np.arange(n_words), -1].astype(np.int32)
    return Spans(tokens, starts, stops, word_of, n_words)


@pytest.mark.parametrize("k", [1, 5, 8, 19, 40])
def test_sampling_matches_a_plain_draw_per_token(instruction_set, team, monkeypatch, k):
    monkeypatch.setattr(topics, "TOKENS_PER_TASK", 40)
    n_documents = 7
    n_words = 9
    seed = 5
    rng = np.random.default_rng(k)
    texts = [rng.integers(n_words + 1, size=length) for length in rng.integers(30, size=20)]
    owners = rng.integers(n_documents - 1, size=20, dtype=np.int32)  # the last document is empty
    theta = rng.dirichlet(np.ones(k), n_documents)
    phi = rng.random((n_words, k))

    expected_by_document = np.zeros((n_documents, k), int)
    expected_by_word = np.zeros((n_words, k), int)
    for document in range(n_documents):
        stream = Stream(seed, document)
        own_texts = np.flatnonzero(owners == document)
        words = [word for n in own_texts for word in texts[n] if word < n_words]
        for word in sorted(words, key=words.index):
            cumulative = np.cumsum(theta[document] * phi[word])
            topic = np.searchsorted(cumulative, stream.uniform() * cumulative[-1], side="right")
            expected_by_document[document, topic] += 1
            expected_by_word[word, topic] += 1

    sampler = topics.TopicSampler(spans_of(texts, n_words), owners, n_documents, team)
    by_document, by_word = sampler.sample(theta, phi, seed, team)
    np.testing.assert_array_equal(by_document, expected_by_document)
    np.testing.assert_array_equal(by_word, expected_by_word)


def test_sampled_shares_are_the_exact_posterior(team):
    theta = np.array([[0.5, 0.3, 0.2]])
    phi = np.array([[0.1, 0.6, 0.0], [0.9, 0.4, 1.0]])
    sampler = topics.TopicSampler(spans_of([np.arange(200_000) % 2], 2), np.int32([0]), 1, team)
    posterior = theta * phi / (theta * phi).sum(axis=1, keepdims=True)
    _, by_word = sampler.sample(theta, phi, 0, team)
    np.testing.assert_allclose(by_word / 100_000, posterior, atol=0.005)


def test_bad_input_is_refused(team):
    spans = spans_of([np.arange(3)], 3)
    sampler = topics.TopicSampler(spans, np.int32([0]), 1, team)
    for call in (
        lambda: spans_of([np.int32([7])], 3),
        lambda: Spans(np.int32([0]), np.int64([0]), np.int64([2]), np.int32([0]), 1),
        lambda: spans.bags(np.int64([4]), np.int64([0, 1])),
        lambda: topics.TopicSampler(spans, np.int32([2]), 1, team),
        lambda: sampler.sample(np.ones((1, 2)), np.ones((2, 2)), 0, team),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
