"""The convolutional text encoder of DeepCoNN, TransNets and NARRE."""

import torch
from torch import Tensor, nn

from fastrev.core.model_file import prefixed
from fastrev.models.neural.layers.dense import stored_linear
from fastrev.models.neural.layers.embeddings import Entries
from fastrev.models.neural.layers.padded_convolution import WINDOW
from fastrev.models.neural.layers.words import Words

REMEMBERED_TEXTS = 1000
"""About how many of the latest texts a `Standardiser`'s running averages cover."""

PRIOR_TEXTS = 8
ALMOST_NO_TEXTS = 1e-9  # keeps a first batch of empty texts from dividing by zero
EPSILON = 1e-4
# Real reviews' features vary by several times this. Where texts are all but the same, dividing by
# their own deviation would turn each step's drift of the filters into huge inputs.
LEAST_VARIANCE = 2e-3


class Standardiser(nn.Module):
    """Centres each feature on its batch and divides all by one deviation. Empty texts stay zero.

    Maxima over long documents are large and nearly alike, and Adam takes dozens of epochs to find
    their differences. Prediction uses running averages, so there this is one fixed linear map.
    """

    mean: Tensor
    variance: Tensor
    n_seen: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(()))
        self.register_buffer("n_seen", torch.zeros(()))

    def forward(self, features: Tensor, has_words: Tensor) -> Tensor:
        """`features` has shape (n_texts, width), and `has_words` has shape (n_texts, 1)."""
        if self.training:
            mean, variance = self._observe(features, has_words)
        else:
            mean = self.mean
            variance = self.variance
        return (features - mean) * (has_words * (variance + EPSILON).rsqrt())

    def forget(self) -> None:
        """Let the next batch replace the running averages."""
        self.n_seen.zero_()

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {"mean": self.mean, "variance": self.variance, "seen": self.n_seen}

    def _observe(self, features: Tensor, has_words: Tensor) -> tuple[Tensor, Tensor]:
        """Return a batch's mean and variance, and move the running averages towards them."""
        n_texts = has_words.sum()
        # The averages stand in for a few more texts, which steadies a tiny batch.
        n_prior = self.n_seen.clamp(ALMOST_NO_TEXTS, PRIOR_TEXTS)
        mean = (features.sum(0) + n_prior * self.mean) / (n_texts + n_prior)
        squares = ((features - mean) * has_words).square().mean(1).sum()
        variance = (squares + n_prior * self.variance) / (n_texts + n_prior)
        variance = variance.clamp(min=LEAST_VARIANCE)

        n_remembered = self.n_seen.clamp(ALMOST_NO_TEXTS, REMEMBERED_TEXTS)
        share = n_texts / (n_remembered + n_texts)
        self.mean.lerp_(mean.detach(), share)
        self.variance.lerp_(variance.detach(), share)
        self.n_seen.add_(n_texts)
        return mean, variance


class TextCNN(nn.Module):
    """Encodes a text by filters over windows of three words, their maxima, and a linear layer.

    With x_t for the vector of word t,

        feature_f = max over t of ReLU(filter_f . [x_t; x_t+1; x_t+2] + b_f)
        encoding  = W standardise(features) + g

    An empty text has features of zero.

    Parameters
    ----------
    depth : int
        The length of a word vector.
    n_filters : int
        The number of filters.
    n_outputs : int
        The length of the encoding.
    standardize : bool, default True
        Whether the features are centred and scaled. Without that, learning is several times slower.
    """

    def __init__(
        self, depth: int, n_filters: int, n_outputs: int, standardize: bool = True
    ) -> None:
        super().__init__()
        uniform = torch.empty(n_filters, WINDOW, depth).uniform_(-1, 1)
        self.filters = nn.Parameter(uniform / depth**0.5)
        self.bias = nn.Parameter(torch.zeros(n_filters))
        self.standardiser = Standardiser(n_filters) if standardize else None
        self.output = nn.Linear(n_filters, n_outputs)

    def features(self, words: Words) -> Tensor:
        """What the linear layer takes, of shape (n_texts, n_filters)."""
        # ReLU and the bias keep the order of the responses, so the maximum can come first.
        pooled = words.pool(self.filters)
        features = torch.relu(pooled + self.bias)
        if self.standardiser is not None:
            has_words = pooled[:, :1] > -torch.inf
            features = self.standardiser(features, has_words)
        return features

    def forward(self, words: Words) -> Tensor:
        """Encode what `embed` gave, into a tensor of shape (n_texts, n_outputs)."""
        encodings: Tensor = self.output(self.features(words))
        return encodings

    def stored(self) -> Entries:
        """The entries of the model file."""
        entries: Entries = {"filters": self.filters, "bias": self.bias}
        if self.standardiser is not None:
            entries |= prefixed("standardiser", self.standardiser.stored())
        return entries | prefixed("output", stored_linear(self.output))
