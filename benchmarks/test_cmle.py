"""CMLE

fastrev's time is that of a whole fit, with all three levels. gensim's is only its training of the
word level, with the vocabulary built beforehand. The MSE measures the quality of the review
vectors: it is the error of a linear regression from a review's vector to its rating.
"""

import pytest
from word_races import GENSIM_MODES, gensim_corpus, probe_error
from workloads import THREADS, real_split

import fastrev as fr

EPOCHS = 5
pytestmark = pytest.mark.parametrize("name", ["musical_instruments", "imdb_5_core", "beer"])


def work(name):
    return f"CMLE, {EPOCHS} epochs, K=40, window 5, 5 negatives, no subsampling, {name}"


@pytest.mark.parametrize("threads", [THREADS, 1])
def test_fastrev(race, name, threads):
    train = real_split(name)[0]
    model = fr.CMLE(epochs=EPOCHS, subsample=None, vocabulary_size=10**6, n_threads=threads)
    race(
        work(name),
        "fastrev" if threads == THREADS else "fastrev, one thread",
        lambda: model.fit(train),
        lambda fitted: probe_error(fitted.review_vectors_, train.ratings),
        rounds=3,
    )


@pytest.mark.parametrize("mode", GENSIM_MODES)
def test_gensim(race, name, mode, tmp_path):
    doc2vec = pytest.importorskip("gensim.models.doc2vec")
    train = real_split(name)[0]
    corpus = gensim_corpus(train, mode, tmp_path)
    if mode == "corpus_iterable":
        corpus = [doc2vec.TaggedDocument(words, [n]) for n, words in enumerate(corpus)]

    def prepare():
        model = doc2vec.Doc2Vec(
            dm=1,
            dm_mean=1,
            vector_size=40,
            window=5,
            negative=5,
            sample=0,
            min_count=1,
            alpha=0.1,
            workers=THREADS,
        )
        model.build_vocab(**{mode: corpus})
        return (model,), {}

    def fit(model):
        model.train(
            **{mode: corpus},
            total_examples=model.corpus_count,
            total_words=model.corpus_total_words,
            epochs=EPOCHS,
        )
        return model

    race(
        work(name),
        f"gensim PV-DM, {mode}",
        fit,
        lambda model: probe_error(model.dv.vectors, train.ratings),
        setup=prepare,
        rounds=3 if name == "musical_instruments" else 1,
    )
