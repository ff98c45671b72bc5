"""HFT's weights: factors, and the topics that one side's factors are tied to."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Strings
from fastrev.core.model_file import ArrayReader
from fastrev.models.factorization.factors import Factors


@dataclasses.dataclass(frozen=True, eq=False)
class TopicFactors(Factors):
    """Factors gamma, for which softmax(kappa * gamma) are a document's topic shares.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    phi : ndarray of shape (n_topics, n_words)
        Each topic's distribution over the words.
    kappa : float
        The sharpness of the topic shares, for the factors of standardised ratings.
    """

    words: Strings
    phi: Float32s
    kappa: float

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return super().stored() | {
            "words": self.words,
            "topic_words": self.phi,
            "kappa": self.kappa,
        }

    @classmethod
    def restored_around(cls, factors: Factors, stored: ArrayReader) -> Self:
        """Read back the topics, and join them to factors that are already restored."""
        words = stored.strings("words")
        kappa = stored.number("kappa")
        stored.require(kappa > 0, "kappa")
        phi = stored.within("topic_words", np.float32, factors.n_factors, len(words))
        return cls.extending(factors, words=words, phi=phi, kappa=kappa)
