"""The base class of the fused networks: all that the loop over their steps asks of one."""

from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from fastrev._kernels.models.fixed_point import FixedVectors
from fastrev._utils.arrays import Float32s, Int32s, Int64s
from fastrev.models.neural.engine.network import Batch, Corpora, Network
from fastrev.models.neural.fused.layers import values
from fastrev.models.neural.fused.text import Encoding
from fastrev.models.neural.layers.text_cnn import TextCNN

Module = TypeVar("Module", bound=Network)


class Reading(NamedTuple):
    """The texts that one tower reads in one step.

    Attributes
    ----------
    tower : TextCNN
    tokens, spans : ndarray
        The texts, as `Documents` takes them.
    slots, places : ndarray of shape (n_rows, n_slots) and (n_rows * n_slots,), or None
        Where single reviews are read: each row's reviews, and which of the texts each one is.
    """

    tower: TextCNN
    tokens: Int32s
    spans: Int64s
    slots: Int64s | None = None
    places: Int64s | None = None


class Step(NamedTuple):
    """One step's rows: the ids by side, the texts and their encodings by tower, and the ratings."""

    ids: Sequence[Int64s]
    readings: Sequence[Reading]
    encodings: Sequence[Float32s]
    ratings: Float32s


class Slopes(NamedTuple):
    """The predictions' MSE, and the loss's slopes in the ratings and in each tower's encodings."""

    mse: float
    ratings: Float32s
    encodings: Sequence[Float32s]

    @classmethod
    def of(cls, scores_slope: Float32s, encodings: Sequence[Float32s] = ()) -> Self:
        """For a loss with one error, whose slope in the scores `squared_error` gave."""
        mse = float(np.vdot(scores_slope, scores_slope)) * len(scores_slope) / 4
        return cls(mse, -scores_slope[:, 0], encodings)


class FusedNetwork(Generic[Module]):
    """Finds the gradients of a module's `losses` without autograd. Word vectors must be frozen."""

    def __init__(self, module: Module, corpora: Corpora) -> None:
        self.module = module
        self.corpora = corpora
        if corpora:
            self._vectors = FixedVectors(values(module.words.weight))

    def read(self, batch: Batch, parts: Sequence[slice]) -> Iterator[list[Reading]]:
        """For each part of these rows, what each tower reads. By default there are no towers."""
        return ([] for _ in parts)

    def pack(self, reading: Reading) -> Encoding:
        """Copy the texts for the convolution. It reads no weight, so it can run a step ahead."""
        return Encoding(reading.tower, self._vectors, reading.tokens, reading.spans)

    def set_gradients(self, step: Step) -> Slopes:
        """Give every weight outside the towers its gradient."""
        raise NotImplementedError
