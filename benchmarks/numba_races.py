"""Times fastrev's kernels beside those of plain_numba.py, after checking that the two agree."""

import time
import timeit
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np
import plain_numba
from helpers import training_of
from workloads import real_split, skewed_ratings

from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.codes import grouped
from fastrev._kernels.models import mf, word_level
from fastrev._kernels.text import document_bags
from fastrev._kernels.text.topics import sample_topics
from fastrev._utils.threads import ThreadPool
from fastrev.models.factorization.factors import BIAS, FACTOR_PENALTY
from fastrev.models.factorization.sgd import RatingSGD
from fastrev.models.hft.objective import Objective
from fastrev.models.words.noise import noise_table

ROUNDS = 5
LIKE_RESULT = 1e-3  # the length of the difference, over that of fastrev's result
SEED = 1


class Race(NamedTuple):
    """Each side's call returns the arrays that it computed. `theirs` takes the Numba kernel."""

    ours: Callable
    theirs: Callable


class Seconds(NamedTuple):
    ours: float
    theirs: float
    compiling: float


def aligned_copy(table):
    """Numba's tables start on a cache line too."""
    copy = aligned_zeros(*table.shape)
    copy[:] = table
    return copy


def columns_of(grid, blocks):
    """The users, items and ratings of these blocks, end to end."""
    users, items, ratings = map(np.concatenate, zip(*(grid.block(*x) for x in blocks), strict=True))
    return users.astype(np.uint32), items.astype(np.uint32), ratings


def mf_epoch(team, k):
    training = training_of(skewed_ratings()[0], team)
    sgd = RatingSGD(training, n_factors=k, learning_rate=0.1, l2=0.05, bias_l2=(None, None))
    sgd.initialize()
    weights, grid, rate = sgd.weights, training.grid, np.float32(0.02)
    n = grid.n_groups
    columns = columns_of(grid, [(g, (g + shift) % n) for shift in range(n) for g in range(n)])
    p, q = (aligned_copy(weights.factors(side)) for side in (0, 1))
    terms = [aligned_copy(rows[:, BIAS : FACTOR_PENALTY + 1]) for rows in weights.rows]

    def ours():
        loss = mf.sgd_epoch(grid, *weights.rows, np.arange(n), rate, 1, team)
        return loss, weights.factors(0), weights.factors(1), weights.biases(0), weights.biases(1)

    def theirs(kernel):
        return kernel(*columns, p, q, *terms, rate), p, q, terms[0][:, 0], terms[1][:, 0]

    return Race(ours, theirs)


def hft_gradient(team, k):
    training = training_of(skewed_ratings()[0], team)
    rng = np.random.default_rng(SEED)
    objective = Objective(training, 1, k, [np.ones(n) for n in training.sizes], [1, 1])
    objective.weighted_counts[:] = rng.random(objective.weighted_counts.shape)
    point, gradient = objective.zeros(), objective.zeros()
    for part in (*point.factors, *point.biases):
        part[:] = rng.normal(0, 0.3, part.shape)

    n_users, n = training.sizes[0], training.grid.n_groups
    users, items, ratings = columns_of(training.grid, np.ndindex(n, n))
    items += n_users
    factors, biases = aligned_copy(np.concatenate(point.factors)), np.concatenate(point.biases)
    counts = aligned_copy(objective.weighted_counts)
    gradients = aligned_copy(factors), biases.copy()

    def ours():
        return objective(point.vector, gradient.vector), *gradient.factors, *gradient.biases

    def theirs(kernel):
        loss = kernel(users, items, ratings, factors, biases, counts, *gradients)
        return loss, *np.split(gradients[0], [n_users]), *np.split(gradients[1], [n_users])

    return Race(ours, theirs)


