"""Word vectors for the training vocabulary: trained, random, or streamed from a file."""

import os
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from fastrev._utils.arrays import Float32s
from fastrev._utils.extras import import_extra
from fastrev._utils.threads import ThreadPool
from fastrev.data.cache import cached
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vector_files import read_vectors
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.errors import DataError
from fastrev.models.neural.engine.text_options import TextOptions
from fastrev.models.words.word2vec import word2vec

_LONGEST_SENTENCE = 10_000  # gensim ignores the rest
_RANDOM_STREAM = 2  # keeps these draws apart from others of the same seed


def require_source(options: TextOptions) -> None:
    """Raise an error if the vectors cannot be had, for want of gensim or of their file."""
    source = options.word_vectors
    if source == "word2vec":
        if options.plain_vectors:
            _import_gensim()
    elif source != "random" and not os.path.exists(source):
        raise DataError(
            f"word_vectors={os.fspath(source)!r} is not 'word2vec', 'random' or a "
            "readable file of vectors: there is no such file."
        )


def word_vectors(
    train: Reviews, options: TextOptions, seed: int, n_threads: int | None = None
) -> tuple[Vocabulary, Float32s]:
    """Choose the vocabulary, and give a vector for each of its words.

    Word2vec is trained once for each set of reviews and seed, so its result must not be changed.
    """
    texts = train.text_column
    assert texts is not None
    vocabulary = Vocabulary.of(texts, options.vocabulary_size)

    if options.word_vectors == "random":
        vectors = _random(len(vocabulary), options, seed)
    elif options.word_vectors == "word2vec":
        key = "word2vec", len(vocabulary), options.word_vector_size, options.plain_vectors, seed
        with ThreadPool(n_threads) as team:
            vectors = cached(train, key, lambda: _word2vec(texts, vocabulary, options, seed, team))
    else:
        vectors = read_vectors(os.fspath(options.word_vectors), vocabulary.words.tolist())
        if not options.plain_vectors:
            vectors = _standardised(vectors, vocabulary)
    return vocabulary, vectors


def _random(n_words: int, options: TextOptions, seed: int) -> Float32s:
    rng = np.random.default_rng([seed, _RANDOM_STREAM])
    size = options.word_vector_size
    if options.plain_vectors:
        bound = (6 / (n_words + size)) ** 0.5
        return rng.uniform(-bound, bound, (n_words, size)).astype(np.float32)
    deviation = size**-0.5 if options.random_deviation is None else options.random_deviation
    return rng.standard_normal((n_words, size), np.float32) * np.float32(deviation)


def _word2vec(
    texts: TextColumn, vocabulary: Vocabulary, options: TextOptions, seed: int, team: ThreadPool
) -> Float32s:
    size = options.word_vector_size
    if options.plain_vectors:
        return _by_gensim(texts, vocabulary, size, seed)
    rng = np.random.default_rng([seed, _RANDOM_STREAM])
    vectors = word2vec(vocabulary.spans(texts), vocabulary.counts, size, rng, team)
    return _standardised(vectors, vocabulary)


class _Sentences:
    """The texts as lists of words, which gensim can go through many times."""

    def __init__(self, texts: TextColumn) -> None:
        self._texts = texts
        self.stopped = False

    def __iter__(self) -> Iterator[list[str]]:
        store = self._texts.store
        starts, stops = self._texts.bounds()
        for start, stop in zip(starts, stops, strict=True):
            if self.stopped:
                return
            for first in range(start, stop, _LONGEST_SENTENCE):
                tokens = store.tokens[first : min(stop, first + _LONGEST_SENTENCE)]
                yield store.words[tokens].tolist()


def _import_gensim() -> ModuleType:
    return import_extra("gensim.models", "gensim", "Training a paper's word vectors")


def _by_gensim(texts: TextColumn, vocabulary: Vocabulary, size: int, seed: int) -> Float32s:
    """Word2vec with gensim's own settings, as Sachdeva and McAuley train it."""
    words = vocabulary.words.tolist()
    # Only a single worker repeats its result.
    model = _import_gensim().Word2Vec(vector_size=size, min_count=1, workers=1, seed=seed % 2**32)
    model.build_vocab_from_freq(dict(zip(words, vocabulary.counts.tolist(), strict=True)))
    sentences = _Sentences(texts)
    try:
        model.train(sentences, total_words=int(vocabulary.counts.sum()), epochs=model.epochs)
    finally:
        sentences.stopped = True  # after Ctrl-C, gensim's threads run until their input ends
    return np.array(model.wv[words], np.float32)


def _standardised(vectors: Float32s, vocabulary: Vocabulary) -> Float32s:
    """Give the vectors a mean of 0 and a mean squared norm of 1 over running text.

    One learning rate then suits any source. A word that the source lacks keeps its zeros.
    """
    has_vector = np.count_nonzero(vectors, axis=1) > 0
    counts = vocabulary.counts * has_vector
    mean = np.average(vectors, axis=0, weights=counts)
    centred = (vectors - mean) * has_vector[:, None]
    norm = np.sqrt(np.average(centred**2, axis=0, weights=counts).sum())
    return np.asarray(centred / (norm or 1), np.float32)
