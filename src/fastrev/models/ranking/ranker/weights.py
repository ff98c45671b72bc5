"""All that a fitted Ranker holds, and how it is learned, added to and stored."""

import dataclasses
import functools
from typing import Any, ClassVar, Self

import numpy as np

from fastrev._kernels.models.rerank import NETWORK_SIZE, Scorer
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.nested_threads import nested
from fastrev._utils.threads import one_blas_thread
from fastrev.core.fold_in import FoldInData
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.core.training import ITEMS, USERS, Training
from fastrev.core.update import UpdateData
from fastrev.data.duplicates import pair_keys
from fastrev.data.ids import UNKNOWN
from fastrev.models.ranking.ranker import links, vectors
from fastrev.models.ranking.ranker.catalogue import Catalogue
from fastrev.models.ranking.ranker.examples import make_examples
from fastrev.models.ranking.ranker.item_texts import ItemTexts
from fastrev.models.ranking.ranker.mixing import VectorMixer
from fastrev.models.ranking.ranker.network import train_network
from fastrev.models.ranking.ranker.rows import DAY, HISTORY_COLUMNS, NO_REVIEW, RowEncoder, Rows
from fastrev.models.ranking.ranker.signals import Signals, bytes_for_signals
from fastrev.models.ranking.ranker.text import TextEncoder, Texts

NOT_SHORTLISTED = -100.0
"""What is added to the score of an item outside the user's shortlist, to put it after those."""
UNKNOWN_ITEM = -200.0
"""The score of an item of which nothing is known."""

# Each user among some pairs costs a shortlist, so one call of the kernel must not have too many.
_PAIRS_PER_CALL = 4096


