"""Ranker

The fits are on the training rows of Toys, which have ratings and times. The dense EASE is fastrev's
own, which inverts its table in single precision in half the arithmetic of a general inverse.

Lists for one id are timed as in Recommending, beside an implicit model of the same numbers of users
and items, with 40 factors. The catalogue of 200,000 items and the one with text are generated.
"""

import functools

import numpy as np
import pytest
from test_recommend import N_CALLS, one_id_calls
from workloads import THREADS, real_split

import fastrev as fr


@functools.cache
def served(data):
    if data == "Toys":
        return fr.Ranker(n_threads=THREADS).fit(real_split("toys")[0])
    n_items = 12_000 if data == "12,000 items with text" else 200_000
    rng = np.random.default_rng(0)
    # Every item once, and the other rows by log-normal popularity.
    popularity = rng.lognormal(0, 1.5, n_items)
    items = np.r_[:n_items, rng.choice(n_items, n_items + 100_000, p=popularity / popularity.sum())]
    users = rng.integers(len(items) // 10, size=len(items))
    words = np.array([f"w{n}" for n in range(20_000)], object)
    texts = [" ".join(text) for text in words[rng.zipf(1.2, (len(items), 20)) % len(words)]]
    reviews = fr.Reviews.from_arrays(users, items, items % 5, texts)
    return fr.Ranker(n_threads=THREADS).fit(reviews)


@pytest.mark.parametrize("who", ["fastrev", "dense EASE"])
def test_fit(race, who):
    model = fr.Ranker(n_threads=THREADS) if who == "fastrev" else fr.EASE(n_threads=THREADS)
    train = real_split("toys")[0]
    race("Ranker's fit on Toys", who, lambda: model.fit(train), rounds=3 if who == "fastrev" else 1)


def test_every_user(race):
    model = served("Toys")
    work = f"Ranker's top 10 for all {len(model.user_ids_):,} users of Toys"
    race(work, "fastrev", lambda: model.recommend(model.user_ids_), rounds=3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # implicit's advice on BLAS threads
@pytest.mark.parametrize("who", ["fastrev", "implicit"])
@pytest.mark.parametrize("method", ["recommend", "similar_items"])
@pytest.mark.parametrize("data", ["Toys", "12,000 items with text", "200,000 items with text"])
def test_one_id(race, data, method, who):
    model = served(data)
    rng = np.random.default_rng(0)
    factors = [rng.standard_normal((size, 40), np.float32) for size in model.fitted_.sizes]
    calls = one_id_calls(model, factors, method, who)
    work = f"Ranker's {method}, one id, {N_CALLS:,} times, {data}"
    race(work, who, lambda: [call() for call in calls], rounds=3)
