"""Turns each review into a vector, by latent semantic analysis (LSA) of the training text."""

import dataclasses
from typing import Any, NamedTuple, Self, cast

import numpy as np

from fastrev._kernels.common.arrays import LANES, MAX_WIDTH, even_cuts
from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Bools, Float32s, Int64s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, SIDES, USERS, Training
from fastrev.data.text.bags import inverse_frequencies, row_sums, weighted, word_counts
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vocabulary import word_spans

# The randomised SVD follows a few more directions than it keeps, which makes those more exact.
_SPARE_DIRECTIONS = 8
_POWER_STEPS = 3
_TASKS_PER_STEP = 2
# Past about this many reviews, an id's text stops gaining weight in the basis.
_ENOUGH_REVIEWS = 20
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

        frequencies = _term_frequencies(spans, training.team)
        idf = inverse_frequencies(frequencies)
        tf_idf = weighted(frequencies, idf)
        basis = _leading_directions(_documents(tf_idf, training, sample), width, training)
        mean = tf_idf.sum(axis=0, dtype=np.float64) @ basis / np.count_nonzero(_has_words(tf_idf))
        encoder = cls(vocabulary.words, idf, basis, mean.astype(np.float32))
        if sample.is_everything:
            return encoder, encoder._project(tf_idf)
        del frequencies, tf_idf
        return encoder, encoder.encode(texts, training.team)

    def encode(self, texts: TextColumn, team: ThreadPool) -> Float32s:
        """The vector of each text. It is zero for a text with no known word."""
        starts, stops = texts.bounds()
        token_offsets = np.r_[0, np.cumsum(stops - starts)]
        vectors = np.empty((len(starts), len(self.mean)), np.float32)

        def encode_part(cut: tuple[int, int]) -> None:
            rows = slice(*cut)
            frequencies = _term_frequencies(word_spans(self.words, texts.take(rows)), ThreadPool(1))
            vectors[rows] = self._project(weighted(frequencies, self.idf))

        team.map(encode_part, even_cuts(token_offsets, 1 + token_offsets[-1] // _TOKENS_PER_PART))
        return vectors

    def _project(self, tf_idf: Any) -> Float32s:
        vectors: Float32s = tf_idf @ self.basis
        np.subtract(vectors, self.mean, out=vectors, where=_has_words(tf_idf)[:, None])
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


def _term_frequencies(spans: Spans, team: ThreadPool) -> Any:
    """A CSR matrix of texts by words, which holds 1 + log(count) where a word occurs."""
    counts = word_counts(spans, team)
    counts.data = 1 + np.log(counts.data)
    return counts


def _has_words(tf_idf: Any) -> Any:
    return np.diff(tf_idf.indptr) > 0


def _documents(tf_idf: Any, training: Training, sample: _Sample) -> Any:
    """A CSR matrix with a row for each chosen id: the scaled sum of its reviews' rows."""
    from scipy.sparse import diags_array, vstack

    by_side = []
    for side in SIDES:
        counts = training.grid.counts[side]
        scales = (counts * (1 + counts / _ENOUGH_REVIEWS)) ** -0.5
        scaling = diags_array(scales.astype(np.float32))
        documents = scaling @ row_sums(training.ids[side][sample.rows], len(counts), tf_idf)
        by_side.append(documents if sample.ids is None else documents[sample.ids[side]])
    return vstack(by_side, "csr")


def _leading_directions(documents: Any, width: int, training: Training) -> Float32s:
    """The leading right singular vectors but the first, which is what all texts have in common.

    They come from a randomised SVD. If there are fewer than `width`, zeros fill the last columns.
    """

    def power_step(columns: Float32s) -> Any:
        return documents.T @ (documents @ columns)

    n_words = documents.shape[1]
    n_directions = 1 + width + _SPARE_DIRECTIONS
    basis = training.rng("basis").standard_normal((n_words, n_directions), np.float32)
    for _ in range(_POWER_STEPS):
        parts = training.team.map(power_step, np.array_split(basis, _TASKS_PER_STEP, axis=1))
        basis = np.linalg.qr(np.hstack(parts)).Q

    # Rotate within the subspace that was found, to order its directions by falling variance.
    projected = documents @ basis
    rotation = np.linalg.eigh(projected.T @ projected).eigenvectors[:, ::-1]
    basis = (basis @ rotation)[:, 1 : 1 + width]
    n_missing = width - basis.shape[1]
    return np.pad(basis, ((0, 0), (0, n_missing))).astype(np.float32)
