"""NARRE's network (Chen, Zhang, Liu and Ma, 2018)."""

from collections.abc import Iterator

import torch
from torch import Tensor

from fastrev.core.explanation import Evidence
from fastrev.core.model_file import prefixed
from fastrev.core.training import SIDES, USERS, other_side
from fastrev.models.neural.engine.corpus import NO_REVIEW, Query, ReviewCorpus
from fastrev.models.neural.engine.explaining import EVIDENCE_SHOWN, ExplainedPair
from fastrev.models.neural.engine.network import Corpora, Network
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.dense import Dropout, Perceptron, masked_softmax, rescale_output
from fastrev.models.neural.layers.distinct import at_places
from fastrev.models.neural.layers.embeddings import Entries, IdEmbeddings
from fastrev.models.neural.layers.text_cnn import TextCNN
from fastrev.models.neural.layers.words import embed


class NARRENetwork(Network):
    """Attention over single reviews. For user u, whose review j is about the item i(j):

        o_j   = CNN_user(review j)
        a     = softmax over j of MLP_user([o_j; q_i(j)])
        x_u   = p_u + sum over j of a_j * o_j
        score = b_u + b_i + MLP(x_u * y_i), with the product taken entry by entry

    An item's y_i is made in the same way, from q_i and from the vectors p of its reviewers.

    An id without reviews reads one empty review, as in Sachdeva and McAuley's code. Otherwise an
    unknown user's x_u would be zero, and the product would erase all that is known of the item.
    """

    biases: Biases
    id_vectors: IdEmbeddings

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
        self.dropout = Dropout(dropout)
        self.biases = Biases(sizes)
        self.id_vectors = IdEmbeddings.normal(sizes, n_factors)
        self.user_tower = TextCNN(self.words.width, n_filters, n_factors, standardize)
        self.item_tower = TextCNN(self.words.width, n_filters, n_factors, standardize)
        self.user_attention = Perceptron(2 * n_factors, n_factors, 1, dropout)
        self.item_attention = Perceptron(2 * n_factors, n_factors, 1, dropout)
        self.head = Perceptron(n_factors, n_factors, 1)

    def tower(self, side: int) -> TextCNN:
        """The encoder of one side's reviews."""
        return self.user_tower if side == USERS else self.item_tower

    def attention(self, side: int) -> Perceptron:
        """What gives one side's reviews their logits."""
        return self.user_attention if side == USERS else self.item_attention

    def encode(self, side: int, corpora: Corpora, query: Query) -> Tensor:
        """x_u or y_i."""
        corpus = corpora[side]
        reviews, attention = self._attend(side, corpus, corpus.slots(query))
        id_vectors: Tensor = self.dropout(self.id_vectors[side](query.ids))
        return id_vectors + (attention[:, :, None] * reviews).sum(1)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """MLP(x_u * y_i)."""
        scores: Tensor = self.head(self.dropout(users * items))
        return scores[:, 0]

    def evidence(self, pair: ExplainedPair) -> Iterator[Evidence]:
        """Each side's reviews that get the most attention."""
        for side in SIDES:
            corpus = pair.corpora[side]
            slots = corpus.slots(Query.whole(pair.ids[side]))
            _, [attention] = self._attend(side, corpus, slots)
            for slot in attention.argsort(descending=True, stable=True)[:EVIDENCE_SHOWN]:
                review = slots[0, slot]
                if review != NO_REVIEW:
                    yield pair.quote(side, review, "attended", float(attention[slot]))

    def rescale(self, scale: float, shift: float) -> None:
        """Rescale the last layer."""
        rescale_output(self.head, scale, shift)

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {
            **prefixed("biases", self.biases.stored()),
            **prefixed("ids", self.id_vectors.stored()),
            **prefixed("towers.0", self.user_tower.stored()),
            **prefixed("towers.1", self.item_tower.stored()),
            **prefixed("attention.0", self.user_attention.stored()),
            **prefixed("attention.1", self.item_attention.stored()),
            **prefixed("head", self.head.stored()),
        }

    def _attend(self, side: int, corpus: ReviewCorpus, slots: Tensor) -> tuple[Tensor, Tensor]:
        """For the reviews in `slots`: o, of shape (n, n_slots, n_factors), and a, (n, n_slots)."""
        # A review that fills several slots of the batch is encoded once.
        if self.training:
            distinct, places = corpus.distinct(slots)
        else:
            distinct, places = slots.unique(return_inverse=True)  # one wait spares the empty slots
        encodings = self.tower(side)(embed(self.words, corpus.reviews(distinct)))
        reviews = self.dropout(at_places(encodings, places))
        other_vectors = self.id_vectors[other_side(side)](corpus.other_ids[slots])
        logits = self.attention(side)(torch.cat([reviews, other_vectors], 2))[:, :, 0]
        is_read = slots != NO_REVIEW
        if self.reads_known_side:
            is_read[:, 0].fill_(True)  # this slot is empty only if all are
        return reviews, masked_softmax(logits, is_read)
