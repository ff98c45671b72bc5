import numpy as np
import pytest
from helpers import Stream, numeric_gradient, training_of
from scipy.optimize import rosen, rosen_der
from scipy.special import log_softmax

import fastrev as fr
from fastrev._kernels.common import lbfgs
from fastrev._kernels.common.vectors import axpy_dot
from fastrev._kernels.text import topics
from fastrev._kernels.text.spans import Spans
from fastrev.models.hft.objective import Objective


@pytest.mark.parametrize("k", [1, 3, 8, 19])
@pytest.mark.parametrize("side", [0, 1])
def test_loss_and_gradient_match_the_papers_objective(instruction_set, team, k, side):
    rng, training = np.random.default_rng(0), training_of(fr.synthetic_reviews(25, 6, 5), team)
    penalties = [rng.random(size) for size in training.sizes]
    objective = Objective(training, side, k, penalties, [0.7, 1.3])
    objective.weighted_counts[:] = rng.integers(5, size=objective.weighted_counts.shape)
    point, gradient = objective.zeros().vector, objective.zeros().vector
    free = objective.preconditioner(objective.view(point)).vector > 0
    point[free] = rng.normal(0, 0.5, free.sum())
    exact = point.astype(float)

    def papers_loss():
        parameters = objective.view(exact)
        kappa = np.exp(parameters.log_kappa)
        factors = [parameters.factors[s] * kappa ** (-1 if s == side else 1) for s in (0, 1)]
        biases, (users, items) = parameters.biases, training.ids
        scores = (
            biases[0][users] + biases[1][items] + (factors[0][users] * factors[1][items]).sum(1)
        )
        loss = np.sum((scores - training.ratings) ** 2)
        loss += sum(penalties[s] @ (factors[s] ** 2).sum(axis=1) for s in (0, 1))
        loss += 0.7 * biases[0] @ biases[0] + 1.3 * biases[1] @ biases[1]
        return loss - np.sum(objective.weighted_counts * log_softmax(kappa * factors[side], axis=1))

    assert objective(point, gradient) == pytest.approx(papers_loss(), rel=1e-5)
    np.testing.assert_allclose(gradient, numeric_gradient(papers_loss, exact), atol=1e-4, rtol=1e-4)


def spans_of(texts, n_words):
    stops = np.cumsum([len(text) for text in texts])
    tokens = np.concatenate(texts).astype(np.int32)
    word_of = np.r_[np.arange(n_words), -1].astype(np.int32)
    return Spans(tokens, np.r_[0, stops[:-1]], stops, word_of, n_words)


@pytest.mark.parametrize("k", [1, 5, 8, 19, 40])
def test_sampling_matches_a_plain_draw_per_token(instruction_set, team, monkeypatch, k):
    monkeypatch.setattr(topics, "TOKENS_PER_TASK", 40)
    rng = np.random.default_rng(k)
    texts = [rng.integers(10, size=n) for n in rng.integers(30, size=20)]  # 9 is out of vocabulary
    owners = rng.integers(6, size=20, dtype=np.int32)
    theta, phi = rng.dirichlet(np.ones(k), 7), rng.random((9, k))
    by_document, by_word = np.zeros((7, k), int), np.zeros((9, k), int)
    for d in range(7):
        stream = Stream(5, d)
        words = [w for n in np.flatnonzero(owners == d) for w in texts[n] if w < 9]
        for word in sorted(words, key=words.index):
            edges = np.cumsum(theta[d] * phi[word])
            topic = np.searchsorted(edges, stream.uniform() * edges[-1], side="right")
            by_document[d, topic] += 1
            by_word[word, topic] += 1
    got = topics.TopicSampler(spans_of(texts, 9), owners, 7, team).sample(theta, phi, 5, team)
    np.testing.assert_array_equal(got[0], by_document)
    np.testing.assert_array_equal(got[1], by_word)


def test_sampled_shares_are_the_exact_posterior(team):
    theta, phi = np.array([[0.5, 0.3, 0.2]]), np.array([[0.1, 0.6, 0.0], [0.9, 0.4, 1.0]])
    sampler = topics.TopicSampler(spans_of([np.arange(200_000) % 2], 2), np.int32([0]), 1, team)
    posterior = theta * phi / (theta * phi).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(sampler.sample(theta, phi, 0, team)[1] / 1e5, posterior, atol=0.005)


def test_the_fused_step_matches_numpy(instruction_set):
    out, base, step, probe = np.random.default_rng(0).normal(size=(4, 1208)).astype(np.float32)
    assert axpy_dot(out, base, 0.3, step, probe) == pytest.approx(
        (base + 0.3 * step) @ probe, rel=1e-4
    )
    np.testing.assert_allclose(out, base + 0.3 * step, atol=1e-6)


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    def objective(point, gradient):
        gradient[:] = rosen_der(point.astype(float))
        return rosen(point.astype(float))

    point = np.zeros(8, np.float32)
    assert lbfgs.minimise(objective, point, np.full(8, 0.01, np.float32), 150) < 1e-6
    np.testing.assert_allclose(point, 1, atol=1e-2)


def test_bad_input_is_refused(team):
    spans, one = spans_of([np.arange(3)], 3), np.zeros(8, np.float32)
    sampler = topics.TopicSampler(spans, np.int32([0]), 1, team)
    for call in (
        lambda: spans_of([np.int32([7])], 3),
        lambda: Spans(np.int32([0]), np.int64([0]), np.int64([2]), np.int32([0]), 1),
        lambda: spans.bags(np.int64([4]), np.int64([0, 1])),
        lambda: topics.TopicSampler(spans, np.int32([2]), 1, team),
        lambda: sampler.sample(np.ones((1, 2)), np.ones((2, 2)), 0, team),
        lambda: axpy_dot(one, one, 1, one[:4], one),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()


def test_lbfgs_leaves_the_objective_at_its_result_after_a_search_that_fails():
    point, visited = np.zeros(8, np.float32), []

    def cliff(at, gradient):
        visited.append(at.copy())
        gradient[:] = 1
        return float(at.any())

    assert lbfgs.minimise(cliff, point, np.ones(8, np.float32), 5) == 0
    assert len(visited) > 2
    np.testing.assert_array_equal(visited[-1], point)
