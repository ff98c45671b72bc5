"""A batch of texts and their word vectors, in two forms that have the same operations.

On a CPU the texts are packed for the kernels. On any other device they are a padded tensor.
"""

import contextvars
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fastrev._kernels.models.textcnn import Documents
from fastrev._utils.arrays import Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.embeddings import SparseEmbedding
from fastrev.models.neural.layers.padded_convolution import PaddedPool, best_windows

TEAM: contextvars.ContextVar[ThreadPool] = contextvars.ContextVar("team")
"""The threads for the kernels. The engine sets it, since `forward` has no argument for it."""


class Texts(NamedTuple):
    """A batch of texts, each of which is a run of `tokens` with at most one part left out.

    Pass it to `embed`, or call `padded` to get the input of an `nn.Embedding`.

    Attributes
    ----------
    tokens : Tensor of shape (n_tokens,)
        All the text that the batch is cut from, as rows of the word vectors.
    starts : Tensor of shape (n_texts,)
        Where each text starts in `tokens`.
    lengths : Tensor of shape (n_texts,)
        Its number of tokens, which may be zero.
    skip_at, n_skipped : Tensor of shape (n_texts,)
        After its first `skip_at` tokens, a text jumps over `n_skipped`.
    max_length : int
        No text is longer.
    """

    tokens: Tensor
    starts: Tensor
    lengths: Tensor
    skip_at: Tensor
    n_skipped: Tensor
    max_length: int

    def padded(self) -> Tensor:
        """The tokens in a tensor of shape (n_texts, max_length), filled up with zeros."""
        positions = torch.arange(self.max_length, device=self.tokens.device)
        inside = positions < self.lengths[:, None]
        jumps = self.n_skipped[:, None] * (positions >= self.skip_at[:, None])
        at = (self.starts[:, None] + positions + jumps) * inside
        return self.tokens[at].long() * inside


def spans_of(texts: Texts) -> Int64s:
    """Texts that are on the CPU, as the rows that `Documents` takes."""
    return torch.stack([texts.starts, texts.lengths, texts.skip_at, texts.n_skipped], 1).numpy()


class PackedWords:
    """The vectors of a batch's distinct words, and its texts as numbers into them."""

    def __init__(self, table: SparseEmbedding, texts: Texts) -> None:
        self._documents = Documents(texts.tokens.numpy(), spans_of(texts), len(table.weight))
        self._vectors = table(torch.from_numpy(self._documents.distinct))
        self._team = TEAM.get()

    def pool(self, filters: Tensor) -> Tensor:
        """Each filter's largest response in each text, or -inf if the text is empty.

        `filters` has shape (n_filters, WINDOW, depth), and the result (n_texts, n_filters).
        """
        pooled: Tensor = _Pool.apply(self._vectors, filters, self._documents, self._team)
        return pooled

    def sums(self) -> Tensor:
        """Each text's sum of word vectors, of shape (n_texts, depth)."""
        sums: Tensor = _Sum.apply(self._vectors, self._documents)
        return sums

    def align(self, slots: Tensor, probes: Tensor, matrix: Tensor | None = None) -> Tensor:
        """out[r, s] = sum over t of probes[r, t] . the vector of word t in text slots[r, s].

        A `matrix` of shape (the probes' width, depth) multiplies each word vector first.
        """
        vectors = self._vectors.detach()
        if matrix is not None:
            vectors = vectors @ matrix.detach().T
        products = self._documents.align(_array(vectors), _array(slots), _array(probes), self._team)
        return torch.from_numpy(products)


class PaddedWords:
    """The tokens in a tensor of shape (n_texts, max_length), built on the device."""

    def __init__(self, table: SparseEmbedding, texts: Texts) -> None:
        self._table = table
        self._tokens = texts.padded()
        self._lengths = texts.lengths

    def pool(self, filters: Tensor) -> Tensor:
        """The same as `PackedWords.pool`."""
        words_learn = self._table.trainable and torch.is_grad_enabled()
        vectors = self._table(self._tokens) if words_learn else None
        table = self._table.weight
        pooled: Tensor = PaddedPool.apply(filters, vectors, table, self._tokens, self._lengths)
        return pooled

    def winners(self, filters: Tensor) -> Tensor:
        """The word at which each filter's best window ends, by (text, filter)."""
        return best_windows(self._table.weight, self._tokens, self._lengths, filters)[1]

    def sums(self) -> Tensor:
        """The same as `PackedWords.sums`."""
        vectors: Tensor = self._table(self._tokens)
        return vectors.sum(1)

    def align(self, slots: Tensor, probes: Tensor, matrix: Tensor | None = None) -> Tensor:
        """The same as `PackedWords.align`."""
        vectors = self._table.weight[self._tokens[slots]]
        if matrix is not None:
            probes = probes @ matrix.detach()
        return torch.einsum("rstd,rtd->rs", vectors, probes)


Words = PackedWords | PaddedWords


def embed(table: SparseEmbedding, texts: Texts) -> Words:
    """Look up the word vectors of some texts, in the form that suits the table's device.

    Parameters
    ----------
    table : SparseEmbedding
        The word vectors.
    texts : Texts
        The texts.

    Returns
    -------
    Words
        The input of a `TextCNN`. Its method `sums()` gives each text's sum of word vectors.
    """
    if uses_kernels(table.weight.device):
        return PackedWords(table, texts)
    return PaddedWords(table, texts)


def _array(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().numpy()


class _Pool(torch.autograd.Function):
    """The kernel's convolution and maximum, with its gradients."""

    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, filters: Tensor, documents: Documents, team: ThreadPool
    ) -> Tensor:
        best, winners = documents.pool(_array(vectors), _array(filters), team)
        ctx.winners = winners
        ctx.documents = documents
        ctx.team = team
        ctx.save_for_backward(vectors, filters)
        return torch.from_numpy(best)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        vectors, filters = map(_array, ctx.saved_tensors)
        gradient = _array(gradients[0])
        for_filters = torch.from_numpy(
            ctx.documents.filter_gradient(vectors, gradient, ctx.winners, ctx.team)
        )
        for_vectors = None
        if ctx.needs_input_grad[0]:
            for_vectors = torch.from_numpy(
                ctx.documents.vector_gradient(vectors, filters, gradient, ctx.winners)
            )
        return for_vectors, for_filters, None, None


class _Sum(torch.autograd.Function):
    """The kernel's sums of word vectors, with their gradient."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, documents: Documents) -> Tensor:
        ctx.vectors = _array(vectors)
        ctx.documents = documents
        return torch.from_numpy(documents.sums(ctx.vectors))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        for_vectors = ctx.documents.sums_gradient(ctx.vectors, _array(gradients[0]))
        return torch.from_numpy(for_vectors), None
