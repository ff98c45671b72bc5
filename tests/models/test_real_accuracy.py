"""Defaults against a Bias whose two penalties are searched on validation rows."""

import itertools

import numpy as np
import pytest
from helpers import mse
from real_data import real_set, tuned_bias_error

import fastrev as fr

SEEDS = {
    "musical_instruments": 3,
    "subscription_boxes": 2,
    "imdb_5_core": 1,
    "imdb": 1,
    "beer": 1,
    "instant_video": 3,
    "toys": 1,
}


CASES = [
    *itertools.product(SEEDS, [fr.Bias, fr.MF]),
    *itertools.product(["musical_instruments", "subscription_boxes"], [fr.HFT, fr.CMLE]),
    *itertools.product(["musical_instruments"], [fr.TopicMF, fr.JMARS]),
    *itertools.product(["imdb_5_core"], [fr.HFT, fr.CMLE, fr.TopicMF, fr.JMARS]),
    *itertools.product(["beer"], [fr.HFT, fr.CMLE]),
]


@pytest.mark.parametrize(("name", "kind"), CASES)
@pytest.mark.parametrize("validated", [True, False])
def test_defaults_are_within_one_percent_of_a_tuned_bias(name, kind, validated):
    errors = []
    for seed in range(SEEDS[name]):
        train, validation, test = real_set(name).split(seed)
        model = kind().fit(train, validation=validation if validated else None)
        errors.append((mse(model, test), tuned_bias_error(name, seed)))
    ours, tuned = np.mean(errors, axis=0)
    assert ours < 1.01 * tuned
