"""The layers that work on plain vectors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fastrev._kernels.models.dropout import dropout_mask
from fastrev._utils.arrays import Float32s
from fastrev.core.model_file import prefixed
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.embeddings import Entries

IMPOSSIBLE = -1e30
"""A logit that gets no weight. It is finite, so that a softmax over nothing else is not NaN."""

_HIGHEST_CHANCE = 0.9999  # the kernel's float32 must stay below 1


class Dropout(nn.Dropout):
    """`nn.Dropout`, with a kernel that draws the mask faster on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        """In training, set each entry to zero with chance `p`, and scale up the others."""
        if not (self.training and self.p and uses_kernels(input.device)):
            return super().forward(input)
        return input * torch.from_numpy(self.draw_mask(input.shape))

    def draw_mask(self, shape: Sequence[int]) -> Float32s:
        """What an input of this shape is multiplied by, drawn from torch's generator."""
        seed = int(torch.randint(2**62, ()))
        return dropout_mask(math.prod(shape), min(self.p, _HIGHEST_CHANCE), seed).reshape(shape)


class Perceptron(nn.Module):
    """One hidden layer: W_2 dropout(ReLU(W_1 x + b_1)) + b_2.

    Parameters
    ----------
    n_inputs, n_hidden, n_outputs : int
        The widths of x, of the hidden layer and of the result.
    dropout : float, default 0
        The share of the hidden units that is dropped in training.
    """

    def __init__(self, n_inputs: int, n_hidden: int, n_outputs: int, dropout: float = 0) -> None:
        super().__init__()
        self.hidden = nn.Linear(n_inputs, n_hidden)
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(n_hidden, n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Map the last axis from `n_inputs` to `n_outputs`."""
        hidden = self.dropout(torch.relu(self.hidden(x)))
        outputs: Tensor = self.output(hidden)
        return outputs

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {
            **prefixed("0", stored_linear(self.hidden)),
            **prefixed("3", stored_linear(self.output)),
        }


class FactorisationMachine(nn.Module):
    """A linear function of x, plus a product for each pair of its entries (Rendle, 2010).

        w_0 + w . x + sum over j < k of (v_j . v_k) * x_j * x_k

    Parameters
    ----------
    n_inputs : int
        The width of x.
    rank : int
        The width of each v_j.
    """

    def __init__(self, n_inputs: int, rank: int) -> None:
        super().__init__()
        self.linear = nn.Linear(n_inputs, 1)
        self.factors = nn.Parameter(torch.randn(n_inputs, rank) * 0.3 / n_inputs**0.5)

    def forward(self, x: Tensor) -> Tensor:
        """One score for each row of x."""
        # The square of a sum, less the sum of the squares, holds each pair twice.
        pairs = (x @ self.factors).square() - x.square() @ self.factors.square()
        scores: Tensor = self.linear(x)[:, 0] + pairs.sum(1) / 2
        return scores

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {"factors": self.factors, **prefixed("linear", stored_linear(self.linear))}


def rescale_output(
    layer: nn.Linear | Perceptron | FactorisationMachine, scale: float, shift: float
) -> None:
    """Change a layer's weights so that it gives scale * output + shift. `scale` is positive."""
    if isinstance(layer, Perceptron):
        layer = layer.output
    elif isinstance(layer, FactorisationMachine):
        layer.factors.mul_(scale**0.5)
        layer = layer.linear
    layer.weight.mul_(scale)
    layer.bias.mul_(scale).add_(shift)


def stored_linear(layer: nn.Linear) -> Entries:
    """The entries of the model file for a linear layer, which may have no bias."""
    entries: Entries = {"weight": layer.weight}
    if layer.bias is not None:
        entries["bias"] = layer.bias
    return entries


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """The softmax over the last axis, among the entries where `mask` is true. The rest are zero."""
    return logits.masked_fill(~mask, IMPOSSIBLE).softmax(-1) * mask
