"""The base class of the networks: all that the engine asks of one."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from fastrev.core.explanation import Evidence, ScoreTerms
from fastrev.core.fold_in import FoldInData
from fastrev.core.training import ITEMS, SIDE_NAMES, SIDES, USERS
from fastrev.data.ids import UNKNOWN
from fastrev.errors import SettingError
from fastrev.models.neural.engine.corpus import Query, ReviewCorpus
from fastrev.models.neural.engine.explaining import ExplainedPair
from fastrev.models.neural.engine.graph import ReviewGraph
from fastrev.models.neural.layers.biases import Biases
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.embeddings import Entries, IdEmbeddings, SparseEmbedding
from fastrev.models.neural.layers.words import Texts

Corpora = Sequence[ReviewCorpus]
"""The users' reviews and the items' reviews. It is empty for a model that reads no text."""

_TOKENS_PER_CALL = 1 << 19
_IDS_PER_CALL_WITHOUT_TEXT = 1 << 16
_SLOTS_PER_CALL = 1 << 16
_PAIRS_PER_CALL = 4096


class Batch(NamedTuple):
    """Some training rows.

    Attributes
    ----------
    queries : sequence of Query
        The users and the items. Each row's own review and its twins are left out of both.
    ratings : Tensor of shape (n_rows,)
        The standardised ratings.
    own_reviews : Texts or None
        Each row's own review, for a network that sets `reads_own_review`.
    rows : Tensor of shape (n_rows,)
        Their positions among the training rows.
    """

    queries: Sequence[Query]
    ratings: Tensor
    own_reviews: Texts | None
    rows: Tensor


class TrainingBatch(NamedTuple):
    """The training rows of one step, as `TorchModel.training_loss` gets them, on the device.

    Attributes
    ----------
    users, items : Tensor of int64, shape (n_rows,)
        Each row's user and item.
    ratings : Tensor of shape (n_rows,)
        The standardised ratings.
    rows : Tensor of int64, shape (n_rows,)
        Their positions among the training rows, and so among the edges of `graph`.
    texts : tuple of Texts
        The users' and the items' texts, each without the row's own review. It is empty unless the
        module's `forward` takes texts.
    graph : ReviewGraph or None
        All the training rows, for a module from `build_graph_network`.
    """

    users: Tensor
    items: Tensor
    ratings: Tensor
    rows: Tensor
    texts: tuple[Texts, ...]
    graph: ReviewGraph | None


class Losses(NamedTuple):
    """The loss to descend, and the part of it that is the predictions' mean squared error."""

    total: Tensor
    mse: Tensor


