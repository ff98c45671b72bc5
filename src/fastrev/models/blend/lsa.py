"""Turns each review into a vector, by latent semantic analysis (LSA) of the training text."""

import dataclasses
from typing import Any, NamedTuple, Self, cast

import numpy as np

from fastrev._kernels.common.arrays import LANES, MAX_WIDTH, even_cuts
from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Bools, Float32s, Int64s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDES, USERS, Training
from fastrev.data.text.bags import inverse_frequencies, word_counts
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vocabulary import word_spans
from fastrev.models.ranking.ranker import sparse

# Learning the basis takes much memory, so a large set learns it from a sample.
_BYTES_PER_TOKEN = 25
_MOST_TOKENS_FOR_BASIS = 60_000_000
_TOKENS_IN_A_SAMPLE = 50_000_000
_TOKENS_PER_PART = 10_000_000


class _Sample(NamedTuple):
    """The ids whose joined texts give the basis. In a large set they are a random share of all.

    Attributes
    ----------
    ids : list of ndarray, or None
        For each side, which ids are chosen. None is all of them.
    rows : ndarray or slice
        The rows that have a chosen user or a chosen item.
    """

    ids: list[Bools] | None
    rows: Int64s | slice

    @classmethod
    def of(cls, training: Training, lengths: Int64s) -> Self:
        n_tokens = lengths.sum()
        if n_tokens <= _MOST_TOKENS_FOR_BASIS:
            return cls(ids=None, rows=slice(None))
        # Each side brings half of the sample.
        share = _TOKENS_IN_A_SAMPLE / n_tokens / 2
        rng = training.rng("sample for the basis")
        ids = [rng.random(size) < share for size in training.sizes]
        for side in SIDES:
            ids[side][training.ids[side][lengths.argmax()]] = True  # so that there is some text
        is_chosen = ids[USERS][training.ids[USERS]] | ids[ITEMS][training.ids[ITEMS]]
        return cls(ids, np.flatnonzero(is_chosen))

    @property
    def is_everything(self) -> bool:
        return self.ids is None


@dataclasses.dataclass(frozen=True, eq=False)
class LSAEncoder:
    """Gives a review the vector tf_idf @ basis - mean, where tf_idf has a length of 1.

    Attributes
    ----------
    words : ndarray of shape (n_words,)
        The vocabulary.
    idf : ndarray of shape (n_words,)
        Each word's inverse document frequency among the training reviews.
    basis : ndarray of shape (n_words, width)
        The leading directions of the users' and the items' joined texts.
    mean : ndarray of shape (width,)
        The mean of tf_idf @ basis over the training reviews that are not blank.
    """

    words: Strings
    idf: Float32s
    basis: Float32s
    mean: Float32s

    @classmethod
    def learn(cls, training: Training, vocabulary_size: int, width: int) -> tuple[Self, Float32s]:
        """Return the encoder, and the training reviews' vectors."""
        vocabulary, spans = training.words(vocabulary_size)
        sample = _Sample.of(training, spans.lengths)
        texts = cast(TextColumn, training.reviews.text_column)
        if not sample.is_everything:
            spans = vocabulary.spans(texts.take(sample.rows))

        team = training.team
        counts = word_counts(spans, team)
        idf = inverse_frequencies(counts)
        tf_idf = sparse.tf_idf_of(counts, idf, team)
        # The first direction is what all texts have in common.
        basis = sparse.singular_vectors(
            _documents(tf_idf, training, sample), width, training.rng("basis"), team, skip=1
        )
        vectors = sparse.product(tf_idf, basis, team)
        mean = vectors.sum(axis=0, dtype=np.float64) / np.count_nonzero(np.diff(tf_idf.starts))
        encoder = cls(vocabulary.words, idf, basis, mean.astype(np.float32))
        if sample.is_everything:
            return encoder, encoder._centred(vectors, tf_idf)
        del counts, tf_idf, vectors
        return encoder, encoder.encode(texts, team)

    def encode(self, texts: TextColumn, team: ThreadPool) -> Float32s:
        """The vector of each text. It is zero for a text with no known word."""
        starts, stops = texts.bounds()
        token_offsets = np.r_[0, np.cumsum(stops - starts)]
        vectors = np.empty((len(starts), len(self.mean)), np.float32)

        def encode_part(cut: tuple[int, int]) -> None:
            rows = slice(*cut)
            alone = ThreadPool(1)
            counts = word_counts(word_spans(self.words, texts.take(rows)), alone)
            tf_idf = sparse.tf_idf_of(counts, self.idf, alone)
            vectors[rows] = self._centred(sparse.product(tf_idf, self.basis, alone), tf_idf)

        team.map(encode_part, even_cuts(token_offsets, 1 + token_offsets[-1] // _TOKENS_PER_PART))
        return vectors

    def _centred(self, vectors: Float32s, tf_idf: Links) -> Float32s:
        """Subtract the mean, in place, from the vectors of the texts that have words."""
        vectors -= self.mean
        vectors[np.diff(tf_idf.starts) == 0] = 0
        return vectors

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "words": self.words,
            "word_weights": self.idf,
            "basis": self.basis,
            "mean": self.mean,
        }

    @classmethod
    def restored(cls, stored: ArrayReader, width: int | None) -> Self:
        """Read back what `stored` gave. A `width` of None is any that the kernels take."""
        words = stored.strings("words")
        mean = stored.array("mean", np.float32, width)
        stored.require(0 < len(mean) <= MAX_WIDTH and len(mean) % LANES == 0, "mean")
        return cls(
            words=words,
            idf=stored.within("word_weights", np.float32, len(words), low=1e-20),
            basis=stored.array("basis", np.float32, len(words), len(mean)),
            mean=mean,
        )


def bytes_for_basis(n_tokens: int) -> int:
    """About the most memory that `LSAEncoder.learn` takes, besides its result."""
    return _BYTES_PER_TOKEN * min(n_tokens, _MOST_TOKENS_FOR_BASIS)


def _documents(tf_idf: Links, training: Training, sample: _Sample) -> list[Links]:
    """Blocks of a matrix with a row for each id: the scaled sum of its reviews, if it is chosen."""
    blocks = []
    for side in SIDES:
        counts = np.bincount(training.ids[side], minlength=training.sizes[side])
        if sample.ids is not None:
            counts *= sample.ids[side]
        blocks += sparse.documents(tf_idf, training.ids[side][sample.rows], counts, training.team)
    return blocks
