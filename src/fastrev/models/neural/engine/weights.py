"""A trained network with the text that it reads, and its entries in a model file."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fastrev._utils.arrays import Float64s, Int32s, Strings
from fastrev.core.explanation import ScoreTerms
from fastrev.core.fitted import Fitted
from fastrev.core.model_file import NEEDS_FORMAT, ArrayReader, prefixed, unknown_first, unknown_last
from fastrev.core.training import SIDES, other_side
from fastrev.models.neural.engine.corpus import FIRST_WORD, ReviewCorpus
from fastrev.models.neural.engine.explaining import ExplainedPair
from fastrev.models.neural.engine.network import Network, NetworkBuilder
from fastrev.models.neural.engine.optimiser import separate_parameters
from fastrev.models.neural.engine.runtime import CPU, computing_on, resolve_device, seeded
from fastrev.models.neural.engine.text_options import Limits
from fastrev.models.neural.layers.embeddings import PADDING, IdEmbedding

_WIDEST_VECTORS = 16_384
# Keys of the model file, by side.
_ENCODINGS_KEYS = "user_encodings", "item_encodings"
_CORPUS_KEYS = "user_text", "item_text"


@dataclasses.dataclass(eq=False)
class NeuralWeights:
    """All that a neural model predicts from.

    Attributes
    ----------
    network : Network
        In evaluation mode.
    corpora : list of ReviewCorpus
        Each side's reviews, or nothing for a model that reads no text.
    vocabulary : ndarray of shape (n_words,)
        The words, of which that model has none.
    n_threads : int or None
        For prediction.
    encodings : list of Tensor or None
        Each side's encodings, once `encoded` has made them.
    """

    network: Network
    corpora: list[ReviewCorpus]
    vocabulary: Strings
    n_threads: int | None
    encodings: list[Tensor] | None = None

    @property
    def device(self) -> torch.device:
        """Where the network, the text and the encodings are."""
        return self.network.device

    def move_to(self, device_name: str) -> None:
        """Move to the device of a `device` setting, unless already there."""
        device = resolve_device(device_name)
        if device.type == self.device.type and device.index in (None, self.device.index):
            return
        earlier_device = self.device
        with computing_on(1):
            try:
                self._move(device)
            except RuntimeError:  # a full GPU must not leave the parts on two devices
                self._move(earlier_device)
                raise

    def _move(self, device: torch.device) -> None:
        self.network.to(device)
        self.corpora = [corpus.to(device) for corpus in self.corpora]
        if self.encodings is not None:
            self.encodings = [table.to(device) for table in self.encodings]

    def encoded(self) -> list[Tensor]:
        """Each side's encodings, which are made at the first call."""
        with computing_on(self.n_threads):
            if self.encodings is None:
                self.encodings = self.network.encode_sides(self.corpora)
            return self.encodings

    def encodings_by_id(self, side: int) -> Any:
        """An array with a row for each known id. It may share memory with the weights."""
        encodings = self.encoded()[side]
        return _array(self.network.encodings_by_id(side, self.corpora, encodings))

    def word_vectors(self) -> Any:
        """An array with a row for each word. It may share memory with the weights."""
        return _array(self.network.words.weight[FIRST_WORD:])

    def score(self, users: Int32s, items: Int32s) -> Float64s:
        """Standardised predictions."""
        with computing_on(self.n_threads):
            pairs = torch.from_numpy(np.stack([users, items])).to(self.device).long()
            encodings = self.encoded()
            scores = [
                self.network.predict(self.corpora, encodings, part.unbind())
                for part in pairs.split(self.network.pairs_per_call(self.corpora), dim=1)
            ]
            return torch.cat(scores).cpu().double().numpy()

    def explain(self, user: int, item: int, fitted: Fitted) -> ScoreTerms:
        """The network's explanation of one pair's score."""
        [score] = self.score(np.array([user], np.int32), np.array([item], np.int32))
        with computing_on(1):
            pair = ExplainedPair(
                ids=torch.tensor([[user], [item]], device=self.device).unbind(),
                score=float(score),
                rating_unit=fitted.scale.deviation,
                corpora=self.corpora,
                encodings=self.encoded(),
                vocabulary=self.vocabulary,
                id_names=(fitted.users.ids, fitted.items.ids),
            )
            return self.network.explain(pair)

    def copy(self) -> Self:
        """A snapshot of the network. It shares the text and the encodings, which never change."""
        with computing_on(1):
            network = copy.deepcopy(self.network)
            separate_parameters(network)
        return dataclasses.replace(self, network=network)

    def is_finite(self) -> bool:
        """Whether no weight is NaN or infinite."""
        with computing_on(1):
            return all(tensor.isfinite().all() for tensor in self.network.state_dict().values())

    def stored(self) -> dict[str, Any]:
        """The entries of the model file. With the encodings, a loaded model reads no text again."""
        entries = prefixed("network", _stored_network(self.network))
        entries |= self.network.stored_inputs()
        if self.network.needs_format_4:
            entries[NEEDS_FORMAT] = np.int64(4)
        for side in SIDES:
            entries[_ENCODINGS_KEYS[side]] = _unknown_first(self.encoded()[side])
        if self.corpora:
            entries["words"] = self.vocabulary
            entries["network.words.weight"] = _array(self.network.words.weight)
            for side in SIDES:
                entries |= prefixed(_CORPUS_KEYS[side], self.corpora[side].stored())
        return entries

    @classmethod
    def restored(
        cls,
        stored: ArrayReader,
        sizes: tuple[int, int],
        build_network: NetworkBuilder,
        limits: Limits | None,
    ) -> Self:
        """Read back what `stored` gave, onto the CPU. `limits` is None without text."""
        if stored.format >= 4:
            stored.within(NEEDS_FORMAT, np.int64, low=4, below=stored.format + 1)
        vocabulary = np.zeros(0, object)
        word_vectors = None
        if limits is not None:
            vocabulary = stored.strings("words")
            word_vectors = _restored_word_vectors(stored, len(vocabulary))

        # The weights that are drawn here are overwritten, and must not use up the caller's draws.
        with computing_on(1), seeded(0, CPU):
            network = build_network(word_vectors).eval()
            if NEEDS_FORMAT not in stored:
                # These weights never learned unknown ids, whatever their class does in a new fit.
                network.reads_known_side = False
                network.hide_ids = 0.0
            _restore_network(network, stored.under("network"))
            corpora = []
            if limits is not None:
                corpora = _restored_corpora(stored, sizes, len(vocabulary), limits)
            encodings = [_restored_encodings(stored, side, network, corpora) for side in SIDES]
        return cls(network, corpora, vocabulary, n_threads=None, encodings=encodings)


