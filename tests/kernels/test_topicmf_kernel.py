"""TopicMF's kernel against the model's definition, and the blocks in which it runs."""

import numpy as np
import pytest
from helpers import numeric_gradient
from scipy.sparse import csr_array

from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.models.topicmf import ReviewWords, TextPass
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax
from fastrev.models.topic_mf.weights import PaddedTopics

# No two reviews share an id, so each step is the gradient at the start.
IDS = np.int32([0, 1, 2, 3]), np.int32([2, 0, 3, 1])


def problem(n_topics):
    """Four reviews' vectors over seven words, the factors, and phi."""
    rng = np.random.default_rng(n_topics)
    word_vectors = rng.random((4, 7)) * (rng.random((4, 7)) < 0.6)
    weights = Factors.zeros((4, 4), n_topics)
    for side in SIDES:
        weights.factors(side)[:] = rng.normal(0, 1, (4, n_topics))
    phi = rng.random((7, n_topics), np.float32)
    return csr_array(word_vectors.astype(np.float32)), weights, phi


def step_arguments(phi, kappa, rate):
    topics = PaddedTopics.of(phi)
    return {"phi": topics.phi, "gram": topics.gram, "kappa": list(kappa), "rate": rate}


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize("n_topics", [1, 8, 19])
def test_loss_steps_and_sums_equal_the_definition(instruction_set, team, multiplicative, n_topics):
    x, weights, phi = problem(n_topics)
    first_factors = [weights.factors(side).astype(np.float64) for side in SIDES]
    kappa = np.array([0.7, 1.3])
    rate = 0.5

    def theta():
        abs_p = np.abs(first_factors[USERS][IDS[USERS]])
        abs_q = np.abs(first_factors[ITEMS][IDS[ITEMS]])
        if multiplicative:
            return softmax(kappa[0] * abs_p * abs_q)
        return softmax(kappa[0] * abs_p + kappa[1] * abs_q)

    def loss():
        return np.square(x.toarray() - theta() @ phi.T).sum()

    reviews = ReviewWords(x, IDS, weights.rows, n_topics, multiplicative)
    kernel_loss = reviews.step(np.arange(4), **step_arguments(phi, kappa, rate=0))
    text_pass = TextPass(reviews, ReviewBlocks(IDS, np.random.default_rng(0)), Crew(team))
    word_sums, topic_sums, kappa_gradient = text_pass.run(**step_arguments(phi, kappa, rate))

    assert kernel_loss + np.square(x.data).sum() == pytest.approx(loss(), rel=1e-4)
    np.testing.assert_allclose(kappa_gradient, numeric_gradient(loss, kappa), atol=1e-4)
    for side in SIDES:
        stepped = first_factors[side] - rate * numeric_gradient(loss, first_factors[side])
        np.testing.assert_allclose(weights.factors(side), stepped, atol=1e-4)
    np.testing.assert_allclose(word_sums, x.T @ theta(), atol=1e-5)
    np.testing.assert_allclose(topic_sums, theta().T @ theta(), atol=1e-5)


def test_bad_input_is_refused():
    x, weights, phi = problem(3)
    reviews = ReviewWords(x, IDS, weights.rows, 3, False)
    arguments = step_arguments(phi, kappa=[1, 1], rate=1)
    for call in (
        lambda: ReviewWords(x, (IDS[USERS] + 1, IDS[ITEMS]), weights.rows, 3, False),
        lambda: ReviewWords(x, IDS, weights.rows, 9, False),
        lambda: reviews.step(np.int64([4]), **arguments),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
    for name in "phi", "gram":
        with pytest.raises(ValueError, match="refused"):
            reviews.step(np.int64([0]), **arguments | {name: arguments[name][1:]})


def test_a_pass_in_many_blocks_visits_every_review_once(team):
    rng = np.random.default_rng(0)
    ids = tuple(rng.integers(50, size=(2, 8000), dtype=np.int32))
    x = rng.random((8000, 3), np.float32)
    reviews = ReviewWords(csr_array(x), ids, Factors.zeros((50, 50), 1).rows, 1, False)
    crew = Crew(team)
    text_pass = TextPass(reviews, ReviewBlocks(ids, rng), crew)
    arguments = step_arguments(np.ones((3, 1), np.float32), [1, 1], rate=0)
    for _ in range(2):  # the second starts afresh
        word_sums, topic_sums, _ = crew.lead(lambda: text_pass.run(**arguments))
        assert topic_sums.item() == 8000
        np.testing.assert_allclose(word_sums[:, 0], x.sum(axis=0, dtype=float), rtol=1e-5)


def test_blocks_cover_every_review_and_a_round_shares_no_id():
    rng = np.random.default_rng(0)
    ids = tuple(rng.integers(300, size=(2, 30_000), dtype=np.int32))
    blocks = ReviewBlocks(ids, rng)
    visited = np.split(blocks.rows, blocks.starts[1:-1])
    n_groups = blocks.n_groups
    assert n_groups > 2
    assert sorted(np.concatenate(visited)) == list(range(30_000))
    for shift in range(n_groups):
        concurrent = [visited[g * n_groups + (g + shift) % n_groups] for g in range(n_groups)]
        for column in ids:
            used = np.concatenate([np.unique(column[rows]) for rows in concurrent])
            assert len(used) == len(set(used))
