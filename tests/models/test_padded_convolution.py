"""A GPU's convolution: that it is exact, that the CPU's kernel agrees, and the memory it takes."""

import pytest
from quick_models import DEVICE

from fastrev._utils.threads import ThreadPool

torch = pytest.importorskip("torch")

from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402

from fastrev.models.neural.engine.runtime import computing  # noqa: E402
from fastrev.models.neural.layers import SparseEmbedding, Texts, padded_convolution  # noqa: E402
from fastrev.models.neural.layers.words import PackedWords, PaddedWords  # noqa: E402

N_WORDS = 30  # so few that windows recur within a text, and tie


@pytest.fixture(autouse=True)
def _computing():
    torch.manual_seed(0)
    with ThreadPool(1) as team, computing(team, training=True):
        yield


def problem(lengths, depth, n_filters):
    """Texts of these lengths, the word vectors, the filters and the gradient of the result."""
    lengths = torch.tensor(lengths)
    tokens = torch.randint(1, N_WORDS, (int(lengths.sum()) + 1,), dtype=torch.int32)
    zeros = torch.zeros_like(lengths)
    texts = Texts(tokens, lengths.cumsum(0) - lengths, lengths, zeros, zeros, int(lengths.max()))
    vectors = torch.cat([torch.zeros(1, depth), torch.randn(N_WORDS - 1, depth)])
    return texts, vectors, torch.randn(n_filters, 3, depth), torch.randn(len(lengths), n_filters)


def by_fastrev(path, texts, vectors, filters, upstream, trainable=True):
    table = SparseEmbedding(vectors, trainable=trainable)
    filters = filters.clone().requires_grad_()
    pooled = path(table, texts).pool(filters)
    pooled.backward(upstream * (texts.lengths > 0)[:, None])
    for_vectors = torch.zeros_like(vectors)
    for rows, gradients in table.take_gradients():
        for_vectors.index_add_(0, rows, gradients)
    return pooled.detach(), filters.grad, for_vectors[1:]


def by_autograd_in_float64(texts, vectors, filters, upstream):
    vectors, filters = (x.double().requires_grad_() for x in (vectors, filters))
    pooled = torch.full(upstream.shape, -torch.inf, dtype=torch.float64)
    for n in texts.lengths.nonzero()[:, 0]:
        words = vectors[texts.tokens[texts.starts[n] :][: texts.lengths[n]]]
        pooled[n] = torch.conv1d(words.T, filters.mT, padding=2).max(1).values
    pooled.backward(upstream.double())
    return pooled.detach(), filters.grad, vectors.grad[1:]


SHAPES = [([0, 1, 2, 3, 200, 0, 57], 64, 100), ([1], 1, 1), ([5, 300] * 9, 5, 300)]


@pytest.mark.parametrize("floats_at_once", [1, 200_000, 1 << 25])
@pytest.mark.parametrize("shape", SHAPES)
def test_in_float64_it_equals_conv1d_however_the_texts_are_divided(
    shape, floats_at_once, monkeypatch
):
    monkeypatch.setattr(padded_convolution, "FLOATS_AT_ONCE", floats_at_once)
    texts, *tensors = problem(*shape)
    found = by_fastrev(PaddedWords, texts, *(x.double() for x in tensors))
    torch.testing.assert_close(found, by_autograd_in_float64(texts, *tensors), atol=1e-12, rtol=0)


@pytest.mark.parametrize("path", [PackedWords, PaddedWords])
@pytest.mark.parametrize("shape", SHAPES)
def test_in_float32_both_paths_differ_from_float64_by_rounding_alone(instruction_set, path, shape):
    inputs = problem(*shape)
    rounding = torch.finfo(torch.float32).eps
    exact = by_autograd_in_float64(*inputs)
    for found, expected in zip(by_fastrev(path, *inputs), exact, strict=True):
        largest = expected[expected.isfinite()].abs().max()
        torch.testing.assert_close(found.double(), expected, atol=16 * rounding * largest, rtol=0)


@pytest.mark.skipif(DEVICE == "cpu", reason="FASTREV_DEVICE names no GPU")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_gpu_gives_what_the_cpu_does(shape):
    texts, *tensors = problem(*shape)
    moved_texts = Texts(*(x.to(DEVICE) for x in texts[:-1]), texts.max_length)
    found = by_fastrev(PaddedWords, moved_texts, *(x.to(DEVICE) for x in tensors))
    expected = by_fastrev(PackedWords, texts, *tensors)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0, check_device=False)


@pytest.mark.parametrize("path", [PackedWords, PaddedWords])
def test_no_texts_give_gradients_of_zero(path):
    texts, vectors, filters, upstream = problem([3], 4, 5)
    no_texts = Texts(texts.tokens, *(x[:0] for x in texts[1:-1]), texts.max_length)
    pooled, *gradients = by_fastrev(path, no_texts, vectors, filters, upstream[:0])
    assert pooled.shape == (0, 5)
    assert not any(gradient.any() for gradient in gradients)


class LargestTensor(TorchDispatchMode):
    """Notes the most bytes that the result of any one operation holds."""

    n_bytes = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            self.n_bytes = max(self.n_bytes, tensor.untyped_storage().nbytes())
        return result


@pytest.mark.parametrize("trainable", [False, True])
def test_no_tensor_and_nothing_saved_grows_with_filters_times_tokens(trainable, monkeypatch):
    monkeypatch.setattr(padded_convolution, "FLOATS_AT_ONCE", 300_000)
    n_texts, length, n_filters = 40, 500, 256
    inputs = problem([length] * n_texts, 8, n_filters)
    saved = []
    with (
        torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x),
        LargestTensor() as largest,
    ):
        by_fastrev(PaddedWords, *inputs, trainable)
    assert 0 < largest.n_bytes <= 4 * 300_000 < 4 * n_texts * length * n_filters / 15
    # Besides the weights, there are a token for each place and a winner for each filter and text.
    n_weights = sum(x.numel() for x in inputs[1:3])
    assert sum(x.numel() for x in saved) == n_weights + n_texts * (length + n_filters)
