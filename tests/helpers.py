import subprocess
import sys

import numpy as np
import pytest

import fastrev as fr


def rebuilt(reviews, **changes):
    """The same rows as a new table, with some columns replaced."""
    columns = {
        "users": reviews.users,
        "items": reviews.items,
        "ratings": reviews.ratings,
        "texts": reviews.texts,
    }
    return fr.Reviews.from_arrays(**columns | changes)


def rows_of(reviews):
    texts = [None] * len(reviews) if reviews.texts is None else reviews.texts
    times = [None] * len(reviews) if reviews.times is None else reviews.times.tolist()
    columns = reviews.users, reviews.items, reviews.ratings.tolist(), texts, times
    return list(zip(*columns, strict=True))


def mse(model, rows):
    return float(np.mean((model.predict(rows, unknown="ignore") - rows.ratings) ** 2))


def low_rank_ratings(n_users=300, n_items=200, size=12_000, seed=0):
    rng = np.random.default_rng(seed)
    users, items = np.divmod(rng.choice(n_users * n_items, size, replace=False), n_items)
    p, q = rng.normal(0, 0.7, (n_users, 3)), rng.normal(0, 0.7, (n_items, 3))
    ratings = 3 + (p[users] * q[items]).sum(axis=1) + rng.normal(0, 0.2, size)
    return fr.Reviews.from_arrays(users, items, ratings)


def run_python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "fastrev", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


class Stream:
    """The kernels' random stream, in plain integers."""

    def __init__(self, seed, key):
        self.state = key
        self.state = seed ^ self.bits()
        self.state = self.bits()

    def bits(self):
        self.state = z = (self.state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    def uniform(self):
        return (self.bits() & 0xFFFFFF) / 2**24

    def draw(self, alias_table):
        bits = self.bits()
        own = (bits >> 32) * len(alias_table.buckets) >> 32
        threshold, alias = alias_table.buckets[own].tolist()
        return own if bits % 2**32 < threshold else alias


def numeric_gradient(loss, point, step=1e-5):
    """Central differences of loss(), which reads the float64 array `point`."""
    gradient = np.zeros(point.shape)
    for index in np.ndindex(point.shape):
        value = point[index]
        point[index] = value + step
        above = loss()
        point[index] = value - step
        gradient[index] = (above - loss()) / (2 * step)
        point[index] = value
    return gradient


def training_of(reviews, team):
    from fastrev.core.training import Training
    from fastrev.data.ids import IdIndex

    indexes, ids = zip(*map(IdIndex.build, (reviews.user_column, reviews.item_column)), strict=True)
    ratings = (reviews.ratings - reviews.ratings.mean()).astype(np.float32)
    return Training(reviews, ids, tuple(map(len, indexes)), ratings, 0, team)


def started_trainer(model, reviews):
    """The trainer of a neural model's fit, also a recipe's, just before its first epoch."""
    from fastrev.models.neural.engine.trainer import NeuralTrainer

    started = []

    def stop(trainer, epoch, n_epochs):
        started.append(trainer)
        raise InterruptedError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NeuralTrainer, "run_epoch", stop)
        with pytest.raises(InterruptedError):
            model.fit(reviews)
    return started[0]
