"""Stands in for words, where the reviews have vectors but no text.

Ranker's shortlist reaches an item through shared users or shared keywords. So each review is given
the nearest of some landmarks as its words, and items with like vectors then share keywords.
"""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.models.tables import VECTOR_WIDTH, Vectors
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, Training
from fastrev.models.ranking.ranker.text import Texts

_WORDS_PER_REVIEW = 8
_ITEMS_PER_LANDMARK = 2
_FEWEST_LANDMARKS = 128
_MOST_LANDMARKS = 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Landmarks:
    """The vectors of some random training reviews.

    Attributes
    ----------
    points : ndarray of shape (n_landmarks, 64)
    shares : ndarray of shape (n_landmarks,)
        The share of the training reviews that has each among its nearest.
    """

    points: Float32s
    shares: Float32s

    @classmethod
    def learn(cls, table: Vectors, training: Training) -> tuple[Self, Texts]:
        """The landmarks among the training reviews' vectors, and those reviews as texts."""
        present = np.flatnonzero(table.scales)
        wanted = training.sizes[ITEMS] // _ITEMS_PER_LANDMARK
        n_landmarks = np.clip(wanted, _FEWEST_LANDMARKS, _MOST_LANDMARKS)
        chosen = training.rng("landmarks").permutation(present)[:n_landmarks]
        points = table.codes[chosen] * table.scales[chosen, None]

        spans = _nearest(points, table, training.team)
        counts = np.zeros(len(points), np.int64)
        spans.count_words(0, spans.n_texts, counts)
        shares = ((counts + 1) / (len(present) + 2)).astype(np.float32)
        return cls(points, shares), Texts(spans, table, shares)

    def encode(self, table: Vectors, team: ThreadPool) -> Texts:
        """Further reviews with these vectors, as texts."""
        return Texts(_nearest(self.points, table, team), table, self.shares)

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {"points": self.points, "shares": self.shares}

    @classmethod
    def restored(cls, stored: ArrayReader) -> Self:
        """Read back what `stored` gave."""
        points = stored.array("points", np.float32, None, VECTOR_WIDTH)
        stored.require(len(points), "points")
        return cls(points, stored.within("shares", np.float32, len(points), low=1e-20, below=1))


def _nearest(points: Float32s, table: Vectors, team: ThreadPool) -> Spans:
    """The nearest points to each row, as its words. A row of zeros has none."""
    n_words = min(_WORDS_PER_REVIEW, len(points))
    words = np.empty((len(table), n_words), np.int32)
    half_squares = np.square(points).sum(axis=1) / 2

    def fill(block: slice) -> None:
        # Half the squared distance, less a term that is the same for every point.
        distances = half_squares - (table.codes[block] * table.scales[block, None]) @ points.T
        words[block] = np.argpartition(distances, n_words - 1, axis=1)[:, :n_words]

    team.map(fill, row_slices(table.codes))
    starts = n_words * np.arange(len(table))
    stops = starts + n_words * (table.scales > 0)
    return Spans(words.ravel(), starts, stops, np.arange(len(points), dtype=np.int32), len(points))
