"""The weights from which reviews4rec starts a network."""

from torch import Tensor, nn

from fastrev.core.training import SIDES
from fastrev.models.neural.engine.network import Network
from fastrev.models.neural.layers.dense import FactorisationMachine
from fastrev.models.neural.layers.text_cnn import TextCNN
from fastrev.models.neural.networks.mpcn import MPCNNetwork

_FIRST_BIAS = 0.1


def draw_weights(network: Network) -> None:
    """Draw every matrix from Xavier's uniform law, and set the users' and items' biases to 0.1.

    The layers' own biases are as PyTorch draws them. An unknown id's rows start as any other's.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
        elif isinstance(layer, FactorisationMachine):
            nn.init.xavier_uniform_(layer.factors)
        elif isinstance(layer, TextCNN):
            _draw_filters(layer.filters, layer.bias)
    for side in SIDES:
        if network.id_vectors is not None:
            nn.init.xavier_uniform_(network.id_vectors[side].weight)
        if network.biases is not None:
            network.biases.values[side].weight.fill_(_FIRST_BIAS)


def set_mpcn_constants(network: MPCNNetwork) -> None:
    """Set the weights that MPCN's authors, whose code reviews4rec runs, do not draw."""
    network.gate.bias.zero_()
    network.summary.bias.fill_(_FIRST_BIAS)
    network.head.linear.weight.zero_()
    network.head.linear.bias.zero_()


def _draw_filters(filters: Tensor, bias: Tensor) -> None:
    """As for an `nn.Conv2d` with one input channel, whose fan-out is all of its weights."""
    nn.init.xavier_uniform_(filters[:, None])
    bound = filters[0].numel() ** -0.5
    nn.init.uniform_(bias, -bound, bound)
