"""The layers that read tokens: a kernel on the CPU, and plain padded PyTorch on any device."""

from typing import Any

import torch
from torch import Tensor, nn

from fastrev._kernels.models.textcnn import Documents
from fastrev.models.neural.corpus import Texts
from fastrev.models.neural.runtime import TEAM
from fastrev.models.neural.tables import Table

_PRIOR_TEXTS, REMEMBERED_TEXTS, _SMALLEST_VARIANCE = 8, 1000, 1e-4
# Real reviews' features vary by several times this. Where texts are all but the same, dividing by
# their own deviation would turn each step's drift of the filters into huge inputs.
_VARIANCE_OF_LIKE_TEXTS = 2e-3


def _array(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().numpy()


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, filters: Tensor, documents: Documents) -> Tensor:
        ctx.team = TEAM.get()
        best, ctx.winners = documents.pool(_array(vectors), _array(filters), ctx.team)
        ctx.documents = documents
        ctx.save_for_backward(vectors, filters)
        return torch.from_numpy(best)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        vectors, filters, gradient = map(_array, (*ctx.saved_tensors, *gradients))
        for_filters = ctx.documents.filter_gradient(vectors, gradient, ctx.winners, ctx.team)
        if not ctx.needs_input_grad[0]:
            return None, torch.from_numpy(for_filters), None
        for_vectors = ctx.documents.vector_gradient(vectors, filters, gradient, ctx.winners)
        return torch.from_numpy(for_vectors), torch.from_numpy(for_filters), None


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, documents: Documents) -> Tensor:
        ctx.vectors, ctx.documents = _array(vectors), documents
        return torch.from_numpy(documents.sums(ctx.vectors))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return torch.from_numpy(ctx.documents.sums(ctx.vectors, _array(gradients[0]))), None


class PackedWords:
    """The vectors of a batch's distinct words, and the documents as numbers into them."""

    def __init__(self, table: Table, texts: Texts) -> None:
        self.documents = Documents(texts.tokens.numpy(), texts.spans.numpy(), len(table.weight))
        self.vectors, self._team = table(torch.from_numpy(self.documents.distinct)), TEAM.get()

    def pool(self, filters: Tensor) -> Tensor:
        pooled: Tensor = _Pool.apply(self.vectors, filters, self.documents)
        return pooled

    def sums(self) -> Tensor:
        sums: Tensor = _Sum.apply(self.vectors, self.documents)
        return sums

    def align(self, slots: Tensor, probes: Tensor) -> Tensor:
        arrays = _array(self.vectors), _array(slots), _array(probes)
        return torch.from_numpy(self.documents.align(*arrays, self._team))


class PaddedWords:
    """The same operations on a (documents, positions, depth) tensor, built on the device."""

    def __init__(self, table: Table, texts: Texts) -> None:
        self.vectors, self._lengths = table(texts.padded()), texts.spans[:, 1, None]

    def pool(self, filters: Tensor) -> Tensor:
        return self.responses(filters).max(1).values

    def responses(self, filters: Tensor) -> Tensor:
        """By (document, window, filter), and -inf where a window holds no word."""
        # A matrix product, since cuDNN's convolution rounds to TF32 and varies with the batch.
        wide = nn.functional.pad(self.vectors, (0, 0, 2, 2))
        windows = torch.cat([wide[:, :-2], wide[:, 1:-1], wide[:, 2:]], 2)
        position = torch.arange(windows.shape[1], device=wide.device)
        outside = (position >= self._lengths + 2) | (self._lengths == 0)
        responses = nn.functional.linear(windows, filters.flatten(1))
        return responses.masked_fill(outside[:, :, None], -torch.inf)

    def sums(self) -> Tensor:
        sums: Tensor = self.vectors.sum(1)
        return sums

    def align(self, slots: Tensor, probes: Tensor) -> Tensor:
        """out[r, s] = sum over t of probes[r, t] @ the vector of word t in text slots[r, s]."""
        return torch.einsum("rstd,rtd->rs", self.vectors.detach()[slots], probes)


Words = PackedWords | PaddedWords


def embed(table: Table, texts: Texts) -> Words:
    return (PackedWords if table.weight.is_cpu else PaddedWords)(table, texts)


class Standardiser(nn.Module):
    """Centres each feature on its batch and divides all by one deviation; empty texts stay zero.

    Maxima over long documents are large and nearly alike, and Adam takes dozens of epochs to find
    their differences. Prediction uses running averages, so there this is one fixed linear map.
    """

    mean: Tensor
    variance: Tensor
    seen: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(()))
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        mean, variance = self.mean, self.variance
        if self.training:
            n = present.sum()
            # The averages stand in for a few more texts, which steadies a tiny batch.
            prior = self.seen.clamp(1e-9, _PRIOR_TEXTS)
            mean = (features.sum(0) + prior * mean) / (n + prior)
            squares = ((features - mean) * present).square().mean(1).sum()
            variance = (squares + prior * variance) / (n + prior)
            variance = variance.clamp(min=_VARIANCE_OF_LIKE_TEXTS)
            share = n / (self.seen.clamp(1e-9, REMEMBERED_TEXTS) + n)
            self.mean = self.mean.lerp(mean.detach(), share)
            self.variance = self.variance.lerp(variance.detach(), share)
            self.seen = self.seen + n
        return (features - mean) * (present * (variance + _SMALLEST_VARIANCE).rsqrt())


class Encoder(nn.Module):
    """Filters of width 3, ReLU, the maximum over positions, then a linear layer."""

    def __init__(self, depth: int, n_filters: int, n_factors: int, standardize: bool) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.empty(n_filters, 3, depth).uniform_(-1, 1) / depth**0.5)
        self.bias = nn.Parameter(torch.zeros(n_filters))
        self.standardiser = Standardiser(n_filters) if standardize else None
        self.output = nn.Linear(n_filters, n_factors)

    def features(self, words: Words) -> Tensor:
        pooled = words.pool(self.filters)
        features = torch.relu(pooled + self.bias)
        if self.standardiser:
            features = self.standardiser(features, pooled[:, :1] > -torch.inf)
        return features

    def forward(self, words: Words) -> Tensor:
        encoded: Tensor = self.output(self.features(words))
        return encoded
