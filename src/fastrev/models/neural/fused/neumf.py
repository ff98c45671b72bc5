"""The fused step of NeuMF."""

import numpy as np

from fastrev.core.training import ITEMS, USERS
from fastrev.models.neural.fused.layers import (
    dropout,
    dropped_vectors,
    halves,
    linear,
    perceptron,
    squared_error,
)
from fastrev.models.neural.fused.network import FusedNetwork, Slopes, Step
from fastrev.models.neural.networks.neumf import NeuMFNetwork


class FusedNeuMF(FusedNetwork[NeuMFNetwork]):
    """The step of NeuMF."""

    def set_gradients(self, step: Step) -> Slopes:
        """The gradients of `Network.losses`."""
        module = self.module
        tables = module.id_vectors
        p, user_backward = dropped_vectors(tables[USERS], module.dropout, step.ids[USERS])
        q, item_backward = dropped_vectors(tables[ITEMS], module.dropout, step.ids[ITEMS])
        p_gmf, p_mlp = halves(p)
        q_gmf, q_mlp = halves(q)
        pairs, dropout_backward = dropout(module.dropout, np.concatenate([p_mlp, q_mlp], 1))
        phi_mlp, mlp_backward = perceptron(module.mlp, pairs)
        scores, output_backward = linear(module.output, np.concatenate([p_gmf * q_gmf, phi_mlp], 1))

        slope = squared_error(scores, step.ratings, module.biases, step.ids)
        gmf_slope, mlp_slope = halves(output_backward(slope))
        p_mlp_slope, q_mlp_slope = halves(dropout_backward(mlp_backward(mlp_slope)))
        user_backward(np.concatenate([gmf_slope * q_gmf, p_mlp_slope], 1))
        item_backward(np.concatenate([gmf_slope * p_gmf, q_mlp_slope], 1))
        return Slopes.of(slope)
