"""The data that the benchmarks share."""

import dataclasses
import functools
import os
import statistics
import subprocess
import sys
import timeit

import numpy as np
import pytest
from real_data import real_set

import fastrev as fr
from fastrev.data.text.texts import TextColumn

THREADS = 2


@functools.cache
def real_split(name):
    return real_set(name).split(seed=0)


@functools.cache
def skewed_ratings(n_train=1_500_000, n_users=33_000, n_items=66_000):
    """Synthetic rank-4 ratings with log-normal activity, as (train, test)."""
    rng = np.random.default_rng(0)
    size = int(n_train * 1.2)
    activity = [rng.lognormal(0, 1, n) for n in (n_users, n_items)]
    users, items = (rng.choice(len(a), size, p=a / a.sum()) for a in activity)
    p, q = rng.normal(0, 0.55, (n_users, 4)), rng.normal(0, 0.55, (n_items, 4))
    biases = rng.normal(0, 0.4, n_users)[users] + rng.normal(0, 0.4, n_items)[items]
    stars = 3.3 + biases + (p[users] * q[items]).sum(axis=1) + rng.normal(0, 0.6, size)
    reviews = fr.Reviews.from_arrays(users, items, np.clip(np.rint(stars), 1, 5))
    return reviews[:n_train], reviews[n_train : n_train + 50_000]


def python_of(who):
    """The Python that has "fastrev" or "fastrev 0.1.0". Both are skipped without the latter."""
    release = os.environ.get("FASTREV_RELEASE")
    if not release:
        pytest.skip("FASTREV_RELEASE does not name a Python that has release 0.1.0")
    return sys.executable if who == "fastrev" else release


def tokenised_afresh(reviews):
    """For a race against a peer whose time includes reading words."""
    return dataclasses.replace(reviews, text_column=TextColumn.of(reviews.texts))


def median_seconds(run, rounds=5):
    return statistics.median(timeit.repeat(run, number=1, repeat=rounds))


def mse_on(test):
    return lambda model: fr.evaluate(model, test, unknown="ignore").mse


def cornac_rows(reviews):
    from cornac.data import Dataset

    return Dataset.from_uir(list(zip(reviews.users, reviews.items, reviews.ratings, strict=True)))


def cornac_mse_on(test):
    def error(model):
        users, items = model.train_set.uid_map, model.train_set.iid_map
        predictions = [
            model.rate(users[user], items[item])
            if user in users and item in items
            else model.global_mean
            for user, item in zip(test.users, test.items, strict=True)
        ]
        return float(np.mean((np.array(predictions, float) - test.ratings) ** 2))

    return error


def peak_gigabytes(code):
    return peak_and_output(code)[0]


def peak_and_output(code):
    """The peak resident gigabytes of a fresh Python process that runs `code` (Linux)."""
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    script = f"import fastrev as fr\n{code}\n{peak}"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    *printed, kilobytes = output.stdout.split()
    return int(kilobytes) * 1024 / 1e9, " ".join(printed)
