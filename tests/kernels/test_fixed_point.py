"""The convolution in 16 bits against the same sums in float64."""

import numpy as np
import pytest

from fastrev._kernels.models.fixed_point import MAX_DEPTH, MAX_LENGTH, SLAB, FixedVectors, Pooling
from fastrev._kernels.models.textcnn import Documents


def pooled(vectors, texts, filters):
    lengths = np.array([len(text) for text in texts])
    spans = np.zeros((len(texts), 4), np.int64)
    spans[:, 0] = lengths.cumsum() - lengths
    spans[:, 1] = lengths
    documents = Documents(np.concatenate(texts).astype(np.int32), spans, len(vectors))
    pooling = Pooling(FixedVectors(vectors), documents, len(filters))
    for first in range(0, len(filters), SLAB):
        pooling.pool(filters, first)
    return pooling


def windows_of(vectors, text):
    wide = vectors[np.pad(text, 2)].astype(float)
    return np.stack([wide[:-2], wide[1:-1], wide[2:]], 1)


@pytest.mark.parametrize(
    ("depth", "n_filters"), [(64, 100), (1, 1), (5, 5), (19, 6), (100, 27), (MAX_DEPTH, 16)]
)
def test_maxima_and_gradient_equal_the_plain_ones(instruction_set, depth, n_filters):
    rng = np.random.default_rng(depth)
    vectors = 7 * rng.standard_normal((50, depth), np.float32)
    vectors[:2] = 0
    filters = rng.standard_normal((n_filters, 3, depth), np.float32)
    filters *= np.float32(10) ** rng.integers(-6, 3, (n_filters, 1, 1))
    texts = [rng.integers(1, 50, n) for n in (0, 1, 2, 300, 0, *range(3, 40))] + [np.ones(4, int)]
    pooling = pooled(vectors, texts, filters)

    # Each product loses between 0 and 1 unit, and five deviations of their sum are allowed.
    unit = np.linalg.norm(vectors, axis=1).max() * np.linalg.norm(filters, axis=2).sum(1) / 31_000
    tolerance = (5 * np.sqrt(3 * depth / 4) + 2) * unit * (2 if depth < 8 else 1)
    slopes = rng.standard_normal(pooling.best.shape, np.float32)
    expected = np.zeros(filters.shape)
    for text, best, slope in zip(texts, pooling.best, slopes, strict=True):
        if not len(text):
            assert (best == -np.inf).all()
            continue
        windows = windows_of(vectors, text)
        responses = np.einsum("tjk,fjk->tf", windows, filters)
        assert (abs(best - responses.max(0)) < tolerance).all()
        # Either window of a near tie may win.
        slope *= (responses > responses.max(0) - 2 * tolerance).sum(0) == 1
        expected += slope[:, None, None] * windows[responses.argmax(0)]
    assert np.count_nonzero(slopes) > slopes.size / 2

    parts = [pooling.filter_gradient(slopes, *part) for part in [(0, 3), (3, 3), (3, len(texts))]]
    np.testing.assert_allclose(sum(parts), expected, atol=1e-3 * abs(expected).max())


@pytest.mark.parametrize("depth", [1, 64, MAX_DEPTH])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_possible_response_does_not_overflow(instruction_set, depth, sign):
    vectors = np.float32([[0], [sign], [0]]).repeat(depth, 1)
    filters = np.ones((2, 3, depth), np.float32)
    filters[1].flat[1:] = 0
    best = pooled(vectors, [np.ones(9, int)], filters).best[0]
    expected = [3 * depth, 1] if sign > 0 else [-depth, 0]
    assert (abs(best - expected) < 0.04 * np.array([3 * depth, 2 * depth**0.5])).all()


def test_the_last_word_of_the_longest_document_can_win():
    vectors = np.float32([[0], [-1], [2]])
    text = np.r_[np.ones(MAX_LENGTH - 1, int), 2]
    pooling = pooled(vectors, [text], np.float32([[[1], [0], [0]]]))
    gradient = pooling.filter_gradient(np.ones((1, 1), np.float32), 0, 1)
    np.testing.assert_allclose(gradient.ravel(), [2, 0, 0], atol=1e-3)


def test_a_diverged_filter_shows_and_a_dead_one_gives_zero():
    filters = np.float32([np.nan, np.inf, 0, 1e-38, 1])[:, None, None].repeat(3, 1)
    best = pooled(np.float32([[0], [1]]), [np.ones(3, int)], filters).best[0]
    np.testing.assert_allclose(best, [np.nan, np.nan, 0, 0, 3], atol=1e-3)


def test_bad_input_is_refused():
    vectors = np.float32([[0], [1]])
    filters = np.ones((2, 3, 1), np.float32)
    pooling = pooled(vectors, [np.ones(3, int)], filters)
    beyond = Documents(np.int32([2]), np.int64([[0, 1, 0, 0]]), 3)
    for call in (
        lambda: FixedVectors(np.zeros((2, MAX_DEPTH + 1), np.float32)),
        lambda: FixedVectors(vectors * np.nan),
        lambda: Pooling(FixedVectors(vectors), beyond, 1),
        lambda: pooled(vectors, [np.ones(MAX_LENGTH + 1, int)], filters),
        lambda: pooling.pool(filters[:1], 0),
        lambda: pooling.pool(filters, 2),
        lambda: pooling.filter_gradient(np.ones((1, 1), np.float32), 0, 1),
        lambda: pooling.filter_gradient(np.ones((1, 2), np.float32), 0, 2),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
