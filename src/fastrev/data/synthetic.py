"""Seeded synthetic reviews in which the text carries the tastes that drive the ratings."""

import dataclasses
import enum
from collections.abc import Iterable

import numpy as np

from fastrev._utils.arrays import Float64s, Int64s, Strings
from fastrev._utils.settings import SEED, IntRange
from fastrev.data.reviews import Reviews, Step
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

# A Dirichlet parameter well below one gives each user and item only a few aspects.
_CONCENTRATION = 0.2
_MEAN_RATING = 3.1
_MATCH_WEIGHT = 4
_BIAS_DEVIATION = 0.3
_NOISE_DEVIATION = 0.45
_FIRST_TIME = 1_600_000_000
_SECONDS_BETWEEN_REVIEWS = 3600


class _WordSource(enum.IntEnum):
    """What a word of a review is drawn from."""

    ITEM = 0
    USER = 1
    SENTIMENT = 2
    FILLER = 3


# The shares of the words that come from each source, in that order. Filler is the rest.
_SOURCE_SHARES = (0.35, 0.25, 0.1)


@dataclasses.dataclass(frozen=True)
class _Pairs:
    """Who reviews what, and the hidden aspects behind the reviews."""

    users: Int64s
    """Each review's user."""
    items: Int64s
    """Each review's item."""
    tastes: Float64s
    """Shape (n_users, n_aspects): how much a user cares about each aspect. Rows sum to one."""
    strengths: Float64s
    """Shape (n_items, n_aspects): how strong an item is in each aspect. Rows sum to one."""


def synthetic_reviews(
    n_reviews: int = 12_000,
    n_users: int = 1_000,
    n_items: int = 1_200,
    *,
    words_per_review: int = 40,
    seed: int = 0,
) -> Reviews:
    """Invent reviews of 1 to 5 stars, for trying fastrev and for testing that a model uses text.

    There are six aspects: sound, build, price, looks, comfort and setup. Each user cares about a
    few of them, and each item is strong in a few. A rating is

        3.1 + user_bias + item_bias + 4 * (tastes . strengths - 1/6) + noise

    rounded to whole stars, where `tastes` and `strengths` are distributions over the aspects. Of a
    review's words, 35% follow the item's aspects, 25% follow the user's, 10% praise or complain
    according to the rating, and the rest are filler.

    Parameters
    ----------
    n_reviews : int, default 12000
        The number of rows. Each has a different user-item pair, drawn uniformly.
    n_users : int, default 1000
        The number of users to draw from. Some may get no review.
    n_items : int, default 1200
        The number of items to draw from. Some may get no review.
    words_per_review : int, default 40
        The mean number of words in a review.
    seed : int, default 0
        The same seed and sizes give the same reviews.

    Returns
    -------
    Reviews
        Reviews with texts, and with times an hour apart. Every result on them is labelled
        synthetic.

    Raises
    ------
    SettingError
        If a size is below 1, or `n_reviews` is more than `n_users * n_items`.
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
    pairs = _draw_pairs(n_reviews, n_users, n_items, rng)
    ratings = _draw_ratings(pairs, rng)
    texts = _draw_texts(pairs, ratings, words_per_review, rng)
    reviews = Reviews.from_arrays(
        users=[f"user{user}" for user in pairs.users],
        items=[f"item{item}" for item in pairs.items],
        ratings=ratings,
        texts=texts,
        times=_FIRST_TIME + _SECONDS_BETWEEN_REVIEWS * np.arange(n_reviews),
    )
    step: Step = {"step": "synthetic", "seed": int(seed)}
    step |= {name: int(size) for name, size in sizes.items()}
    return dataclasses.replace(reviews, protocol=(step,))


def _draw_pairs(n_reviews: int, n_users: int, n_items: int, rng: np.random.Generator) -> _Pairs:
    cells = rng.choice(n_users * n_items, n_reviews, replace=False)
    users, items = np.divmod(cells, n_items)
    alpha = [_CONCENTRATION] * len(ASPECTS)
    tastes = rng.dirichlet(alpha, n_users)
    strengths = rng.dirichlet(alpha, n_items)
    return _Pairs(users, items, tastes, strengths)


def _draw_ratings(pairs: _Pairs, rng: np.random.Generator) -> Float64s:
    overlap = (pairs.tastes[pairs.users] * pairs.strengths[pairs.items]).sum(axis=1)
    match = overlap - 1 / len(ASPECTS)
    user_biases = rng.normal(0, _BIAS_DEVIATION, len(pairs.tastes))
    item_biases = rng.normal(0, _BIAS_DEVIATION, len(pairs.strengths))
    biases = user_biases[pairs.users] + item_biases[pairs.items]
    noise = rng.normal(0, _NOISE_DEVIATION, len(pairs.users))
    scores = _MEAN_RATING + biases + _MATCH_WEIGHT * match + noise
    stars: Float64s = np.clip(np.rint(scores), 1, 5)
    return stars


def _draw_texts(
    pairs: _Pairs, ratings: Float64s, words_per_review: int, rng: np.random.Generator
) -> list[str]:
    n_reviews = len(ratings)
    lengths = 1 + rng.poisson(words_per_review - 1, n_reviews)
    review_of_word = np.repeat(np.arange(n_reviews), lengths)
    words = _draw_words(pairs, ratings, review_of_word, rng)
    review_ends = np.cumsum(lengths)
    return [" ".join(review) for review in np.split(words, review_ends[:-1])]


def _draw_words(
    pairs: _Pairs, ratings: Float64s, review_of_word: Int64s, rng: np.random.Generator
) -> Strings:
    """The words of all the reviews, end to end.

    Each position gets a candidate from every source, and keeps the one from its own source.
    """
    n_words = len(review_of_word)
    sources = np.searchsorted(np.cumsum(_SOURCE_SHARES), rng.random(n_words))
    aspects = np.where(
        sources == _WordSource.ITEM,
        _draw_aspects(pairs.strengths, pairs.items[review_of_word], rng),
        _draw_aspects(pairs.tastes, pairs.users[review_of_word], rng),
    )
    chance_of_praise = (ratings - 0.5) / 5
    is_praise = rng.random(n_words) < chance_of_praise[review_of_word]

    aspect_words = _draw_from_lists(ASPECTS.values(), aspects, rng)
    sentiment_words = _draw_from_lists([COMPLAINTS, PRAISE], is_praise.astype(np.int64), rng)
    filler_words = _draw_from_lists([FILLER], np.zeros(n_words, np.int64), rng)
    return np.select(
        [sources == _WordSource.SENTIMENT, sources == _WordSource.FILLER],
        [sentiment_words, filler_words],
        default=aspect_words,
    )


def _draw_aspects(distributions: Float64s, rows: Int64s, rng: np.random.Generator) -> Int64s:
    """For each entry of `rows`, draw one aspect from that row of `distributions`."""
    uniform = rng.random(len(rows))
    cumulative = np.cumsum(distributions, axis=1)
    aspects = np.zeros(len(rows), np.int64)
    for aspect in range(len(ASPECTS) - 1):
        aspects += cumulative[:, aspect][rows] <= uniform
    return aspects


def _draw_from_lists(
    word_lists: Iterable[str], chosen: Int64s, rng: np.random.Generator
) -> Strings:
    """For each entry of `chosen`, draw a word from that list. The lists must be equally long."""
    words = np.array([word_list.split() for word_list in word_lists], object)
    positions = rng.integers(words.shape[1], size=len(chosen))
    drawn: Strings = words[chosen, positions]
    return drawn
