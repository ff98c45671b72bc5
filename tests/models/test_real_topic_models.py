"""The topic models against MF of the same width, on real reviews.

benchmarks/test_accuracy.py holds all three models to this on every set, with and without
validation rows, which is too slow to be here.
"""

import pytest
from real_data import error_over_mf

import fastrev as fr

# The number of splits, which is larger where a split has few test rows.
SPLITS = {"musical_instruments": 2, "subscription_boxes": 1, "all_beauty": 3, "imdb_20_core": 3}


@pytest.mark.parametrize("kind", [fr.HFT, fr.TopicMF])
@pytest.mark.parametrize("name", SPLITS)
def test_defaults_lose_nothing_to_mf(name, kind):
    validated = name in ("all_beauty", "musical_instruments")
    assert error_over_mf(kind, name, SPLITS[name], validated=validated) <= 1.002


def test_jmars_loses_nothing_to_mf():
    assert error_over_mf(fr.JMARS, "all_beauty", 3) <= 1.002


@pytest.mark.parametrize("name", ["imdb_5_core", "beer"])
def test_hft_beats_mf_until_its_texts_are_shuffled(name):
    real = error_over_mf(fr.HFT, name, 1)
    assert real <= 0.995 < error_over_mf(fr.HFT, name, 1, shuffled=True)
