"""Fits a review's given vector and the LSA of its text into the 64 numbers that Ranker has."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._kernels.models.tables import VECTOR_WIDTH, Vectors
from fastrev._utils.arrays import Float32s
from fastrev.core.model_file import VECTORS_PREFIX, ArrayReader, prefixed
from fastrev.core.training import Training
from fastrev.data.reviews import Reviews
from fastrev.models.ranking.ranker import vectors
from fastrev.models.ranking.ranker.given_vectors import VectorEncoder, usual_length
from fastrev.models.ranking.ranker.landmarks import Landmarks
from fastrev.models.ranking.ranker.shared_directions import PairSample
from fastrev.models.ranking.ranker.text import Texts


@dataclasses.dataclass(frozen=True, eq=False)
class VectorMixer:
    """Gives a review the vector [LSA of its text, its encoded vector] @ mixing.

    Attributes
    ----------
    encoder : VectorEncoder
        If it has no directions, the texts are left as they are.
    mixing : ndarray of shape (64 + n_directions, 64)
        The directions of the two together in which one id's reviews agree most.
    landmarks : Landmarks or None
        What stands in for words, if there is no text and the encoder has directions.
    """

    encoder: VectorEncoder
    mixing: Float32s
    landmarks: Landmarks | None = None

    @classmethod
    def learn(cls, training: Training, texts: Texts | None) -> tuple[Self, Texts | None]:
        """The mixer for these rows, which must have vectors, and what it makes of their texts."""
        encoder = VectorEncoder.learn(training)
        width = VECTOR_WIDTH + encoder.n_directions
        vectors_alone = cls(encoder, np.eye(width, VECTOR_WIDTH, -VECTOR_WIDTH, np.float32))
        if not encoder.n_directions:
            return vectors_alone, texts
        if texts is None:
            landmarks, texts = Landmarks.learn(vectors_alone._mix(None, training), training)
            return dataclasses.replace(vectors_alone, landmarks=landmarks), texts

        of_text = texts.vectors
        encoder = encoder.scaled(usual_length(vectors.lengths(of_text)))  # The two count alike.
        sample = PairSample.of(
            training,
            np.arange(len(training.reviews)),
            lambda rows: _side_by_side(of_text, encoder, training.reviews, rows),
            width,
        )
        mixer = cls(encoder, sample.directions(VECTOR_WIDTH).basis)
        return mixer, mixer.mixed(texts, training)

    def mixed(self, texts: Texts | None, data: Training) -> Texts | None:
        """The rows' texts, with vectors that hold the given ones too."""
        if self.landmarks is not None:
            return self.landmarks.encode(self._mix(None, data), data.team)
        if texts is None or not self.encoder.n_directions:
            return texts
        return texts._replace(vectors=self._mix(texts, data))

    def _mix(self, texts: Texts | None, data: Training) -> Vectors:
        of_text = texts.vectors if texts else vectors.zero_vectors(len(data.reviews))

        def mix(block: slice) -> Float32s:
            return _side_by_side(of_text, self.encoder, data.reviews, block) @ self.mixing

        return vectors.computed(len(data.reviews), mix, data.team)

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        entries = {"mixing": self.mixing}
        if self.landmarks is not None:
            entries |= prefixed("landmarks", self.landmarks.stored())
        return self.encoder.stored() | prefixed(VECTORS_PREFIX, entries)

    @classmethod
    def restored(cls, stored: ArrayReader, *, has_text: bool) -> Self | None:
        """Read back what `stored` gave, or give None if the fit had no vectors."""
        encoder = VectorEncoder.restored(stored)
        if encoder is None:
            return None
        own = stored.under(VECTORS_PREFIX)
        mixing = own.array("mixing", np.float32, VECTOR_WIDTH + encoder.n_directions, VECTOR_WIDTH)
        if has_text or not encoder.n_directions:
            return cls(encoder, mixing)
        return cls(encoder, mixing, Landmarks.restored(own.under("landmarks")))


def _side_by_side(
    of_text: Vectors, encoder: VectorEncoder, reviews: Reviews, rows: Any
) -> Float32s:
    from_text = of_text.codes[rows] * of_text.scales[rows, None]
    return np.hstack([from_text, encoder.encode(reviews, rows)])
