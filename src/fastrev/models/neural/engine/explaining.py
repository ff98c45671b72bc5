"""What a network is given to explain one prediction."""

import dataclasses
from collections.abc import Sequence

from torch import Tensor

from fastrev._utils.arrays import Strings
from fastrev.core.explanation import Evidence
from fastrev.core.training import USERS, other_side
from fastrev.models.neural.engine.corpus import FIRST_WORD, ReviewCorpus
from fastrev.models.neural.layers.embeddings import PADDING

EVIDENCE_SHOWN = 5
"""The most phrases or reviews that an explanation lists for each side."""

RARE_WORD = "?"
"""What is shown for a word outside the vocabulary."""

_WORDS_SHOWN = 30


@dataclasses.dataclass(frozen=True, eq=False)
class ExplainedPair:
    """One user and one item, with all that the fitted model holds. Sequences are by side.

    Attributes
    ----------
    ids : sequence of Tensor of shape (1,)
        The user and the item. Either may be UNKNOWN.
    score : float
        The standardised prediction.
    rating_unit : float
        How many points of rating a score of 1 is.
    corpora : sequence of ReviewCorpus
        The text, if the model reads any.
    encodings : sequence of Tensor
        What `Network.encode_all` gave.
    vocabulary : ndarray of shape (n_words,)
        The words.
    id_names : sequence of ndarray
        The users and the items as the data names them.
    """

    ids: Sequence[Tensor]
    score: float
    rating_unit: float
    corpora: Sequence[ReviewCorpus]
    encodings: Sequence[Tensor]
    vocabulary: Strings
    id_names: Sequence[Strings]

    def spelled(self, tokens: Tensor) -> str:
        """Some tokens as words."""
        return " ".join(
            self.vocabulary[token - FIRST_WORD] if token >= FIRST_WORD else RARE_WORD
            for token in tokens.tolist()
            if token != PADDING
        )

    def quote(self, side: int, review: Tensor, verb: str, weight: float | None) -> Evidence:
        """The start of a review in one side's corpus, with a heading such as "verb review of X"."""
        corpus = self.corpora[side]
        other_id = self.id_names[other_side(side)][int(corpus.other_ids[review])]
        tokens = corpus.reviews(review[None]).padded()[0, :_WORDS_SHOWN]
        return Evidence(f"{verb} {review_heading(side, other_id)}", self.spelled(tokens), weight)


def review_heading(side: int, other_id: str) -> str:
    """The name of one of a user's reviews, which is of an item, or of an item's, by a user."""
    return f"review of {other_id}" if side == USERS else f"review by {other_id}"
