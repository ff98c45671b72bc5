"""Updating

Each set is split by time, 80:10:10. A model with default settings is fitted on the first part and
updated with the second, and a retrain is fitted on both. The gain is the fall in MSE on the last
part, unknown ids included. The table gives the update's gain and time as shares of the retrain's,
and the retrain's own gain and seconds in brackets. The retrain's time leaves out joining the rows.
Where a retrain gains under 0.5%, chance decides the share, so none is given. Blend's times include
its Ranker, and its MSE is the mean of three seeds, since a seed moves it as much as a tenth of the
rows do.

The generated ratings are of rank 4, with half of the ids arriving as time passes. The generated
reviews are `synthetic_reviews(100_000, 6_000, 5_000)`.
"""

import copy
import functools
import time

import numpy as np
import pytest
from real_data import real_set
from workloads import THREADS, mse_on, skewed_ratings

import fastrev as fr

SETS = ["musical_instruments", "subscription_boxes", "imdb_5_core", "beer", "toys"]
WITHOUT_TEXT = ["Bias", "MF", "PMF", "Blend"]
WITH_TEXT = [*WITHOUT_TEXT, "HFT", "CMLE"]
CASES = [
    *[(name, model) for name in SETS for model in (WITHOUT_TEXT if name == "toys" else WITH_TEXT)],
    *[("generated reviews", model) for model in WITH_TEXT],
    *[("1.5M generated ratings", model) for model in ("Bias", "MF", "PMF")],
]
SMALLEST_GAIN = 0.005


def ratings_with_arrivals():
    reviews, _ = skewed_ratings()
    rng = np.random.default_rng(0)
    earliest = 0
    for column in reviews.user_column, reviews.item_column:
        arrivals = np.maximum(rng.uniform(-1, 1, len(column.names)), 0)
        earliest = np.maximum(earliest, arrivals[column.codes])
    times = 1e9 + 1e8 * rng.uniform(earliest, 1)
    return fr.Reviews.from_arrays(reviews.users, reviews.items, reviews.ratings, times=times)


@functools.cache
def parts_of(name):
    """The first part, the second, both together, and the last."""
    if name in SETS:
        reviews = real_set(name)
    elif name == "generated reviews":
        reviews = fr.synthetic_reviews(100_000, 6_000, 5_000)
    else:
        reviews = ratings_with_arrivals()
    early, new, later = reviews.split_by_time()
    both, _ = reviews.split_by_time(fractions=(0.9, 0.1))
    assert len(both) == len(early) + len(new)
    return early, new, both, later


def timed(run):
    """The result and the seconds. Quick work is timed several times, and the median kept."""
    seconds = []
    while len(seconds) < 7 and sum(seconds) < 0.5:
        started = time.perf_counter()
        result = run()
        seconds.append(time.perf_counter() - started)
    return result, np.median(seconds)


@pytest.mark.parametrize(("name", "model"), CASES)
def test_update(report, name, model):
    early, new, both, later = parts_of(name)
    error = mse_on(later)
    make = functools.partial(getattr(fr, model), n_threads=THREADS)
    stale = make().fit(early)
    retrained, retrain_seconds = timed(lambda: make().fit(both))
    updated, update_seconds = timed(lambda: copy.copy(stale).update(new))
    errors = [[error(stale), error(updated), error(retrained)]]
    for seed in (1, 2) if model == "Blend" else ():
        other = make(random_state=seed, ranker=False)
        errors.append([error(other.fit(early)), error(other.update(new)), error(other.fit(both))])

    before, after_update, after_retrain = np.mean(errors, axis=0)
    gain = 1 - after_retrain / before
    share = (before - after_update) / (before - after_retrain)
    of_gain = f"{share:.0%}" if gain >= SMALLEST_GAIN else "none"
    of_time = f"{update_seconds / retrain_seconds:.0%}"
    result = f"gain {of_gain} ({gain:.1%}); time {of_time} ({retrain_seconds:.2g} s)"
    report(f"{model}, {name}", result)
