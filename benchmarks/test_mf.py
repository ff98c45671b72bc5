"""MF

The 1.5M ratings are generated, with rank 4, 33,000 users, 66,000 items and log-normal activity. A
peer's learning rate and penalty do not change its amount of work, so each peer gets those that
bring its error nearest to fastrev's.

`FASTREV_LIBMF` names LIBMF, built as a shared library with AVX. The time of its epoch comes from
the difference between runs of 60 and 20 epochs. For the time to reach an error, LIBMF's best
penalty and number of epochs are found beforehand on validation rows, and fastrev gets the fewest
epochs that match that error.
"""

import itertools

import numpy as np
import pytest
from libmf_peer import Libmf
from workloads import (
    THREADS,
    cornac_mse_on,
    cornac_rows,
    median_seconds,
    mse_on,
    real_split,
    skewed_ratings,
)

import fastrev as fr

pytestmark = pytest.mark.parametrize("k", [8, 40])


def work(k):
    return f"MF, whole fit, 20 epochs, 1.5M ratings, K={k}"


@pytest.mark.parametrize("threads", [THREADS, 1])
def test_fastrev(race, k, threads):
    train, test = skewed_ratings()
    model = fr.MF(n_factors=k, epochs=20, patience=None, n_threads=threads)
    who = "fastrev" if threads == THREADS else "fastrev, one thread"
    race(work(k), who, lambda: model.fit(train), mse_on(test))


@pytest.mark.parametrize("threads", [THREADS, 1])
def test_cornac(race, report, k, threads):
    cornac = pytest.importorskip("cornac")
    train, test = skewed_ratings()
    rows = cornac_rows(train)

    def fit(rate, l2):
        settings = {"learning_rate": rate, "lambda_reg": l2, "num_threads": threads}
        return cornac.models.MF(k=k, max_iter=20, **settings).fit(rows)

    error, ours = cornac_mse_on(test), mse_on(test)(fr.MF(n_factors=k).fit(train))
    tries = {x: error(fit(*x)) for x in itertools.product([0.01, 0.02, 0.04], [0.02, 0.05, 0.1])}
    nearest = min(tries, key=lambda x: abs(tries[x] - ours))
    race(work(k), f"Cornac, {threads} thread(s)", lambda: fit(*nearest), error)
    report(f"Cornac's lowest MSE over its nine settings, K={k}", f"{min(tries.values()):.4f}")


def test_epoch(record, k):
    (train, test), work = skewed_ratings(), f"MF, one epoch, 1.5M ratings, K={k}"
    model = fr.MF(n_factors=k, n_threads=THREADS).fit(train)
    seconds = np.median(np.diff([epoch.seconds for epoch in model.history_]))
    record(work, "fastrev", seconds, ours := mse_on(test)(model))
    peer = Libmf(train, test)
    tries = {l2: peer.error(peer.train(k, 20, l2)) for l2 in (0.02, 0.05, 0.1, 0.15)}
    l2 = min(tries, key=lambda x: abs(tries[x] - ours))
    short, long = (median_seconds(lambda n=n: peer.train(k, n, l2), 3) for n in (20, 60))
    record(work, "LIBMF", (long - short) / 40, tries[l2])


@pytest.mark.parametrize("name", ["toys", "imdb"])
def test_time_to_libmfs_best_error(record, k, name):
    train, validation, _ = real_split(name)
    peer, error = Libmf(train, validation), mse_on(validation)
    tries = itertools.product([1, 2, 4, 8, 16, 32], [0.02, 0.05, 0.1, 0.2, 0.4])
    best, epochs, l2 = min((peer.error(peer.train(k, n, l2)), n, l2) for n, l2 in tries)
    models = (fr.MF(n_factors=k, epochs=n, n_threads=THREADS).fit(train) for n in range(1, 41))
    ours = next(model for model in models if error(model) <= best)
    work = f"MF, time to LIBMF's best validation error, K={k}, {name}"
    record(work, "fastrev", median_seconds(lambda: ours.fit(train)), error(ours))
    record(work, "LIBMF", median_seconds(lambda: peer.train(k, epochs, l2)), best)