def topic_draws(team, k):
    training = training_of(real_split("imdb_5_core")[0], team)
    _, spans = training.words(5000)
    items, n_items = training.ids[1], training.sizes[1]
    with mock.patch.object(document_bags, "TOKENS_PER_TASK", 2**40):  # one stream, as in Numba
        bags = document_bags.DocumentBags(spans, items, n_items, team)
    sizes, entries = spans.bags(*grouped(items, n_items))
    offsets = np.r_[0, np.cumsum(sizes)].astype(np.uint64)
    in_order = np.lexsort((np.minimum(entries[:, 1], 16), np.repeat(np.arange(n_items), sizes)))
    words, counts = np.ascontiguousarray(entries[in_order].T, np.uint32)
    rng = np.random.default_rng(SEED)
    theta, phi = (aligned_copy(rng.random((n, k))) for n in (n_items, spans.n_words))
    return Race(
        lambda: sample_topics(bags, theta, phi, SEED, team),
        lambda kernel: kernel(offsets, words, counts, theta, phi, SEED),
    )


def cmle_words(team, k):
    training = training_of(real_split("imdb_5_core")[0][:5000], team)
    vocabulary, spans = training.words(20_000)
    order = np.arange(spans.n_texts)
    tokens = spans.gather(order, spans.longest)
    words = tokens[tokens >= 0].astype(np.uint32)
    offsets = np.r_[0, np.cumsum(tokens >= 0)][np.r_[0, np.cumsum(spans.lengths)]]
    noise = noise_table(vocabulary.counts, negatives=5, nce=False)
    rng = np.random.default_rng(SEED)
    sizes = spans.n_texts, spans.n_words, spans.n_words
    tables = [aligned_copy(rng.uniform(-0.5 / k, 0.5 / k, (n, k))) for n in sizes]
    copies = [aligned_copy(table) for table in tables]
    settings = 5, 5, np.float32(0.025), SEED  # the window, the negatives, the rate and the seed

    def ours():
        word_level.word_pass(spans, order, *tables, noise, None, *settings)
        return tables

    def theirs(kernel):
        kernel(offsets, words, *copies, np.asarray(noise.buckets), *settings)
        return copies

    return Race(ours, theirs)


RACES = [
    ("MF, one epoch", mf_epoch, 8),
    ("MF, one epoch", mf_epoch, 40),
    ("HFT, loss and gradient", hft_gradient, 8),
    ("HFT, topic draws", topic_draws, 8),
    ("CMLE, word level", cmle_words, 40),
]


def cpu_seconds(run):
    return timeit.timeit(run, timer=time.process_time, number=1)


def timed(race, kernel):
    """Check each side's first results, and then time the two in turn."""
    started = time.process_time()
    their_results = race.theirs(kernel)
    first_call = time.process_time() - started
    for our_result, their_result in zip(race.ours(), their_results, strict=True):
        assert np.linalg.norm(their_result - our_result) < LIKE_RESULT * np.linalg.norm(our_result)
    calls = race.ours, lambda: race.theirs(kernel)
    ours, theirs = np.min([list(map(cpu_seconds, calls)) for _ in range(ROUNDS)], axis=0)
    return Seconds(ours, theirs, compiling=first_call - theirs)


def table():
    """The table of docs/numba.md."""
    plain_numba.open_stream(SEED, 0)  # Numba's own start is no part of a kernel's compile time
    lines = ["| Kernel | K | fastrev | Numba | Ratio | Compiling |", "|---|--:|--:|--:|--:|--:|"]
    for label, make_race, k in RACES:
        make_kernel = getattr(plain_numba, make_race.__name__)
        with ThreadPool(1) as team:
            runs = [timed(make_race(team, k), make_kernel(fixed_k)) for fixed_k in (0, k)]
        ours, theirs, compiling = min(runs, key=lambda seconds: seconds.theirs)
        times = f"{1000 * ours:.1f} ms | {1000 * theirs:.1f} ms"
        lines.append(f"| {label} | {k} | {times} | {theirs / ours:.1f} | {compiling:.1f} s |")
    return "\n".join(lines)
