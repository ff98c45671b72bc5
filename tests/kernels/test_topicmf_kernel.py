"""TopicMF's kernel against the model's definition, and the blocks in which it runs."""

import numpy as np
import pytest
from helpers import numeric_gradient
from scipy.sparse import csr_array

from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.models.topicmf import ReviewWords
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
    return {
        "phi": topics.phi,
        "gram": topics.gram,
        "kappa": list(kappa),
        "rate": rate,
        "word_sums": np.zeros_like(topics.phi),
        "topic_sums": np.zeros_like(topics.gram),
    }


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize("n_topics", [1, 8, 19])
def test_loss_steps_and_sums_equal_the_definition(instruction_set, multiplicative, n_topics):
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
    arguments = step_arguments(phi, kappa, rate)
    kernel_loss, kappa_gradient = reviews.sgd_block(np.arange(4), **arguments)

    assert kernel_loss + np.square(x.data).sum() == pytest.approx(loss(), rel=1e-4)
    np.testing.assert_allclose(kappa_gradient, numeric_gradient(loss, kappa), atol=1e-4)
    for side in SIDES:
        stepped = first_factors[side] - rate * numeric_gradient(loss, first_factors[side])
        np.testing.assert_allclose(weights.factors(side), stepped, atol=1e-4)
    word_sums = arguments["word_sums"][:, :n_topics]
    topic_sums = arguments["topic_sums"][:, :n_topics]
    np.testing.assert_allclose(word_sums, x.T @ theta(), atol=1e-5)
    np.testing.assert_allclose(topic_sums, theta().T @ theta(), atol=1e-5)


def test_bad_input_is_refused():
    x, weights, phi = problem(3)
    reviews = ReviewWords(x, IDS, weights.rows, 3, False)
    arguments = step_arguments(phi, kappa=[1, 1], rate=1)
    for call in (
        lambda: ReviewWords(x, (IDS[USERS] + 1, IDS[ITEMS]), weights.rows, 3, False),
        lambda: ReviewWords(x, IDS, weights.rows, 9, False),
        lambda: reviews.sgd_block(np.int64([4]), **arguments),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
    for name in "phi", "gram", "word_sums", "topic_sums":
        with pytest.raises(ValueError, match="refused"):
            reviews.sgd_block(np.int64([0]), **arguments | {name: arguments[name][1:]})


def test_blocks_cover_every_review_and_a_round_shares_no_id(team):
    rng = np.random.default_rng(0)
    ids = tuple(rng.integers(300, size=(2, 30_000), dtype=np.int32))
    blocks = ReviewBlocks(ids, rng)
    visited = blocks.sweep(lambda _, rows: rows, team)
    n_groups = blocks.n_groups
    assert n_groups > 2
    assert sorted(np.concatenate(visited)) == list(range(30_000))
    for first in range(0, n_groups**2, n_groups):
        concurrent = visited[first : first + n_groups]
        for column in ids:
            used = np.concatenate([np.unique(column[rows]) for rows in concurrent])
            assert len(used) == len(set(used))
