"""The real data sets, found through FASTREV_DATA. Whatever needs one skips without it."""

import functools
import itertools
import os
from pathlib import Path

import pytest
from helpers import mse

import fastrev as fr

FILES = {
    "musical_instruments": "reviews_Musical_Instruments_5.json.gz",
    "subscription_boxes": "Subscription_Boxes.jsonl.gz",
    "imdb": "imdb_sample.parquet",
    "beer": "beer_5.parquet",
    "instant_video": "instant_video_5_ratings.csv.gz",
    "toys": "toys_5_ratings.csv.gz",
    "all_beauty": "formats/All_Beauty_5.json.gz",
}


def real_path(name):
    if not (folder := os.environ.get("FASTREV_DATA")):
        pytest.skip("FASTREV_DATA does not name the folder of real data")
    return Path(folder).absolute() / FILES.get(name, name)


@functools.cache
def real_set(name):
    """One of `FILES`, or a k-core of it such as "imdb_5_core"."""
    if name.endswith("_core"):
        whole, k, _ = name.rsplit("_", 2)
        return real_set(whole).k_core(int(k))
    return fr.read(real_path(name))


@functools.cache
def tuned_bias_error(name, seed):
    """Of a Bias whose two penalties are searched on validation rows."""
    train, validation, test = real_set(name).split(seed)
    grid = itertools.product([1, 2, 3, 5, 10, 20], repeat=2)
    models = [fr.Bias(user_l2=user, item_l2=item).fit(train) for user, item in grid]
    return mse(min(models, key=lambda model: mse(model, validation)), test)


def error_over_mf(kind, name, n_splits, *, validated=False, shuffled=False):
    """A default model's mean test MSE over that of an MF of the same width."""
    totals = [0.0, 0.0]
    for seed in range(n_splits):
        train, validation, test = real_set(name).split(seed)
        train = train.shuffle_texts() if shuffled else train
        for n, model in enumerate([kind(), fr.MF(n_factors=kind().n_factors)]):
            totals[n] += mse(model.fit(train, validation=validation if validated else None), test)
    return totals[0] / totals[1]
