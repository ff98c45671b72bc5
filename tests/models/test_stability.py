"""With its defaults, every model fits valid data of any size, scale or skew."""

import numpy as np
import pytest
from helpers import mse
from quick_models import TOP_N_MODELS, quick

import fastrev as fr
from fastrev.core.registry import MODELS

NETWORKS = [name for name, kind in MODELS.items() if issubclass(kind, fr.TorchModel)]
RATINGS = {
    "stars": lambda rng, users, items: rng.integers(1, 6, len(users)),
    "rare ones": lambda rng, users, items: rng.random(len(users)) < 10 ** rng.uniform(-3, -1),
    "a single one": lambda rng, users, items: np.arange(len(users)) == len(users) - 1,
    "nearly all fives": lambda rng, users, items: np.where(rng.random(len(users)) < 0.01, 1, 5),
    "counts": lambda rng, users, items: np.ceil(rng.lognormal(0, rng.uniform(1, 3), len(users))),
    "two long tails": lambda rng, users, items: rng.standard_cauchy(len(users)),
    "a product": lambda rng, users, items: (
        rng.lognormal(0, 1.5, users.max() + 1)[users]
        * rng.lognormal(0, 1.5, items.max() + 1)[items]
    ),
}


def odd_reviews(ratings, n_rows, seed):
    """Any density, activity, rating scale, vocabulary and length of text."""
    rng = np.random.default_rng([seed, n_rows])

    def ids():
        activity = np.arange(1, 2 + int(n_rows ** rng.uniform(0.3, 1.1))) ** -rng.uniform(0, 1.2)
        return rng.choice(len(activity), n_rows, p=activity / activity.sum())

    users, items = ids(), ids()
    values = RATINGS[ratings](rng, users, items).astype(float)
    values *= rng.choice([1, -1, 1e-6, 1e12]) / max(np.abs(values).max(), 1)
    n_words, longest = int(10 ** rng.uniform(0, 3.5)), 3 if n_rows > 1000 else 100
    lengths = 1 + rng.integers(rng.integers(1, longest + 1), size=n_rows)
    texts = [" ".join(f"w{word}" for word in rng.integers(n_words, size=n)) for n in lengths]
    return fr.Reviews.from_arrays(users, items, values + rng.choice([0, 1000]), texts)


def default(name):
    quick(name)  # skips where its extra is missing
    # RGCL's 400 steps would take most of this file's time.
    return MODELS[name](clip=False, **({"epochs": 30} if name == "rgcl" else {}))


@pytest.mark.parametrize("ratings", RATINGS)
@pytest.mark.parametrize("name", [name for name in MODELS if name not in TOP_N_MODELS])
def test_defaults_never_diverge(name, ratings):
    sizes = [2, 6, 40, 200] if name in NETWORKS else [1, 2, 3, 6, 15, 40, 200, 6000]
    for n_rows in sizes:
        reviews = odd_reviews(ratings, n_rows, list(RATINGS).index(ratings))
        model = default(name).fit(reviews)
        # A diverged model is many times worse than the mean. ItemKNN leaves a row's own rating out.
        assert mse(model, reviews) <= 3 * reviews.ratings.var() + 1e-20 or name == "itemknn"


@pytest.mark.parametrize("ratings", RATINGS)
@pytest.mark.parametrize("name", TOP_N_MODELS)
def test_a_top_n_model_fills_every_list(name, ratings):
    for n_rows in 1, 2, 3, 6, 15, 40, 200, 1500:
        reviews = odd_reviews(ratings, n_rows, list(RATINGS).index(ratings))
        lists = default(name).fit(reviews).recommend(reviews.users[:20], 3, exclude_seen=False)
        assert np.isfinite(lists.scores).all()


@pytest.mark.parametrize("name", ["mf", "topicmf", "cmle"])
def test_one_rating_of_one_in_a_thousand_zeros(name):
    rows, ones = fr.synthetic_reviews(20_000, 2000, 1000, words_per_review=5), np.arange(20_000)
    reviews = fr.Reviews.from_arrays(rows.users, rows.items, ones % 1000 == 0, rows.texts)
    train, test = reviews.split(fractions=(0.7, 0.3))
    assert mse(MODELS[name]().fit(train), test) < 1.1 * mse(fr.GlobalMean().fit(train), test)


@pytest.mark.parametrize("transform", ["additive", "multiplicative"])
def test_topicmf_fits_a_handful_of_rows(transform):
    for seed in range(150):
        reviews = odd_reviews("stars", 2 + seed % 12, seed)
        model = fr.TopicMF(transform=transform, clip=False).fit(reviews)
        assert mse(model, reviews) <= 3 * reviews.ratings.var() + 1e-6


@pytest.mark.parametrize("name", ["hft", "topicmf", "jmars", "cmle"])
@pytest.mark.parametrize("length", [1000, 3000, 10_000])
def test_a_few_very_long_reviews(name, length):
    for seed, n_rows in enumerate([3, 8, 20] * 2):
        rng = np.random.default_rng(seed)
        varied = [" ".join(f"w{x}" for x in rng.zipf(1.3, length) % 3000) for _ in range(n_rows)]
        repeated = [("a b " if row % 2 else "c ") * length for row in range(n_rows)]
        users, ratings = rng.integers(5, size=n_rows), rng.integers(1, 6, n_rows)
        for texts in varied, repeated:
            reviews = fr.Reviews.from_arrays(users, range(n_rows), ratings, texts)
            model = MODELS[name](clip=False).fit(reviews)
            assert mse(model, reviews) <= reviews.ratings.var()
