"""Word vectors

Both train word2vec's CBOW with the neural models' defaults, on the same words and for as many
passes, with the vocabulary built beforehand. gensim shortens each window at random, and fastrev
reads all of it. The MSE is that of a linear regression from a review's mean vector to its rating.
"""

import numpy as np
import pytest
from word_races import GENSIM_MODES, gensim_corpus, probe_error
from workloads import THREADS, real_split

from fastrev._utils.threads import ThreadPool
from fastrev.data.text.bags import word_counts
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.models.neural.engine.text_options import TextOptions
from fastrev.models.words import word2vec

OPTIONS = TextOptions()
SIZE = OPTIONS.word_vector_size
pytestmark = pytest.mark.parametrize("name", ["musical_instruments", "imdb_5_core"])


class Corpus:
    def __init__(self, name):
        self.train = real_split(name)[0]
        self.vocabulary = Vocabulary.of(self.train.text_column, OPTIONS.vocabulary_size)
        self.spans = self.vocabulary.spans(self.train.text_column)
        self.n_passes = word2vec.passes_for(int(self.vocabulary.counts.sum()))
        self.work = f"CBOW, {self.n_passes} passes, size {SIZE}, window 5, 5 negatives, {name}"

    def error_of(self, vectors):
        sums = word_counts(self.spans, ThreadPool(1)) @ vectors
        return probe_error(sums / np.maximum(self.spans.lengths, 1)[:, None], self.train.ratings)


@pytest.mark.parametrize("threads", [THREADS, 1])
def test_fastrev(race, name, threads):
    corpus = Corpus(name)

    def train():
        rng = np.random.default_rng(0)
        with ThreadPool(threads) as team:
            return word2vec.word2vec(corpus.spans, corpus.vocabulary.counts, SIZE, rng, team)

    who = "fastrev" if threads == THREADS else "fastrev, one thread"
    race(corpus.work, who, train, corpus.error_of, rounds=3)


@pytest.mark.parametrize("mode", GENSIM_MODES)
def test_gensim(race, name, mode, tmp_path):
    gensim = pytest.importorskip("gensim.models")
    corpus = Corpus(name)
    words = corpus.vocabulary.words.tolist()
    texts = {mode: gensim_corpus(corpus.train, mode, tmp_path)}
    model = gensim.Word2Vec(
        vector_size=SIZE,
        window=word2vec.WINDOW,
        negative=word2vec.NEGATIVES,
        sample=word2vec.SUBSAMPLE,
        min_count=1,
        alpha=word2vec.RATE,
        workers=THREADS,
    )
    model.build_vocab_from_freq(dict(zip(words, corpus.vocabulary.counts.tolist(), strict=True)))

    def train():
        model.train(**texts, total_words=int(corpus.spans.lengths.sum()), epochs=corpus.n_passes)
        return model.wv[words]

    race(corpus.work, f"gensim Word2Vec, {mode}", train, corpus.error_of, rounds=1)
