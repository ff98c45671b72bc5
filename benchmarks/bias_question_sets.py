"""The data on which bias_question.py compares the paper's Bias with others.

What dense Adam does to a bias depends on how many steps pass between two ratings of its id. A set
that is *thinned* by c has 1/c of the rows, users and items, and is trained in batches of 128 / c
with c times the weight decay. That keeps the steps of an epoch, each id's ratings and the balance
of its gradient with its decay, and takes 1/c of the time.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

import fastrev as fr
from fastrev.studies.papers.published import _SACHDEVA_TABLE, SACHDEVA_MODELS

BATCH_SIZE = 128
TRAINING_SHARE = 0.8
THINNING = {
    "Instant Video": 4,
    "Baby": 8,
    "Pet": 8,
    "Video Games": 8,
    "Toys": 16,
    "Clothing": 16,
}
# From one star to five. The mean is 4.13 and the variance 1.67.
SHARES_OF_STARS = 0.08, 0.06, 0.09, 0.19, 0.58
N_WORDS = 5000
WORDS_PER_REVIEW = 40


class PapersSet(NamedTuple):
    """A 0-core row of the paper's Table 1. `gain` is the share of Bias's MSE that HFT saves."""

    name: str
    rows: int
    users: int
    items: int
    gain: float
    thinning: int


def papers_set(name):
    row = next(row for row in _SACHDEVA_TABLE if (row.data_set, row.k_core) == (name, 0))
    mse = dict(zip(SACHDEVA_MODELS, row.mse, strict=True))
    return PapersSet(name, *row.shape, 1 - mse["hft"] / mse["bias"], THINNING[name])


class Assumptions(NamedTuple):
    """What Table 1 does not say.

    The shares are of the variance of a normal score, which is then cut into stars. An id has one
    rating, and further ones in proportion to a log-normal weight with the deviation `tail`.
    """

    user_share: float = 0.28
    item_share: float = 0.17
    tail: float = 1.7


def generated_split(like, assumptions, *, with_text=False, seed=0):
    """Ratings that are two biases and noise. Any text is drawn without regard to the row."""
    rng = np.random.default_rng([seed, like.rows])
    n_rows = like.rows // like.thinning
    noise_share = 1 - assumptions.user_share - assumptions.item_share
    scores = rng.normal(0, noise_share**0.5, n_rows)
    columns = []
    for size, share in (like.users, assumptions.user_share), (like.items, assumptions.item_share):
        n_ids = size // like.thinning
        # Quantiles, since the largest of random weights would differ widely from seed to seed.
        weights = np.exp(assumptions.tail * ndtri((np.arange(n_ids) + 0.5) / n_ids))
        counts = 1 + rng.multinomial(n_rows - n_ids, weights / weights.sum())
        ids = rng.permutation(np.repeat(np.arange(n_ids), counts))
        scores += rng.normal(0, share**0.5, n_ids)[ids]
        columns.append(ids)
    stars = 1 + np.searchsorted(ndtri(np.cumsum(SHARES_OF_STARS[:-1])), scores)
    texts = _random_texts(n_rows, rng) if with_text else None
    return fr.Reviews.from_arrays(*columns, stars, texts).split(seed)


def _random_texts(n_rows, rng):
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (N_WORDS, 6))
    words = np.array(["".join(word) for word in letters], object)
    zipf = 1 / np.arange(1, N_WORDS + 1)
    drawn = rng.choice(words, (n_rows, WORDS_PER_REVIEW), p=zipf / zipf.sum())
    return [" ".join(text) for text in drawn]


def copied_split(split, like):
    """Copies of each part under new ids, with about as many training rows as `like`, thinned."""
    n_copies = round(TRAINING_SHARE * like.rows / like.thinning / len(split[0]))

    def relabelled(ids):
        return [f"{copy}:{name}" for copy in range(n_copies) for name in ids]

    def copied(part):
        ratings = np.tile(part.ratings, n_copies)
        texts = list(part.texts) * n_copies if part.has_text else None
        return fr.Reviews.from_arrays(
            relabelled(part.users), relabelled(part.items), ratings, texts
        )

    return [copied(part) for part in split]
