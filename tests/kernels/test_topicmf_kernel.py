import numpy as np
import pytest
from helpers import numeric_gradient
from scipy.sparse import csr_array

from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.models.topicmf import ReviewWords
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax
from fastrev.models.topic_mf import with_gram


def problem(k):
    rng = np.random.default_rng(k)
    words = rng.random((4, 7)) * (rng.random((4, 7)) < 0.6)
    weights = Factors.zeros((4, 4), k)
    for side in 0, 1:
        weights.factors(side)[:] = rng.normal(0, 1, (4, k))
    ids = np.int32([0, 1, 2, 3]), np.int32([2, 0, 3, 1])
    return csr_array(words.astype(np.float32)), ids, weights, rng.random((7, k), np.float32)


@pytest.mark.parametrize("multiplicative", [False, True])
@pytest.mark.parametrize("k", [1, 8, 19])
def test_loss_steps_and_sums_equal_the_definition(instruction_set, multiplicative, k):
    words, ids, weights, phi = problem(k)
    p, q, kappa = (np.float64(x) for x in (weights.factors(0), weights.factors(1), [0.7, 1.3]))

    def theta():
        a, b = np.abs(p[ids[0]]), np.abs(q[ids[1]])
        return softmax(kappa[0] * a * b if multiplicative else kappa[0] * a + kappa[1] * b)

    def loss():
        return np.square(words.toarray() - theta() @ phi.T).sum()

    sums, reviews = (
        np.zeros_like(with_gram(phi)),
        ReviewWords(words, ids, weights.rows, k, multiplicative),
    )
    got, *for_kappa = reviews.descend(np.arange(4), with_gram(phi), kappa.tolist(), 0.5, sums)
    assert got + np.square(words.data).sum() == pytest.approx(loss(), rel=1e-4)
    np.testing.assert_allclose(for_kappa, numeric_gradient(loss, kappa), atol=1e-4)
    for side, start in enumerate([p, q]):
        np.testing.assert_allclose(
            weights.factors(side), start - numeric_gradient(loss, start) / 2, atol=1e-4
        )
    np.testing.assert_allclose(
        sums[:, :k], np.r_[words.T @ theta(), theta().T @ theta()], atol=1e-5
    )


def test_bad_input_is_refused():
    words, ids, weights, phi = problem(3)
    reviews, topics = ReviewWords(words, ids, weights.rows, 3, False), with_gram(phi)
    for call in (
        lambda: ReviewWords(words, (ids[0] + 1, ids[1]), weights.rows, 3, False),
        lambda: ReviewWords(words, ids, weights.rows, 9, False),
        lambda: reviews.descend(np.int64([4]), topics, [1, 1], 1, topics),
        lambda: reviews.descend(np.int64([0]), topics, [1, 1], 1, topics[1:]),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()


def test_blocks_cover_every_review_and_a_round_shares_no_id(team):
    rng = np.random.default_rng(0)
    ids = tuple(rng.integers(300, size=(2, 30_000), dtype=np.int32))
    blocks = ReviewBlocks(ids, rng)
    visited, n = blocks.sweep(lambda _, rows: rows, team), blocks.n_groups
    assert n > 2
    assert sorted(np.concatenate(visited)) == list(range(30_000))
    for first in range(0, n * n, n):
        for column in ids:
            used = np.concatenate([np.unique(column[rows]) for rows in visited[first : first + n]])
            assert len(used) == len(set(used))
