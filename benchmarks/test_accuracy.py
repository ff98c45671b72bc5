"""Accuracy of defaults

These fits are too slow for the test suite. Each uses one split, with early stopping. The tuned Bias
has both of its penalties searched on validation rows.

The rows "over MF" give the mean test MSE over three splits, against an MF of the same width. Each
has the figure without and with early stopping, and then, for HFT, that with the texts shuffled.
"""

import numpy as np
import pytest
from helpers import mse
from real_data import error_over_mf, tuned_bias_error
from workloads import real_split

from fastrev.core.registry import MODELS

NEURAL = ["neumf", "deepconn", "deepconn++", "transnets", "transnets++", "narre", "mpcn"]
CASES = [
    *((data, name) for data in ("musical_instruments", "imdb_5_core") for name in NEURAL),
    ("imdb", "hft"),
    ("imdb", "cmle"),
    *(("beer", name) for name in ("mf", "hft", "topicmf", "jmars", "cmle")),
]
SETS_WITH_TEXT = [
    "musical_instruments",
    "subscription_boxes",
    "all_beauty",
    "imdb",
    "imdb_5_core",
    "imdb_10_core",
    "imdb_20_core",
    "beer",
    "beer_15_core",
]


@pytest.mark.slow
@pytest.mark.parametrize(("data", "name"), CASES)
def test_defaults(report, data, name):
    train, validation, test = real_split(data)
    error = mse(MODELS[name]().fit(train, validation=validation), test)
    baselines = tuned_bias_error(data, 0), np.mean((test.ratings - train.ratings.mean()) ** 2)
    beside = "{:+.1%} on a tuned Bias, {:+.1%} on the mean".format(
        *(error / x - 1 for x in baselines)
    )
    report(f"Test MSE of {name} on {data}", f"{error:.4f}, {beside}")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hft", "topicmf", "jmars"])
@pytest.mark.parametrize("data", SETS_WITH_TEXT)
def test_topic_models_over_mf(report, data, name):
    ratios = [error_over_mf(MODELS[name], data, 3, validated=stops) for stops in (False, True)]
    figure = " and ".join(f"{ratio - 1:+.2%}" for ratio in ratios)
    if name == "hft":
        figure += f"; shuffled {error_over_mf(MODELS[name], data, 3, shuffled=True) - 1:+.2%}"
    report(f"{name} over MF on {data}", figure)
    assert max(ratios) <= 1.002
