"""The fused steps of DeepCoNN and TransNets, which read a document for each side."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from fastrev._utils.arrays import Float32s
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.neural.engine.network import Batch
from fastrev.models.neural.fused.layers import (
    Backward,
    dropout,
    dropped_vectors,
    halves,
    machine,
    perceptron,
    squared_error,
)
from fastrev.models.neural.fused.network import FusedNetwork, Reading, Slopes, Step
from fastrev.models.neural.layers.dense import Perceptron
from fastrev.models.neural.layers.text_cnn import TextCNN
from fastrev.models.neural.layers.words import Texts, spans_of
from fastrev.models.neural.networks.deepconn import DeepCoNNNetwork
from fastrev.models.neural.networks.towers import DocumentTowers
from fastrev.models.neural.networks.transnets import TransNetsNetwork

Towers = TypeVar("Towers", bound=DocumentTowers)

_TARGET = 2  # TransNets' third tower


class _FusedTowers(FusedNetwork[Towers]):
    """What the two share."""

    def read(self, batch: Batch, parts: Sequence[slice]) -> Iterator[list[Reading]]:
        """For each part of these rows, a document a row for each tower."""
        whole = [
            Reading(tower, texts.tokens.numpy(), spans_of(texts))
            for tower, texts in self._documents(batch)
        ]
        for part in parts:
            yield [reading._replace(spans=reading.spans[part]) for reading in whole]

    def _documents(self, batch: Batch) -> list[tuple[TextCNN, Texts]]:
        return [
            (self.module.tower(side), self.corpora[side].documents(batch.queries[side]))
            for side in SIDES
        ]


class FusedDeepCoNN(_FusedTowers[DeepCoNNNetwork]):
    """The step of DeepCoNN and DeepCoNN++."""

    def set_gradients(self, step: Step) -> Slopes:
        """The gradients of `Network.losses`."""
        module = self.module
        x_u, user_backward = dropout(module.dropout, step.encodings[USERS])
        y_i, item_backward = dropout(module.dropout, step.encodings[ITEMS])
        pairs = np.concatenate([x_u, y_i], 1)
        if isinstance(module.head, Perceptron):
            scores, head_backward = perceptron(module.head, pairs)
        else:
            scores, head_backward = machine(module.head, pairs)

        slope = squared_error(scores, step.ratings, module.biases, step.ids)
        x_slope, y_slope = halves(head_backward(slope))
        return Slopes.of(slope, [user_backward(x_slope), item_backward(y_slope)])


class FusedTransNets(_FusedTowers[TransNetsNetwork]):
    """The step of TransNets and TransNets++."""

    def set_gradients(self, step: Step) -> Slopes:
        """The gradients of the three losses, each in its own layers."""
        module = self.module
        x_target, target = self._train_target(step)

        sides = []
        omegas = []
        for side in SIDES:
            sides.append(dropout(module.dropout, step.encodings[side]))
            if module.id_vectors is not None:
                table = module.id_vectors[side]
                omegas.append(dropped_vectors(table, module.dropout, step.ids[side]))
        (x_u, user_backward), (y_i, item_backward) = sides
        pairs = np.concatenate([x_u, y_i], 1)
        transformed, transform_backward = perceptron(module.transform, pairs)
        z, z_backward = self._before_imitation(transformed)
        x_slope, y_slope = halves(transform_backward(z_backward((z - x_target) * (2 / len(z)))))
        by_tower = [user_backward(x_slope), item_backward(y_slope), *target.encodings]

        inputs = [omega for omega, _ in omegas] + [self._machine_input(z)[0]]
        scores, head_backward = machine(module.source_head, np.concatenate(inputs, 1))
        slope = squared_error(scores, step.ratings)
        omega_slopes = halves(head_backward(slope)[:, : -module.n_factors])
        for side, (_, omega_backward) in enumerate(omegas):
            omega_backward(omega_slopes[side])
        source = Slopes.of(slope, by_tower)
        return source._replace(ratings=source.ratings + target.ratings)

    def _documents(self, batch: Batch) -> list[tuple[TextCNN, Texts]]:
        assert batch.own_reviews is not None
        return [*super()._documents(batch), (self.module.target_tower, batch.own_reviews)]

    def _train_target(self, step: Step) -> tuple[Float32s, Slopes]:
        """x_T, and the slopes of (r - r_T)^2."""
        dropped, encoder_backward = self._before_imitation(step.encodings[_TARGET])
        x_target, target_backward = self._before_imitation(dropped)
        inputs, input_backward = self._machine_input(x_target)
        scores, head_backward = machine(self.module.target_head, inputs)

        slope = squared_error(scores, step.ratings)
        tower_slope = encoder_backward(target_backward(input_backward(head_backward(slope))))
        return x_target, Slopes.of(slope, [tower_slope])

    def _before_imitation(self, x: Float32s) -> tuple[Float32s, Backward]:
        return dropout(self.module.dropout, x, acts=self.module.imitates_with_dropout)

    def _machine_input(self, x: Float32s) -> tuple[Float32s, Backward]:
        return dropout(self.module.dropout, x, acts=not self.module.imitates_with_dropout)
