"""Accuracy of defaults

These fits are too slow for the test suite. Each uses one split, with early stopping. The tuned Bias
has both of its penalties searched on validation rows.
"""

import numpy as np
import pytest
from helpers import mse
from real_data import tuned_bias_error
from workloads import real_split

from fastrev.core.registry import MODELS

NEURAL = ["neumf", "deepconn", "deepconn++", "transnets", "transnets++", "narre", "mpcn"]
CASES = [
    *((data, name) for data in ("musical_instruments", "imdb_5_core") for name in NEURAL),
    ("imdb", "hft"),
    ("imdb", "cmle"),
    *(("beer", name) for name in ("mf", "hft", "topicmf", "jmars", "cmle")),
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