@dataclasses.dataclass(frozen=True, eq=False)
class RankerWeights:
    """Ranker's weights.

    Attributes
    ----------
    row_encoder : RowEncoder
    text_encoder : TextEncoder or None
        None if the fit had no text.
    mixer : VectorMixer or None
        None if the fit had no given vectors.
    signals : Signals
        The tables from which features are read.
    network : ndarray
        The floats of the struct `Network` in rerank.h.
    future_weight : float
        The model's setting, which is stored here too so that a Blend's file holds it.
    """

    is_thread_safe: ClassVar[bool] = True

    row_encoder: RowEncoder
    text_encoder: TextEncoder | None
    mixer: VectorMixer | None
    signals: Signals
    network: Float32s
    future_weight: float

    @classmethod
    def learn(cls, training: Training, future_weight: float) -> Self:
        """Train the network on rows hidden from its features, and then build on every row."""
        with one_blas_thread(), nested(training.team) as team:
            training = dataclasses.replace(training, team=team)
            row_encoder = RowEncoder.of(training.reviews)
            rows = row_encoder.encode(training, today=None)
            rows = rows.in_order()  # once, which makes each fold's sorting quick
            text_encoder = None
            texts = None
            if training.reviews.has_text:
                text_encoder, texts = TextEncoder.learn(training)
            mixer = None
            if training.reviews.has_vectors:
                mixer, texts = VectorMixer.learn(training, texts)
            has_times = row_encoder.has_times
            network, signals = team.call(
                lambda: train_network(
                    make_examples(rows, texts, has_times, training, team), training
                ),
                lambda: Signals.of(rows, texts, has_times, training),
                bytes_each=bytes_for_signals(len(rows.users), training.sizes),
            )
        return cls(row_encoder, text_encoder, mixer, signals, network, future_weight)

    def folded_in(self, new: FoldInData) -> Self:
        """These weights with new users and items, which move no score of a known pair."""
        rows = self.row_encoder.encode(new, today=self._today())
        return dataclasses.replace(
            self, signals=self.signals.folded_in(rows, self._texts(new), new)
        )

    def updated(self, new: UpdateData) -> Self:
        """These weights with further rows in their tables. The network stays as it is."""
        rows = self.row_encoder.encode(new, today=self._today())
        # A repeated pair's review is in the sums already.
        rows = rows._replace(reviews=np.where(new.is_repeat[rows.reviews], NO_REVIEW, rows.reviews))
        if len(self.signals.histories.targets) < new.earlier.n_ratings:
            rows = rows.followed_by(self._rows_only_seen(new))
        with one_blas_thread():
            signals = self.signals.updated(rows, self._texts(new), new)
        return dataclasses.replace(self, signals=signals)

    def _rows_only_seen(self, new: UpdateData) -> Rows:
        """The rows that `fold_in` was given for known users, whose histories it left alone."""
        histories = self.signals.histories
        learned = pair_keys(links.sources_of(histories), histories.targets)
        users, items = new.earlier.rated
        is_learned = np.isin(pair_keys(users, items), np.r_[learned, pair_keys(*new.ids)])
        n_rows = np.count_nonzero(~is_learned)
        return Rows(
            users=users[~is_learned],
            items=items[~is_learned],
            likings=np.full(n_rows, self.row_encoder.usual_liking(), np.float32),
            days=np.full(n_rows, self._today(), np.float32),
            reviews=np.full(n_rows, NO_REVIEW),
        )

    def _today(self) -> float:
        return float(self.signals.histories.values[:, DAY].max())

    def _texts(self, new: FoldInData) -> Texts | None:
        texts = None
        if self.text_encoder is not None:
            texts = self.text_encoder.encode(new.spans(self.text_encoder.words), new.team)
        if self.mixer is None:
            return texts
        with one_blas_thread():
            return self.mixer.mixed(texts, new)

    @functools.cached_property
    def scorer(self) -> Scorer:
        """The kernel over these weights, which is built at its first use."""
        return self.signals.scorer(self.network, self.future_weight)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "scorer"}

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """The network's score or, for an unknown user, how popular the item is now."""
        scores = self.signals.catalogue.popularity_now[items]
        scores[items == UNKNOWN] = UNKNOWN_ITEM
        known = np.flatnonzero((users != UNKNOWN) & (items != UNKNOWN))
        known = known[np.argsort(users[known], kind="stable")]
        for first in range(0, len(known), _PAIRS_PER_CALL):
            pairs = known[first : first + _PAIRS_PER_CALL]
            found, is_listed = self.scorer.score_pairs(users[pairs], items[pairs])
            scores[pairs] = np.where(is_listed, found, found + NOT_SHORTLISTED)
        return scores

    def copy(self) -> Self:
        """These same weights, since nothing changes them."""
        return self

    def is_finite(self) -> bool:
        """Whether no weight of the network is NaN or infinite. The tables hold bounded sums."""
        return bool(np.isfinite(self.network).all())

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        signals = self.signals
        entries = {
            "network": self.network,
            "future_weight": np.float64(self.future_weight),
            "has_text": np.int64(self.text_encoder is not None),
            **prefixed("rows", self.row_encoder.stored()),
            **prefixed("histories", links.stored_links(signals.histories)),
            **prefixed("catalogue", signals.catalogue.stored()),
        }
        if self.text_encoder is not None:
            entries |= prefixed("text", self.text_encoder.stored())
        if self.mixer is not None:
            entries |= self.mixer.stored()
        if len(signals.user_texts):
            entries |= prefixed("user_texts", vectors.stored_vectors(signals.user_texts))
            entries |= prefixed("item_texts", signals.item_texts.stored())
        return entries

    @classmethod
    def restored(cls, stored: ArrayReader, sizes: tuple[int, int]) -> Self:
        """Read back what `stored` gave."""
        row_encoder = RowEncoder.restored(stored.under("rows"))
        n_items = sizes[ITEMS]
        catalogue = Catalogue.restored(stored.under("catalogue"), n_items, row_encoder.has_times)
        text_encoder = None
        user_texts = vectors.zero_vectors()
        item_texts = ItemTexts.before_any_row()
        if stored.within("has_text", np.int64, below=2):
            text_encoder = TextEncoder.restored(stored.under("text"))
        mixer = VectorMixer.restored(stored, has_text=text_encoder is not None)
        vocabulary = text_encoder or (mixer.landmarks if mixer else None)
        if vocabulary is not None:
            n_words = len(vocabulary.shares)
            user_texts = vectors.restored_vectors(stored.under("user_texts"), sizes[USERS])
            item_texts = ItemTexts.restored(
                stored.under("item_texts"), n_items, n_words, catalogue.n_ranked
            )
        signals = Signals(
            histories=links.restored_links(stored.under("histories"), sizes, HISTORY_COLUMNS),
            user_texts=user_texts,
            catalogue=catalogue,
            item_texts=item_texts,
            has_times=row_encoder.has_times,
        )
        network = stored.array("network", np.float32, NETWORK_SIZE)
        future_weight = stored.number("future_weight")
        stored.require(0 <= future_weight <= 1, "future_weight")
        return cls(row_encoder, text_encoder, mixer, signals, network, future_weight)