def _array(tensor: Tensor) -> Any:
    return tensor.detach().cpu().numpy()


def _unknown_first(table: Tensor) -> Any:
    """A table as a file holds it. There the row for -1 is the first, and in memory the last."""
    return unknown_first(_array(table))


def _unknown_last(array: Any) -> Tensor:
    """The reverse of `_unknown_first`."""
    return torch.from_numpy(unknown_last(array))


def _stored_network(network: Network) -> dict[str, Any]:
    return {
        key: _unknown_first(entry.weight) if isinstance(entry, IdEmbedding) else _array(entry)
        for key, entry in network.stored().items()
    }


def _restore_network(network: Network, stored: ArrayReader) -> None:
    """Overwrite each weight with the entry of the same key, type and shape."""
    for key, entry in network.stored().items():
        if isinstance(entry, IdEmbedding):
            entry.weight = _unknown_last(stored.array(key, np.float32, *entry.weight.shape))
        else:
            entry.copy_(torch.from_numpy(stored.array(key, _array(entry).dtype, *entry.shape)))


def _restored_word_vectors(stored: ArrayReader, n_words: int) -> Tensor:
    key = "network.words.weight"
    vectors = stored.array(key, np.float32, FIRST_WORD + n_words, None)
    stored.require(0 < vectors.shape[1] <= _WIDEST_VECTORS and not vectors[PADDING].any(), key)
    return torch.from_numpy(vectors)


def _restored_corpora(
    stored: ArrayReader, sizes: tuple[int, int], n_words: int, limits: Limits
) -> list[ReviewCorpus]:
    return [
        ReviewCorpus.restored(
            stored.under(_CORPUS_KEYS[side]),
            n_ids=sizes[side],
            n_other_ids=sizes[other_side(side)],
            n_words=n_words,
            limits=limits,
        )
        for side in SIDES
    ]


def _restored_encodings(
    stored: ArrayReader, side: int, network: Network, corpora: list[ReviewCorpus]
) -> Tensor:
    n_rows = network.n_encodings(side, corpora) + 1
    width = network.encoding_width(side, corpora)
    return _unknown_last(stored.array(_ENCODINGS_KEYS[side], np.float32, n_rows, width))
