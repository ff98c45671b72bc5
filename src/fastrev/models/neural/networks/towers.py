"""What DeepCoNN and TransNets share: two document encoders, and the phrases that they find."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from fastrev.core.explanation import Evidence
from fastrev.core.model_file import prefixed
from fastrev.core.training import ITEMS, SIDE_NAMES, SIDES, USERS
from fastrev.data.text.stop_words import is_stop_word
from fastrev.models.neural.engine.corpus import Query, ReviewCorpus
from fastrev.models.neural.engine.explaining import EVIDENCE_SHOWN, RARE_WORD, ExplainedPair
from fastrev.models.neural.engine.network import Corpora, Network
from fastrev.models.neural.layers.dense import Dropout
from fastrev.models.neural.layers.embeddings import Entries
from fastrev.models.neural.layers.padded_convolution import WINDOW
from fastrev.models.neural.layers.text_cnn import TextCNN
from fastrev.models.neural.layers.words import PaddedWords, Texts, embed

MACHINE_RANK = 8
"""The rank of DeepCoNN's and TransNets' factorisation machines."""


class DocumentTowers(Network):
    """A network that starts with x_u = CNN_user(u's document) and y_i = CNN_item(i's document).

    They are the first `n_factors` columns of its encodings. A subclass writes `rate`.
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        word_vectors: Tensor | None,
        *,
        train_word_vectors: bool,
        n_filters: int,
        n_factors: int,
        standardize: bool,
        dropout: float,
    ) -> None:
        super().__init__(sizes, word_vectors, train_word_vectors=train_word_vectors)
        self.n_factors = n_factors
        self.dropout = Dropout(dropout)
        self.user_tower = TextCNN(self.words.width, n_filters, n_factors, standardize)
        self.item_tower = TextCNN(self.words.width, n_filters, n_factors, standardize)

    def tower(self, side: int) -> TextCNN:
        """The encoder of one side's documents."""
        return self.user_tower if side == USERS else self.item_tower

    def encode(self, side: int, corpora: Corpora, query: Query) -> Tensor:
        """x_u or y_i."""
        words = embed(self.words, corpora[side].documents(query))
        encodings: Tensor = self.dropout(self.tower(side)(words))
        return encodings

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {
            **prefixed("towers.0", self.user_tower.stored()),
            **prefixed("towers.1", self.item_tower.stored()),
        }

    def evidence(self, pair: ExplainedPair) -> Iterator[Evidence]:
        """The phrases of each document that move the prediction most, unless they say nothing."""
        encodings = [pair.encodings[side][pair.ids[side]].requires_grad_() for side in SIDES]
        with torch.enable_grad():
            score = self.rate(encodings[USERS], encodings[ITEMS]).sum()
        slopes = torch.autograd.grad(score, encodings)
        for side in SIDES:
            effects = self._phrase_effects(pair, side, slopes[side][0, : self.n_factors])
            phrases = sorted(filter(_has_content, effects), key=lambda text: -abs(effects[text]))
            for phrase in phrases[:EVIDENCE_SHOWN]:
                kind = f"phrase in the {SIDE_NAMES[side]}'s reviews"
                yield Evidence(kind, phrase, effects[phrase])

    def _phrase_effects(self, pair: ExplainedPair, side: int, slope: Tensor) -> dict[str, float]:
        """What each winning window adds to the rating, given the score's slope in the encoding.

        A filter adds its feature times the score's slope in that feature.
        """
        corpus = pair.corpora[side]
        tower = self.tower(side)
        document = corpus.documents(Query.whole(pair.ids[side]))
        words = PaddedWords(self.words, document)
        feature_slopes = slope @ tower.output.weight
        filter_effects = pair.rating_unit * tower.features(words)[0] * feature_slopes
        winners = words.winners(tower.filters)[0]

        effects: dict[str, float] = defaultdict(float)
        for last_word, effect in zip(winners.tolist(), filter_effects.tolist(), strict=True):
            effects[pair.spelled(_window(corpus, document, last_word))] += effect
        return effects


def _window(corpus: ReviewCorpus, document: Texts, last_word: int) -> Tensor:
    """The tokens of the window that ends at this word, less any from the review before or after."""
    first = max(last_word + 1 - WINDOW, 0)
    end = min(last_word + 1, int(document.lengths))
    places = int(document.starts) + torch.arange(first, end, device=corpus.tokens.device)
    reviews = torch.searchsorted(corpus.first_token, places, right=True)
    return corpus.tokens[places[reviews == reviews.median()]]


def _has_content(phrase: str) -> bool:
    """Whether a phrase has any word of the vocabulary that is not a stop word."""
    words = [word for word in phrase.split() if word != RARE_WORD]
    return not is_stop_word(np.array(words, object)).all()
