"""Seeded synthetic reviews in which the text carries the tastes that drive the ratings."""

import dataclasses

import numpy as np

from fastrev._utils.arrays import Float64s, Int64s
from fastrev._utils.settings import SEED, IntRange
from fastrev.data.reviews import Reviews
from fastrev.errors import SettingError

ASPECTS = {
    "sound": "sound tone bass treble loud warm crisp echo volume clarity",
    "build": "build sturdy metal plastic solid hinge weight durable screws frame",
    "price": "price cheap bargain value cost budget sale money deal dollars",
    "looks": "looks colour finish glossy style design elegant paint shape sleek",
    "comfort": "comfort grip soft strap padding fit light handle cushion snug",
    "setup": "setup manual install cable plug driver settings menu instructions pairing",
}
PRAISE = "great love excellent perfect happy wonderful superb delighted"
COMPLAINTS = "poor hate awful broken useless terrible disappointed regret"
FILLER = "the a it is and i this of to for with was my that on but very have so as"

# The shares of a review's words that follow the item, the user and the rating; filler is the rest.
_ITEM_SHARE, _USER_SHARE, _SENTIMENT_SHARE = 0.35, 0.25, 0.1


def _draw(shares: Float64s, owners: Int64s, rng: np.random.Generator) -> Int64s:
    """For each owner, one column drawn from its row of shares."""
    points, drawn = rng.random(len(owners)), np.zeros(len(owners), np.int64)
    for edge in np.cumsum(shares, axis=1).T[:-1]:
        drawn += edge[owners] <= points
    return drawn


def _pick(groups: list[str], which: Int64s, rng: np.random.Generator) -> np.ndarray:
    words = np.array([group.split() for group in groups], object)
    picked: np.ndarray = words[which, rng.integers(words.shape[1], size=len(which))]
    return picked


def synthetic_reviews(
    n_reviews: int = 12_000,
    n_users: int = 1_000,
    n_items: int = 1_200,
    *,
    words_per_review: int = 40,
    seed: int = 0,
) -> Reviews:
    """Invented 1-5 star reviews, for trying fastrev and for testing that a model uses text.

    Each user cares about a few of six aspects, and each item is strong in a few. A rating is two
    biases, plus the match between the two, plus noise. A review's words come from the item's
    aspects, the user's aspects, the rating's sentiment and filler.
    """
    sizes = {
        "n_reviews": n_reviews,
        "n_users": n_users,
        "n_items": n_items,
        "words_per_review": words_per_review,
    }
    for name, size in sizes.items():
        IntRange(1).check(name, size)
    SEED.check("seed", seed)
    if n_reviews > n_users * n_items:
        raise SettingError(f"{n_users} users and {n_items} items cannot make {n_reviews} pairs.")
    rng = np.random.default_rng(seed)
    users, items = np.divmod(rng.choice(n_users * n_items, n_reviews, replace=False), n_items)
    tastes, strengths = (rng.dirichlet([0.2] * len(ASPECTS), n) for n in (n_users, n_items))
    match = (tastes[users] * strengths[items]).sum(axis=1) - 1 / len(ASPECTS)
    biases = rng.normal(0, 0.3, n_users)[users] + rng.normal(0, 0.3, n_items)[items]
    stars = np.clip(np.rint(3.1 + biases + 4 * match + rng.normal(0, 0.45, n_reviews)), 1, 5)

    lengths = 1 + rng.poisson(words_per_review - 1, n_reviews)
    review = np.repeat(np.arange(n_reviews), lengths)
    edges = np.cumsum([_ITEM_SHARE, _USER_SHARE, _SENTIMENT_SHARE])
    source = np.searchsorted(edges, rng.random(len(review)))
    from_item, from_user = _draw(strengths, items[review], rng), _draw(tastes, users[review], rng)
    pleased = (rng.random(len(review)) < (stars[review] - 0.5) / 5).astype(np.int64)
    words = np.select(
        [source < 2, source == 2],
        [
            _pick(list(ASPECTS.values()), np.where(source == 0, from_item, from_user), rng),
            _pick([COMPLAINTS, PRAISE], pleased, rng),
        ],
        _pick([FILLER], np.zeros_like(review), rng),
    )
    texts = [" ".join(text) for text in np.split(words, np.cumsum(lengths)[:-1])]
    reviews = Reviews.from_arrays(
        [f"user{n}" for n in users],
        [f"item{n}" for n in items],
        stars,
        texts,
        times=1_600_000_000 + 3600 * np.arange(n_reviews),
    )
    step = {"step": "synthetic", "seed": int(seed)} | {k: int(v) for k, v in sizes.items()}
    return dataclasses.replace(reviews, protocol=(step,))
