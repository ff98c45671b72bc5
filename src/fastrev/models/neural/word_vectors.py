"""Word vectors for the training vocabulary: trained, random, or streamed from a file."""

import functools
import os
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fastrev._utils.arrays import Float32s
from fastrev._utils.extras import import_extra
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vector_files import read_vectors
from fastrev.data.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fastrev.models.neural.models import TextModel

# Small corpora get more passes, up to about this many words in all.
_WORDS_TO_TRAIN_ON = 5_000_000
_FEWEST_PASSES, _MOST_PASSES = 2, 10
_LONGEST_SENTENCE = 10_000  # gensim ignores the rest

_TRAINED: weakref.WeakKeyDictionary[Reviews, dict[tuple[int, int, int], Float32s]]
_TRAINED = weakref.WeakKeyDictionary()


class _Sentences:
    def __init__(self, texts: TextColumn) -> None:
        self._texts, self.stopped = texts, False

    def __iter__(self) -> Iterator[list[str]]:
        store = self._texts.store
        for start, stop in zip(*self._texts.bounds(), strict=True):
            if self.stopped:
                return
            for at in range(start, stop, _LONGEST_SENTENCE):
                yield store.words[store.tokens[at : min(stop, at + _LONGEST_SENTENCE)]].tolist()


def _word2vec(texts: TextColumn, vocabulary: Vocabulary, size: int, seed: int) -> Float32s:
    gensim = import_extra("gensim.models", "neural", "Training word vectors")
    n_words, words = int(vocabulary.counts.sum()), vocabulary.words.tolist()
    # Only a single worker repeats its result.
    model = gensim.Word2Vec(vector_size=size, min_count=1, workers=1, seed=seed % 2**32, alpha=0.05)
    model.build_vocab_from_freq(dict(zip(words, vocabulary.counts.tolist(), strict=True)))
    passes = min(max(_WORDS_TO_TRAIN_ON // n_words, _FEWEST_PASSES), _MOST_PASSES)
    sentences = _Sentences(texts)
    try:
        model.train(sentences, total_words=n_words, epochs=passes)
    finally:
        sentences.stopped = True  # after Ctrl-C, gensim's threads run until their input ends
    return np.array(model.wv[words], np.float32)


def _standardised(vectors: Float32s, vocabulary: Vocabulary) -> Float32s:
    """Over running text: mean zero and length one, so one learning rate suits any source."""
    known = np.count_nonzero(vectors, axis=1) > 0
    average = functools.partial(np.average, axis=0, weights=vocabulary.counts * known)
    centred = (vectors - average(vectors)) * known[:, None]
    return np.asarray(centred / (np.sqrt(average(centred**2).sum()) or 1), np.float32)


def word_vectors(model: "TextModel", train: Reviews, seed: int) -> tuple[Vocabulary, Float32s]:
    texts, size = train.text_column, model.word_vector_size
    assert texts is not None
    vocabulary = Vocabulary.of(texts, model.vocabulary_size)
    if model.word_vectors == "random":
        vectors = np.random.default_rng([seed, 2]).standard_normal(
            (len(vocabulary), size), np.float32
        )
        return vocabulary, vectors * np.float32(0.01 if model.train_word_vectors else size**-0.5)
    if model.word_vectors != "word2vec":
        vectors = read_vectors(os.fspath(model.word_vectors), vocabulary.words.tolist())
        return vocabulary, _standardised(vectors, vocabulary)
    trained, key = _TRAINED.setdefault(train, {}), (len(vocabulary), size, seed)
    if key not in trained:
        trained[key] = _standardised(_word2vec(texts, vocabulary, size, seed), vocabulary)
    return vocabulary, trained[key]
