"""The splits, the measure and the tuned baselines of the top-N race.

Each baseline's result for one choice of settings is kept in the folder that FASTREV_RACE_CACHE
names, if it is set, because the fits take about an hour in all.
"""

import functools
import json
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from real_data import real_set
from threadpoolctl import threadpool_limits

import fastrev as fr

SEEDS = range(5)
BY_TIME = "time"
LIST_LENGTH = 10
GRIDS = {
    "popular": {},
    "ease": {"l2": [2.5 * 2**n for n in range(14)]},
    "als": {
        "factors": [4, 8, 16, 32, 64, 128, 256, 512],
        "regularization": [0.1, 1, 3, 10, 20, 40, 80, 160, 320, 640, 1280],
        "alpha": [0.5, 1, 2, 4, 8, 16, 32, 64, 128],
    },
}
FIRST_SETTINGS = {
    "popular": {},
    "ease": {"l2": 80},
    "als": {"factors": 64, "regularization": 40, "alpha": 8},
}
# A search costs too much to repeat there, so the first random split's settings serve for all five.
TUNED_ONCE = {"beer", "toys"}


class Result(NamedTuple):
    validation: float
    test: float


@functools.cache
def parts_of(name, split):
    reviews = real_set(name)
    return reviews.split_by_time() if split == BY_TIME else reviews.split(split)


def wanted_items(name, split, held_out):
    """Each user's well-rated held-out items that are in the training rows."""
    train = parts_of(name, split)[0]
    is_wanted = held_out.ratings >= (7 if name.startswith("imdb") else 4)
    known_users = set(train.users)
    known_items = set(train.items)
    wanted = {}
    for user, item in zip(held_out.users[is_wanted], held_out.items[is_wanted], strict=True):
        if item in known_items and (split == BY_TIME or user in known_users):
            wanted.setdefault(user, set()).add(item)
    return wanted


def ndcg(model, wanted):
    gains = 1 / np.log2(np.arange(LIST_LENGTH) + 2)
    lists = model.recommend(list(wanted), LIST_LENGTH, unknown="ignore")
    by_user = [
        sum(gains[rank] for rank, item in enumerate(listed) if item in items)
        / gains[: len(items)].sum()
        for listed, items in zip(lists, wanted.values(), strict=True)
    ]
    return float(np.mean(by_user))


def result_of(model, name, split):
    train, *held_out = parts_of(name, split)
    model.fit(train)
    return Result(*(ndcg(model, wanted_items(name, split, rows)) for rows in held_out))


class ALS:
    """implicit's ALS on every row, whatever its rating. A new user gets the most popular items."""

    def __init__(self, **settings):
        from implicit.cpu.als import AlternatingLeastSquares

        with warnings.catch_warnings(action="ignore"):  # about BLAS threads, which `fit` limits
            self.peer = AlternatingLeastSquares(**settings, num_threads=1, random_state=0)

    def fit(self, train):
        from scipy.sparse import csr_matrix

        self.popular = fr.Popular().fit(train)
        self.seen = csr_matrix((np.ones(len(train), np.float32), self.popular.locate(train)))
        with threadpool_limits(1, "blas"):
            self.peer.fit(self.seen, show_progress=False)
        return self

    def recommend(self, users, n, unknown):
        rows, _ = self.popular.locate([(user, "any") for user in users])
        lists = self.popular.recommend(users, n, unknown=unknown).items.copy()
        known = rows[rows >= 0]
        with threadpool_limits(1, "blas"):
            items, _ = self.peer.recommend(known, self.seen[known], N=n)
        lists[rows >= 0] = self.popular.item_ids_[items]
        return lists


def _cached_result(peer, settings, name, split):
    folder = os.environ.get("FASTREV_RACE_CACHE")
    label = " ".join(f"{setting}={value:g}" for setting, value in settings.items())
    path = folder and Path(folder, f"{name} {split} {peer} {label}.json")
    if path and path.exists():
        return Result(*json.loads(path.read_text()))
    kinds = {"popular": fr.Popular, "ease": functools.partial(fr.EASE, n_threads=1), "als": ALS}
    result = result_of(kinds[peer](**settings), name, split)
    if path:
        path.write_text(json.dumps(result))
    return result


def _neighbours(settings, grid):
    """One step along each setting, and along both of ALS's weights at once, which act as a pair."""
    moves = [[setting] for setting in grid]
    if "alpha" in grid:
        moves.append(["regularization", "alpha"])
    for moved in moves:
        for step in -1, 1:
            places = {name: grid[name].index(settings[name]) + step for name in moved}
            if all(0 <= place < len(grid[name]) for name, place in places.items()):
                yield settings | {name: grid[name][place] for name, place in places.items()}


@functools.cache
def tuned(peer, name, split):
    """The settings at which no step on the grid raises the validation NDCG, and their result."""

    @functools.cache
    def result_at(**settings):
        return _cached_result(peer, settings, name, split)

    is_first = split in (SEEDS[0], BY_TIME)
    best = FIRST_SETTINGS[peer] if is_first else tuned(peer, name, SEEDS[0])[0]
    is_climbing = is_first or name not in TUNED_ONCE
    while is_climbing:
        is_climbing = False
        for settings in _neighbours(best, GRIDS[peer]):
            if result_at(**settings).validation > result_at(**best).validation:
                best = settings
                is_climbing = True
                break
    return best, result_at(**best)
