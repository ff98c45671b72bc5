import _thread
import threading

import pytest
from helpers import low_rank_ratings, mse, rebuilt

import fastrev as fr
from fastrev.data.synthetic import ASPECTS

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
