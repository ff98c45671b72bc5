from collections import Counter

import numpy as np
import pytest
from helpers import Stream
from plain_spans import spans_of

from fastrev._kernels.common.crew import run_job
from fastrev._kernels.text import document_bags, root_counts
from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.spans import Spans
from fastrev._kernels.text.topics import TopicDraws, sample_topics
from fastrev._utils.threads import ThreadPool

N_DOCUMENTS = 7
N_WORDS = 150


def corpus(rng):
    """Texts with rare and very common words, their documents, and each document's words."""
    texts = [rng.zipf(1.3, length) % (N_WORDS + 1) for length in rng.integers(200, size=20)]
    texts += [np.arange(N_WORDS), np.full(600, 3)]  # more than the kernel's buffers hold
    owners = rng.integers(N_DOCUMENTS - 1, size=len(texts), dtype=np.int32)  # the last is empty
    documents = [
        Counter(
            word for n in np.flatnonzero(owners == document) for word in texts[n] if word < N_WORDS
        )
        for document in range(N_DOCUMENTS)
    ]
    return spans_of(texts, N_WORDS), owners, documents


def uniforms_of(stream):
    while True:
        bits = stream.bits()
        yield bits % 2**24 / 2**24
        yield (bits >> 32) % 2**24 / 2**24


@pytest.mark.parametrize("k", [1, 5, 8, 10, 19, 32])
def test_sampling_matches_a_plain_draw_per_token(instruction_set, team, k):
    seed = 5
    rng = np.random.default_rng(k)
    spans, owners, documents = corpus(rng)
    theta = rng.dirichlet(np.ones(k), N_DOCUMENTS)
    phi = rng.random((N_WORDS, k))

    expected_by_document = np.zeros((N_DOCUMENTS, k), int)
    expected_by_word = np.zeros((N_WORDS, k), int)
    uniforms = uniforms_of(Stream(seed, 0))
    for document, counts in enumerate(documents):
        for word in sorted(counts, key=lambda word: min(counts[word], 16)):
            cumulative = np.cumsum(theta[document] * phi[word])
            points = np.fromiter(uniforms, float, counts[word]) * cumulative[-1]
            drawn = np.bincount(np.searchsorted(cumulative, points, side="right"), minlength=k)
            expected_by_document[document] += drawn
            expected_by_word[word] += drawn

    bags = DocumentBags(spans, owners, N_DOCUMENTS, team)
    by_document, by_word = sample_topics(bags, theta, phi, seed, team)
    np.testing.assert_array_equal(by_document, expected_by_document)
    np.testing.assert_array_equal(by_word, expected_by_word)


def test_batches_draw_independently_and_alike_at_any_thread_count(monkeypatch):
    monkeypatch.setattr(document_bags, "TOKENS_PER_TASK", 3000)
    spans = spans_of([np.arange(3000) % 7] * 20, 7)
    results = []
    for n_threads in 1, 3:
        with ThreadPool(n_threads) as team:
            bags = DocumentBags(spans, np.arange(20, dtype=np.int32), 20, team)
            results.append(
                np.vstack(sample_topics(bags, np.ones((20, 4)), np.ones((7, 4)), 0, team))
            )
    np.testing.assert_array_equal(*results)
    by_document, by_word = np.split(results[0], [20])
    assert len(np.unique(by_document, axis=0)) == 20
    np.testing.assert_array_equal(by_document.sum(axis=0), by_word.sum(axis=0))


@pytest.mark.parametrize("width", [1, 12, 19])
def test_products_with_the_root_counts_match_dense_ones(instruction_set, team, monkeypatch, width):
    monkeypatch.setattr(document_bags, "TOKENS_PER_TASK", 300)
    monkeypatch.setattr(root_counts, "TOKENS_PER_TASK", 700)
    rng = np.random.default_rng(width)
    spans, owners, documents = corpus(rng)
    chosen = np.array([0, 2, 3, 5, 6])
    dense = np.sqrt([[documents[n][word] for word in range(N_WORDS)] for n in chosen])
    roots = root_counts.RootCounts(DocumentBags(spans, owners, N_DOCUMENTS, team), chosen, team)
    of_documents, of_words = (rng.random((n, width), np.float32) for n in dense.shape)
    np.testing.assert_allclose(roots.by_word(of_documents), dense.T @ of_documents, rtol=1e-5)
    np.testing.assert_allclose(roots.by_document(of_words), dense @ of_words, rtol=1e-5)


def test_sampled_shares_are_the_exact_posterior(team):
    theta = np.array([[0.5, 0.3, 0.2]])
    phi = np.array([[0.1, 0.6, 0.0], [0.9, 0.4, 1.0]])
    bags = DocumentBags(spans_of([np.arange(200_000) % 2], 2), np.int32([0]), 1, team)
    posterior = theta * phi / (theta * phi).sum(axis=1, keepdims=True)
    _, by_word = sample_topics(bags, theta, phi, 0, team)
    np.testing.assert_allclose(by_word / 100_000, posterior, atol=0.005)


def test_bad_input_is_refused(team):
    spans = spans_of([np.arange(3)], 3)
    bags = DocumentBags(spans, np.int32([0]), 1, team)
    for call in (
        lambda: spans_of([np.int32([7])], 3),
        lambda: Spans(np.int32([0]), np.int64([0]), np.int64([2]), np.int32([0]), 1),
        lambda: spans.bags(np.int64([4]), np.int64([0, 1])),
        lambda: DocumentBags(spans, np.int32([2]), 1, team),
        lambda: sample_topics(bags, np.ones((1, 2)), np.ones((2, 2)), 0, team),
        lambda: run_job(TopicDraws(bags, np.ones((1, 2)), np.ones((3, 2)), 0, 1), ThreadPool(2)),
        lambda: root_counts.RootCounts(bags, np.int64([1]), team),
        lambda: root_counts.RootCounts(bags, np.int64([0, 0]), team),
        lambda: root_counts.RootCounts(bags, np.int64([0]), team).by_word(np.ones((2, 1))),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
