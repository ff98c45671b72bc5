"""Data sets drawn afresh from one population, on which the coverage of intervals can be counted."""

import numpy as np

import fastrev as fr

N_ITEMS = 80
PROTOCOLS = {
    "five random splits": {},
    "one random split": {"seeds": 1},
    "by time": {"split": "time"},
    "by time, three seeds": {"split": "time", "seeds": 3},
    "leave-last-out": {"split": "last"},
    "five folds": {"split": "k-fold"},
}


def new_users(seed, n_users=200):
    """The items are always the same. Users differ widely in their activity and their noise."""
    shop = np.random.default_rng(10**6)
    quality = shop.normal(0, 0.5, N_ITEMS)
    traits = shop.normal(0, 0.6, (N_ITEMS, 2))
    popularity = 1 / np.arange(5, N_ITEMS + 5)

    rng = np.random.default_rng(seed)
    n_rows = np.clip(rng.lognormal(1.9, 0.9, n_users).astype(int), 1, N_ITEMS - 20)
    choices = np.argsort(rng.exponential(size=(n_users, N_ITEMS)) / popularity, axis=1)
    users, ranks = np.nonzero(np.arange(N_ITEMS) < n_rows[:, None])
    items = choices[users, ranks]
    taste = (rng.normal(0, 0.6, (n_users, 2))[users] * traits[items]).sum(axis=1)
    noise = rng.lognormal(-0.6, 0.4, n_users)[users] * rng.normal(size=len(users))
    ratings = 3.8 + rng.normal(0, 0.6, n_users)[users] + quality[items] + taste + noise
    times = 1e9 + 1e7 * (rng.random(n_users)[users] / 2 + rng.random(len(users)))
    return fr.Reviews.from_arrays(users, items, np.clip(ratings.round(), 1, 5), times=times)


def coverage(intervals):
    """The share of the intervals that hold the mean of all the data sets, and their mean margin.

    The margin is in standard deviations of the estimate, of which an exact one takes 1.96.
    """
    means, lows, highs = np.transpose(intervals)
    truth = means.mean()
    return np.mean((lows <= truth) & (truth <= highs)), np.mean(highs - means) / means.std()
