"""SVD++ in Numba

These print the figures of docs/numba.md, which gives their method. They run that page's own code.
"""

import dataclasses
import itertools
import time
import timeit

import numpy as np
import pytest
from manual_svdpp import choosy_users, imported_from
from workloads import THREADS, mse_on, real_split, skewed_ratings

import fastrev as fr

REAL_SETS = {
    "Musical Instruments": "musical_instruments",
    "Instant Video": "instant_video",
    "IMDb 5-core": "imdb_5_core",
    "Beer": "beer",
    "Toys": "toys",
}
# Each library's default learning rate and twice that, with two penalties.
OUR_SETTINGS = list(itertools.product([0.02, 0.04], [0.05, 0.2]))
SURPRISES_SETTINGS = list(itertools.product([0.007, 0.014], [0.05, 0.2]))


@pytest.fixture(scope="module")
def svdpp(tmp_path_factory):
    with imported_from(tmp_path_factory.mktemp("manual")) as module:
        yield module


def tuned(fit, settings, error_on, validation, test):
    """The test MSE of the setting that is best on validation rows, and the quickest fit's time."""
    models, seconds = [], []
    for setting in settings:
        started = time.process_time()
        models.append(fit(*setting))
        seconds.append(time.process_time() - started)
    return error_on(test)(min(models, key=error_on(validation))), min(seconds)


def surprise_mse_on(rows):
    def error(model):
        pairs = zip(rows.users, rows.items, strict=True)
        return np.mean(([model.predict(*pair).est for pair in pairs] - rows.ratings) ** 2)

    return error


def cells_of(svdpp, train, validation, test):
    surprise = pytest.importorskip("surprise")
    reader = surprise.Reader(rating_scale=(train.ratings.min(), train.ratings.max()))
    frame = train.to_frame()[["user", "item", "rating"]]
    trainset = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()

    def fit_ours(rate, l2):
        return svdpp.SVDpp(learning_rate=rate, l2=l2, n_threads=1).fit(train)

    def fit_theirs(rate, l2):
        model = surprise.SVDpp(lr_all=rate, reg_all=l2, cache_ratings=True, random_state=0)
        return model.fit(trainset)

    our_mse, ours = tuned(fit_ours, OUR_SETTINGS, mse_on, validation, test)
    their_mse, theirs = tuned(fit_theirs, SURPRISES_SETTINGS, surprise_mse_on, validation, test)
    errors = our_mse, their_mse, mse_on(test)(fr.MF().fit(train))
    times = f"{ours:.3f} s", f"{theirs:.2f} s ({theirs / ours:.1f}x)"
    return f"{len(train):,}", *(f"{error:.4f}" for error in errors), *times


def test_beside_surprise(svdpp, capsys):
    splits = {label: real_split(name) for label, name in REAL_SETS.items()}
    splits["Generated"] = choosy_users(20_000, 200, 8).split(seed=0)
    lines = [
        "| Data | Training rows | MSE | Surprise's MSE | MF's MSE | Fit | Surprise's fit |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for label, split in splits.items():
        lines.append(f"| {label} | {' | '.join(cells_of(svdpp, *split))} |")
    with capsys.disabled():
        print("\n", *lines, "", sep="\n")


def test_two_threads_over_one(svdpp, capsys):
    train = skewed_ratings()[0]
    model = svdpp.SVDpp(epochs=5)
    models = [dataclasses.replace(model, n_threads=n) for n in (1, THREADS)]
    rounds = [[timeit.timeit(lambda m=m: m.fit(train), number=1) for m in models] for _ in range(3)]
    one, two = np.min(rounds, axis=0)
    with capsys.disabled():
        print(f"\n\nSVD++, 5 epochs on 1.5M ratings: {one / two:.2f}x on two threads\n")
