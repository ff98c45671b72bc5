"""HFT's weights: factors, and the topics that one side's factors are tied to."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._utils.arrays import Float32s, Float64s, Strings
from fastrev.core.model_file import ArrayReader
from fastrev.models.factorization.factors import Factors


@dataclasses.dataclass(frozen=True, eq=False)
class TopicFactors(Factors):
    """Factors gamma, and the topic logits that they are tied to.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    phi : ndarray of shape (n_topics, n_words)
        Each topic's distribution over the words.
    kappa : float
        The sharpness of the topic shares, for the factors of standardised ratings.
    logits : ndarray of shape (n_documents, n_topics), or None
        Their softmax is theta. None stands for kappa * gamma, as in the paper.
    centre : ndarray of shape (n_topics,), or None
        With `logits`, gamma's penalty draws it to (logits - centre) / kappa.
    """

    words: Strings
    phi: Float32s
    kappa: float
    logits: Float32s | None = None
    centre: Float32s | None = None

    def topic_logits(self, side: int, documents: Any = slice(None)) -> Float64s:
        """Some documents' logits, whose softmax is theta. `side` is the one with the documents."""
        table = self.factors(side) if self.logits is None else self.logits
        rows: Float64s = table[documents].astype(np.float64)
        return self.kappa * rows if self.logits is None else rows

    def anchors(self, logits: Float64s) -> Float64s:
        """The factors that these logits call for."""
        centred = logits if self.centre is None else logits - self.centre
        return centred / self.kappa

    def with_documents(self, n_documents: int) -> Self:
        """With a copy of any logits, in which the documents that are added have the centre."""
        if self.logits is None or self.centre is None:
            return self
        added = np.tile(self.centre, (n_documents - len(self.logits), 1))
        return dataclasses.replace(self, logits=np.vstack([self.logits, added]))

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        entries = super().stored() | {
            "words": self.words,
            "topic_words": self.phi,
            "kappa": self.kappa,
        }
        if self.logits is not None:
            entries |= {"topic_logits": self.logits, "anchor_centre": self.centre}
        return entries

    @classmethod
    def restored_around(cls, factors: Factors, stored: ArrayReader, side: int) -> Self:
        """Read back the topics, and join them to factors that are already restored."""
        words = stored.strings("words")
        kappa = stored.number("kappa")
        stored.require(kappa > 0, "kappa")
        phi = stored.within("topic_words", np.float32, factors.n_factors, len(words))
        logits = None
        centre = None
        if "topic_logits" in stored:
            logits = stored.array("topic_logits", np.float32, *factors.factors(side).shape)
            centre = stored.array("anchor_centre", np.float32, factors.n_factors)
        return cls.extending(
            factors, words=words, phi=phi, kappa=kappa, logits=logits, centre=centre
        )
