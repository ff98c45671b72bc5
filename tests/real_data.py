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
    return real_set("imdb").k_core(5) if name == "imdb_5_core" else fr.read(real_path(name))


@functools.cache
def tuned_bias_error(name, seed):
    """Of a Bias whose two penalties are searched on validation rows."""
    train, validation, test = real_set(name).split(seed)
    grid = itertools.product([1, 2, 3, 5, 10, 20], repeat=2)
    models = [fr.Bias(user_l2=user, item_l2=item).fit(train) for user, item in grid]
    return mse(min(models, key=lambda model: mse(model, validation)), test)
