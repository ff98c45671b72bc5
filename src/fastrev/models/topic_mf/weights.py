"""TopicMF's weights: factors, and the topics that a pair's factors are tied to."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, padded
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Strings
from fastrev._utils.threads import one_blas_thread
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, USERS
from fastrev.data.ids import UNKNOWN
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.topics import softmax
from fastrev.models.topic_mf.anchoring import Anchors


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewTopicFactors(Factors):
    """Factors, whose magnitudes for a user and an item give the topic shares of their review.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    word_weights : ndarray of shape (n_words,)
        What each word's count is multiplied by: its idf, or 1.
    phi : ndarray of shape (n_topics, n_words)
        Each topic's weights on the words.
    kappa : ndarray of shape (2,)
        kappa_1 and kappa_2, for the factors of standardised ratings.
    multiplicative : bool
        Whether the transform is the multiplicative one, which uses the first kappa alone.
    anchors : Anchors or None
        The topic factors that give theta. With None the ratings' factors do, as in the paper.
    """

    words: Strings
    word_weights: Float32s
    phi: Float32s
    kappa: Float64s
    multiplicative: bool
    anchors: Anchors | None = None

    @property
    def topic_factors(self) -> Factors:
        """The factors whose magnitudes give theta."""
        return self.anchors.topic_factors if self.anchors else self

    def grown(self, sizes: tuple[int, int]) -> Self:
        """A copy with rows added, to the topic factors too."""
        anchors = self.anchors.grown(sizes) if self.anchors else None
        return dataclasses.replace(super().grown(sizes), anchors=anchors)

    def is_finite(self) -> bool:
        """Whether no weight is NaN or infinite."""
        return super().is_finite() and Factors.is_finite(self.topic_factors)

    def theta(self, users: Int32s, items: Int32s) -> Float64s:
        """The topic shares of some pairs. An unknown id has factors of zero."""
        user_magnitudes = self._magnitudes(USERS, users)
        item_magnitudes = self._magnitudes(ITEMS, items)
        if self.multiplicative:
            products = user_magnitudes * item_magnitudes
            return softmax(self.kappa[0] * products.astype(np.float64))
        return softmax(self.kappa @ np.stack([user_magnitudes, item_magnitudes], axis=1))

    def _magnitudes(self, side: int, ids: Int32s) -> Float32s:
        magnitudes: Float32s = np.abs(self.topic_factors.factors(side)[ids])
        magnitudes[ids == UNKNOWN] = 0
        return magnitudes

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        entries = super().stored() | {
            "words": self.words,
            "word_weights": self.word_weights,
            "topic_words": self.phi,
            "kappa": self.kappa,
        }
        return entries | (self.anchors.stored() if self.anchors else {})

    @classmethod
    def restored_around(cls, factors: Factors, stored: ArrayReader, multiplicative: bool) -> Self:
        """Read back the topics, and join them to factors that are already restored."""
        words = stored.strings("words")
        return cls.extending(
            factors,
            words=words,
            kappa=stored.within("kappa", np.float64, 2),
            word_weights=stored.within("word_weights", np.float32, len(words), low=1e-20),
            phi=stored.within("topic_words", np.float32, factors.n_factors, len(words)),
            multiplicative=multiplicative,
            anchors=Anchors.restored(stored, factors) if "anchor_scale" in stored else None,
        )


class PaddedTopics(NamedTuple):
    """phi and its Gram matrix phi^T phi, in rows of whole vectors as the kernel reads them."""

    phi: Float32s
    gram: Float32s

    @classmethod
    def of(cls, phi: Float32s) -> Self:
        """From phi of shape (n_words, n_topics)."""
        n_words, n_topics = phi.shape
        topics = cls(
            phi=aligned_zeros(n_words, padded(n_topics)),
            gram=aligned_zeros(n_topics, padded(n_topics)),
        )
        topics.phi[:, :n_topics] = phi
        with one_blas_thread():
            topics.gram[:, :n_topics] = phi.T @ phi
        return topics