class Network(nn.Module):
    """A module that encodes a user and an item separately, and rates the pair of encodings.

    A subclass writes `encode` and `rate`. Prediction then encodes each user and item only once,
    and `fold_in` encodes new ones from their text. An unknown id is -1 and has no text, so take
    id vectors from `IdEmbeddings`, which has a row for it and grows in `fold_in`.

    Parameters
    ----------
    sizes : pair of int
        The numbers of users and of items.
    word_vectors : Tensor of shape (n_tokens, depth) or None, default None
        What `build_network` was given.
    train_word_vectors : bool, default False
        Whether training moves them.

    Attributes
    ----------
    words : SparseEmbedding
        The word vectors, if there are any.
    biases : Biases or None
        If a subclass sets them, they are added to its scores and start from the ridge solution.
        A pair with an unknown id then gets the biases alone, unless `reads_known_side` is set.
    reads_known_side : bool
        If a subclass with biases sets it, a pair with an unknown id gets the network's score too.
    hide_ids : float
        If a subclass sets it above 0, training presents each row's user as an unknown one with this
        chance, and likewise its item. An id with a single review is then always presented so.
    id_vectors : IdEmbeddings or None
        If a subclass sets them, `fold_in` learns them for new ids. `encode` must add an id's vector
        to the last columns of its encoding.
    reads_own_review : bool
        Set by the class: whether a `Batch` holds each row's own review.
    max_gradient_norm : float or None
        Set by the class: the norm to which each tensor's gradient is clipped.
    smallest_batch : int
        Set by the class: an epoch's last batch joins the one before if it has fewer rows.
    """

    reads_own_review: ClassVar[bool] = False
    max_gradient_norm: ClassVar[float | None] = None
    smallest_batch: ClassVar[int] = 1
    reads_known_side: bool = False
    hide_ids: float = 0.0

    def __init__(
        self,
        sizes: tuple[int, int],
        word_vectors: Tensor | None = None,
        *,
        train_word_vectors: bool = False,
    ) -> None:
        super().__init__()
        self.sizes = sizes
        self.biases: Biases | None = None
        self.id_vectors: IdEmbeddings | None = None
        if word_vectors is not None:
            self.words = SparseEmbedding(word_vectors, trainable=train_word_vectors)

    # What a subclass writes.

    def encode(self, side: int, corpora: Corpora, query: Query) -> Tensor:
        """A vector for each of some users (side 0) or items (side 1), of shape (n, width)."""
        raise NotImplementedError

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """The scores of pairs of encodings, of shape (n,), without the biases."""
        raise NotImplementedError

    def evidence(self, pair: ExplainedPair) -> Iterable[Evidence]:
        """The phrases or reviews behind one prediction. By default there are none."""
        return ()

    def stored(self) -> Entries:
        """The entries of the model file, apart from `words`. By default, `state_dict`'s."""
        return dict(self.state_dict())

    # Training.

    def before_epochs(self) -> None:
        """Fit whatever takes no gradient steps. It runs on the CPU, once any biases are set."""

    def forward(self, corpora: Corpora, queries: Sequence[Query]) -> Tensor:
        """The scores of training rows, without the biases."""
        users = self.encode(USERS, corpora, queries[USERS])
        items = self.encode(ITEMS, corpora, queries[ITEMS])
        return self.rate(users, items)

    def losses(self, corpora: Corpora, batch: Batch) -> Losses:
        """The mean squared error, plus the biases' penalty. The optimiser adds the weight decay."""
        scores = self(corpora, batch.queries)
        if self.biases is None:
            mse = nn.functional.mse_loss(scores, batch.ratings)
            return Losses(total=mse, mse=mse)
        users, items = batch.queries
        biases, penalty = self.biases.with_penalty(users.ids, items.ids)
        mse = nn.functional.mse_loss(scores + biases, batch.ratings)
        return Losses(total=mse + penalty, mse=mse)

    def plain_batch(self, corpora: Corpora, batch: Batch) -> TrainingBatch:
        """A batch as `TorchModel.training_loss` takes it, which only a plain module has."""
        raise SettingError(
            f"{type(self).__name__} is a Network, so its loss belongs in its own method `losses`, "
            "and not in the model's `training_loss`."
        )

    # The encodings that prediction keeps. By default there is one for each id.

    def n_encodings(self, side: int, corpora: Corpora) -> int:
        """The number of things that are encoded on one side."""
        return self.sizes[side]

    def encode_rows(self, side: int, corpora: Corpora, rows: Tensor) -> Tensor:
        """The encodings of some of those things. A row may be -1."""
        return self.encode(side, corpora, Query.whole(rows))

    def encodings_by_id(self, side: int, corpora: Corpora, encodings: Tensor) -> Tensor:
        """One vector for each known id, from what `encode_all` gave."""
        return encodings[:-1]

    def encoding_width(self, side: int, corpora: Corpora) -> int | None:
        """The width that one side's encodings must have in a model file, or None for any."""
        return self.encode_rows(side, corpora, torch.tensor([UNKNOWN])).shape[1]

    def encode_sides(self, corpora: Corpora) -> list[Tensor]:
        """What `encode_all` gives for each side."""
        return [self.encode_all(side, corpora) for side in SIDES]

    def encode_all(self, side: int, corpora: Corpora) -> Tensor:
        """All of one side's encodings, with that of -1 in the last row."""
        first, *others = self._encode_from(UNKNOWN, side, corpora)
        return torch.cat([first[1:], *others, first[:1]])

    def encode_added(self, side: int, corpora: Corpora, earlier: Tensor) -> Tensor:
        """Extend what `encode_all` gave earlier, to cover the ids that were folded in since."""
        added = self._encode_from(len(earlier) - 1, side, corpora)
        return torch.cat([earlier[:-1], *added, earlier[-1:]])

    def ids_per_call(self, corpora: Corpora) -> int:
        """How many ids can be encoded at once in little memory."""
        if not corpora:
            return _IDS_PER_CALL_WITHOUT_TEXT
        if corpora[USERS].is_measured and uses_kernels(self.device):
            # Such limits are far above the usual text, and the kernels pad nothing.
            return _SLOTS_PER_CALL // max(corpus.limits.n_reviews or 1 for corpus in corpora)
        return max(1, _TOKENS_PER_CALL // max(corpus.limits.n_tokens for corpus in corpora))

    def _encode_from(self, first: int, side: int, corpora: Corpora) -> list[Tensor]:
        rows = torch.arange(first, self.n_encodings(side, corpora), device=self.device)
        parts = rows.split(self.ids_per_call(corpora))
        return [self.encode_rows(side, corpora, part) for part in parts]

    # Prediction. `encodings` and `ids` are by side, and an id may be UNKNOWN.

    def rate_ids(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The scores of pairs of ids, without the biases."""
        return self.rate(encodings[USERS][ids[USERS]], encodings[ITEMS][ids[ITEMS]])

    def predict(
        self, corpora: Corpora, encodings: Sequence[Tensor], ids: Sequence[Tensor]
    ) -> Tensor:
        """The standardised predictions for pairs of ids."""
        scores = self.rate_ids(corpora, encodings, ids)
        if self.biases is None:
            return scores
        if not self.reads_known_side:
            scores = scores * _both_known(ids)
        biases: Tensor = self.biases(ids[USERS], ids[ITEMS])
        return scores + biases

    def pairs_per_call(self, corpora: Corpora) -> int:
        """How many pairs can be predicted at once in little memory."""
        return _PAIRS_PER_CALL

    def explain(self, pair: ExplainedPair) -> ScoreTerms:
        """Split a score into the biases and the rest, and give the evidence for that rest."""
        terms = self.bias_terms(pair)
        if self.biases is not None and not (self.reads_known_side or _both_known(pair.ids)):
            return ScoreTerms(terms)
        terms["network"] = pair.score - sum(terms.values())
        return ScoreTerms(terms, tuple(self.evidence(pair)))

    def bias_terms(self, pair: ExplainedPair) -> dict[str, float]:
        """The bias of each known id of a pair, under its name in an explanation."""
        if self.biases is None:
            return {}
        return {
            f"{SIDE_NAMES[side]} bias": float(self.biases.values[side](pair.ids[side]))
            for side in SIDES
            if pair.ids[side] != UNKNOWN
        }

    # The state.

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(itertools.chain(self.parameters(), self.buffers())).device

    @property
    def needs_format_4(self) -> bool:
        """Whether it learned or rates unknown ids in a way that no earlier model file records."""
        return self.hide_ids > 0 or (self.reads_known_side and self.biases is not None)

    def grow(self, sizes: tuple[int, int]) -> None:
        """Make room for new ids, up to these numbers of users and of items."""
        self.sizes = sizes
        for layer in self.modules():
            if isinstance(layer, IdEmbeddings):
                layer.grow(sizes)

    def rescale(self, scale: float, shift: float) -> None:
        """Make `rate` give scale * score + shift. Only a paper's recipe asks for this."""
        raise SettingError(
            f"A paper's recipe trains in stars, so {type(self).__name__} needs a method `rescale`."
        )

    def with_new_rows(self, new: FoldInData, encodings: list[Tensor]) -> list[Tensor]:
        """Take in whatever else a fold-in's rows hold, as its last step, and give the encodings."""
        return encodings

    def stored_inputs(self) -> dict[str, Any]:
        """The entries of the model file that loading needs before it can build the network."""
        return {}

    def as_built(self) -> nn.Module:
        """The module that `build_network` returned."""
        return self


NetworkBuilder = Callable[[Tensor | None], Network]
"""Takes the word vectors, or None without text, and gives a network with random weights."""


def _both_known(ids: Sequence[Tensor]) -> Tensor:
    return (ids[USERS] != UNKNOWN) & (ids[ITEMS] != UNKNOWN)
