"""Which networks have a fused step."""

import functools
from typing import Any

from fastrev._kernels.models.fixed_point import MAX_LENGTH
from fastrev.core.training import USERS
from fastrev.models.neural.engine.network import Corpora, Network
from fastrev.models.neural.engine.trainer import FusedTraining
from fastrev.models.neural.fused.documents import FusedDeepCoNN, FusedTransNets
from fastrev.models.neural.fused.layers import values
from fastrev.models.neural.fused.narre import FusedNARRE
from fastrev.models.neural.fused.network import FusedNetwork
from fastrev.models.neural.fused.neumf import FusedNeuMF
from fastrev.models.neural.fused.text import suits_fixed_point
from fastrev.models.neural.fused.training import train_fused
from fastrev.models.neural.networks.deepconn import DeepCoNNNetwork
from fastrev.models.neural.networks.narre import NARRENetwork
from fastrev.models.neural.networks.neumf import NeuMFNetwork
from fastrev.models.neural.networks.transnets import TransNetsNetwork

_FUSED: dict[type[Network], type[FusedNetwork[Any]]] = {
    DeepCoNNNetwork: FusedDeepCoNN,
    NARRENetwork: FusedNARRE,
    NeuMFNetwork: FusedNeuMF,
    TransNetsNetwork: FusedTransNets,
}


def fuse(network: Network, corpora: Corpora) -> FusedTraining | None:
    """The fused training of a network that is on the CPU, or None if it needs autograd."""
    fused = _FUSED.get(type(network))
    if fused is None or (corpora and not _can_read(network, corpora)):
        return None
    return functools.partial(train_fused, fused(network, corpora))


def _can_read(network: Network, corpora: Corpora) -> bool:
    return (
        not network.words.trainable
        and all(corpus.limits.max_length <= MAX_LENGTH for corpus in corpora)
        and suits_fixed_point(values(network.words.weight), corpora[USERS].tokens.numpy())
    )
