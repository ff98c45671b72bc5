"""JMARS's weights: what predicts the ratings, and the counts of the words."""

import dataclasses
from typing import Any, Self

import numpy as np

from fastrev._kernels.models import jmars
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, USERS
from fastrev.data.ids import UNKNOWN
from fastrev.models.factorization.fold_in import (
    PenaltiesBySide,
    restored_penalties,
    stored_penalties,
)
from fastrev.models.factorization.topics import softmax
from fastrev.models.jmars.parameters import Parameters
from fastrev.models.jmars.word_counts import POLARITIES, WordCounts


def zeros_with_unknown(sizes: tuple[int, int], n_factors: int, n_aspects: int) -> Parameters:
    """Zeros for this many users and items, with one more row on each side for UNKNOWN."""
    return Parameters.zeros((sizes[USERS] + 1, sizes[ITEMS] + 1), n_factors, n_aspects)


@dataclasses.dataclass(frozen=True, eq=False)
class AspectWeights:
    """Everything that a fitted JMARS holds.

    Attributes
    ----------
    parameters : Parameters
        For standardised ratings. Each side's last row is zero, and is the one that UNKNOWN finds.
    counts : WordCounts
        The words, and their counts after the last sweep.
    penalties : pair of FoldInPenalties
        Each side's ridge penalties for ids that are folded in.
    """

    parameters: Parameters
    counts: WordCounts
    penalties: PenaltiesBySide

    def factors(self, side: int) -> Float32s:
        """A writable view of the known ids' factors, of shape (n_ids, n_factors)."""
        return self.parameters.factors(side)[:UNKNOWN]

    def logits(self, side: int) -> Float32s:
        """A writable view of the known ids' aspect logits, of shape (n_ids, n_aspects)."""
        return self.parameters.logits(side)[:UNKNOWN]

    def biases(self, side: int) -> Float32s:
        """A writable view of the known ids' biases, of shape (n_ids,)."""
        return self.parameters.biases(side)[:UNKNOWN]

    @property
    def aspect_scales(self) -> Float32s:
        """The diagonal of each M_a, of shape (n_aspects, n_factors)."""
        return 1 + self.parameters.scale_offsets

    def theta(self, users: Int32s, items: Int32s) -> Float32s:
        """The aspect shares of some pairs, of shape (n_pairs, n_aspects)."""
        return softmax(self.parameters.logits(USERS)[users] + self.parameters.logits(ITEMS)[items])

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions for pairs of rows. An unknown id adds nothing."""
        return jmars.score(self.parameters.kernel_arrays, users, items)

    def copy(self) -> Self:
        """These same weights, since the trainer makes new ones in each epoch."""
        return self

    def is_finite(self) -> bool:
        """Whether no weight is NaN or infinite."""
        vector = self.parameters.vector
        return bool(np.isfinite([vector.min(), vector.max()]).all())

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "user_factors": self.factors(USERS),
            "user_logits": self.logits(USERS),
            "user_biases": self.biases(USERS),
            "item_factors": self.factors(ITEMS),
            "item_logits": self.logits(ITEMS),
            "item_biases": self.biases(ITEMS),
            "tilts": self.parameters.scale_offsets,
            "words": self.counts.words,
            "word_totals": self.counts.totals,
            "tables": self.counts.by_state,
            "flags": self.counts.is_sentiment_word,
            "penalties": stored_penalties(self.penalties),
        }

    @classmethod
    def restored(
        cls, stored: ArrayReader, sizes: tuple[int, int], n_factors: int, n_aspects: int
    ) -> Self:
        """Read back the entries that `stored` gave."""
        n_users, n_items = sizes
        words = stored.strings("words")
        # These are checked before any table is made, since a damaged file may claim a huge one.
        user_factors = stored.array("user_factors", np.float32, n_users, n_factors)
        user_logits = stored.array("user_logits", np.float32, n_users, n_aspects)
        user_biases = stored.array("user_biases", np.float32, n_users)
        item_factors = stored.array("item_factors", np.float32, n_items, n_factors)
        item_logits = stored.array("item_logits", np.float32, n_items, n_aspects)
        item_biases = stored.array("item_biases", np.float32, n_items)
        scale_offsets = stored.array("tilts", np.float32, n_aspects, n_factors)
        counts = WordCounts(
            words=words,
            totals=stored.within("word_totals", np.int64, len(words), low=1),
            by_state=stored.within("tables", np.int32, len(POLARITIES), n_aspects + 1, len(words)),
            is_sentiment_word=stored.array("flags", np.bool_, len(words)),
        )

        parameters = zeros_with_unknown(sizes, n_factors, n_aspects)
        parameters.scale_offsets[:] = scale_offsets
        weights = cls(parameters, counts, restored_penalties(stored))
        weights.factors(USERS)[:] = user_factors
        weights.logits(USERS)[:] = user_logits
        weights.biases(USERS)[:] = user_biases
        weights.factors(ITEMS)[:] = item_factors
        weights.logits(ITEMS)[:] = item_logits
        weights.biases(ITEMS)[:] = item_biases
        return weights
