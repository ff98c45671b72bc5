import _thread
import itertools
import threading

import numpy as np
import pytest
from helpers import low_rank_ratings, mse, rebuilt

import fastrev as fr
from fastrev.data.synthetic import ASPECTS
from fastrev.data.text.vocabulary import Vocabulary
from fastrev.models.cmle.word_level import WordLevel

ASPECT_OF = {word: aspect for aspect, words in ASPECTS.items() for word in words.split()}


@pytest.fixture(scope="module")
def reviews():
    return fr.synthetic_reviews()


@pytest.mark.parametrize(
    "model", [fr.HFT(), fr.HFT(topics="user"), fr.CMLE()], ids=["item", "user", "cmle"]
)
def test_text_beats_mf_until_it_is_shuffled(model, reviews):
    train, _, test = reviews.split()
    baseline = mse(fr.MF().fit(train), test)
    assert mse(model.fit(train), test) < 0.97 * baseline
    assert mse(model.fit(train.shuffle_texts()), test) == pytest.approx(baseline, rel=0.01)


@pytest.mark.parametrize("topics", ["item", "user"])
def test_hft_finds_the_planted_aspects(topics, reviews):
    found = fr.HFT(n_factors=10, topics=topics).fit(reviews).top_words(5)
    aspects = [{ASPECT_OF.get(word) for word in words} for words in found]
    # Sampling finds a local optimum, in which two aspects may share a topic.
    assert len(set(ASPECTS) - {min(topic) for topic in aspects if len(topic) == 1}) <= 1


def test_hft_without_text_weight_is_a_factorisation():
    ratings = low_rank_ratings()
    train, _, test = rebuilt(ratings, texts=map(str, range(len(ratings)))).split()
    model = fr.HFT(text_weight=0, l2=2)
    error = mse(model.fit(train), test)
    assert error < 0.2 * test.ratings.var()
    assert mse(model.fit(train.shuffle_texts()), test) == error


def test_cmle_without_alpha_is_mf(small):
    train, validation, test = small
    cmle, mf = (m.fit(train, validation=validation) for m in (fr.CMLE(alpha=0), fr.MF()))
    np.testing.assert_array_equal(cmle.predict(test), mf.predict(test))


@pytest.mark.parametrize("side", ["user", "item"])
def test_the_nearest_words_are_the_aspect_written_about(side, reviews):
    model, ids, hits = fr.CMLE().fit(reviews), getattr(reviews, f"{side}s"), []
    for raw_id in ids[:60]:
        written = [
            ASPECT_OF[w] for w in " ".join(reviews.texts[ids == raw_id]).split() if w in ASPECT_OF
        ]
        main = max(ASPECTS, key=written.count)
        hits += [ASPECT_OF.get(word) == main for word in model.nearest_words(**{side: raw_id}, n=3)]
    assert np.mean(hits) > 0.75
    with pytest.raises(fr.DataError, match="not in the training data"):
        model.nearest_words(**{side: "nobody"})


def test_merged_shards_learn_as_well_as_one_serial_run(reviews, team):
    vocabulary = Vocabulary.of(reviews.text_column, 1000)
    shares = [
        [sum(ASPECT_OF.get(w) == a for w in t.split()) / len(t) for a in ASPECTS]
        for t in reviews.texts
    ]

    def unexplained(n_shards):
        spans, rng = vocabulary.spans(reviews.text_column), np.random.default_rng(0)
        level = WordLevel(spans, vocabulary.counts, 16, 5, 5, None, rng, n_shards)
        for start, stop in itertools.pairwise(np.linspace(0, 1, 7)):
            level.epoch(0.1, start, stop, team)
        return np.linalg.lstsq(np.c_[level.reviews, np.ones(len(reviews))], shares)[1].sum()

    assert max(unexplained(2), unexplained(8)) < 1.1 * unexplained(1)


@pytest.mark.parametrize("kind", [fr.Bias, fr.MF, fr.HFT, fr.CMLE])
def test_threads_change_no_bit_on_a_set_large_enough_to_use_them(kind):
    train = fr.synthetic_reviews(70_000, 3000, 2000, words_per_review=8)
    fits = {kind(epochs=2, n_threads=n).fit(train).predict(train).tobytes() for n in (1, 2, 7)}
    assert len(fits) == 1


@pytest.mark.parametrize("kind", [fr.MF, fr.HFT, fr.CMLE])
def test_ctrl_c_ends_an_endless_fit_and_its_threads(kind, reviews):
    before, timer = threading.active_count(), threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        kind(epochs=10**9, n_threads=2).fit(reviews)
    timer.join()
    assert threading.active_count() == before
