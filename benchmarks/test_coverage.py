"""How often `compare`'s 95% intervals hold the true difference, under each protocol."""

import pytest
from simulated_shop import PROTOCOLS, coverage, new_users

import fastrev as fr

N_DATA_SETS = 500
RATING_MODELS = {
    "mean": "globalmean",
    "shrunk": fr.Bias(user_l2=30),
    "mf": fr.MF(epochs=6, n_factors=4, l2=0.02),
}


def as_range(results):
    shares = [coverage(intervals)[0] for intervals in results]
    return f"{min(shares):.0%} to {max(shares):.0%}"


def slice_differences(result):
    """The shrunk model's difference from Bias for the users with 4 to 7 and 8 to 15 rows."""
    rows = [row for row in result.slices("mse").rows if (row[0], row[3]) == ("user", "shrunk")]
    return {row[1]: row[-3:] for row in rows if row[1] in ("4-7", "8-15") and row[-1] is not None}


@pytest.mark.slow
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_coverage(protocol, report):
    options = PROTOCOLS[protocol] | {"n_threads": 1}
    data_sets = [new_users(seed) for seed in range(N_DATA_SETS)]
    rated = [fr.compare(rows, RATING_MODELS, **options) for rows in data_sets]
    ranked = [fr.compare(rows, "ease", **options) for rows in data_sets]
    errors = [
        [result[label].differences[metric] for result in rated]
        for label in RATING_MODELS
        for metric in ("mse", "mae")
    ]
    lists = [
        [result["ease"].differences[metric] for result in ranked]
        for metric in ("ndcg@10", "recall@10")
    ]
    by_band = list(map(slice_differences, rated))
    slices = [[each[band] for each in by_band if band in each] for band in ("4-7", "8-15")]
    shares = f"errors {as_range(errors)}; lists {as_range(lists)}; slices {as_range(slices)}"
    report(protocol, shares)
    assert all(coverage(intervals)[0] > 0.85 for intervals in [*errors, *lists, *slices])
