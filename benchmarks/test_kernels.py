"""Kernels and the hardware's limits

Three limits are measured in the same run, on two threads. The arithmetic peak is the speed of
NumPy's matrix product. The cache bandwidth is that of its maximum over 256 kB, and the memory
bandwidth is that of its addition in place over 400 MB.

Each kernel is shown against the limit that it comes nearest to, counting its arithmetic and the
bytes of weights that it reads and writes. The limits are only other code's best, so a share can
pass 100%. The serial share is what Amdahl's law gives for the times on one thread and on two. It
varies widely between runs.
"""

import dataclasses
import timeit

import numpy as np
import pytest
from helpers import training_of
from jmars_workload import jmars_sampler
from threadpoolctl import threadpool_limits
from workloads import THREADS, median_seconds, real_split, skewed_ratings

import fastrev as fr
from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.common.inverse_hessian import InverseHessian
from fastrev._kernels.common.topk import PackedItems
from fastrev._kernels.models.textcnn import Documents
from fastrev._kernels.models.topicmf import ReviewWords, TextPass
from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.topics import sample_topics
from fastrev._utils.threads import ThreadPool
from fastrev.data.text.bags import word_counts
from fastrev.models.factorization.factors import Factors
from fastrev.models.factorization.sgd import RatingSGD
from fastrev.models.hft.objective import Objective
from fastrev.models.topic_mf.weights import PaddedTopics
from fastrev.models.words.level import WordLevel
from fastrev.models.words.shards import WordShards

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def team():
    with ThreadPool(THREADS) as threads:
        yield threads


@pytest.fixture(scope="module")
def limits(team):
    def best(work, run, inputs):
        return (
            THREADS * work / min(timeit.repeat(lambda: team.map(run, inputs), number=1, repeat=15))
        )

    small, large = (np.ones((THREADS, n), np.int32) for n in (64_000, 50_000_000))
    repeated = [np.broadcast_to(row, (4000, len(row))) for row in small]
    squares = np.ones((THREADS, 1536, 1536), np.float32)
    with threadpool_limits(1):
        return {
            "arithmetic peak": best(2 * 1536**3, lambda x: x @ x, squares),
            "cache bandwidth": best(repeated[0].nbytes, np.max, repeated),
            "memory bandwidth": best(2 * large[0].nbytes, lambda x: np.add(x, 1, out=x), large),
        }


def test_limits(report, limits):
    for name, rate in limits.items():
        report(name.capitalize(), f"{rate / 1e9:.0f} {'GFLOP' if 'peak' in name else 'GB'}/s")


# Each gives a call, its floating-point operations, and the bytes that it moves.
def mf_epoch(team):
    training = training_of(skewed_ratings()[0], team)
    sgd = RatingSGD(training, n_factors=40, learning_rate=0.01, l2=None, bias_l2=(None, None))
    sgd.initialize()
    n = len(training.ratings)
    return lambda: sgd.run_epoch(0, 1), n * 8 * 40, n * 4 * 192


def hft_gradient(team):
    training = training_of(skewed_ratings()[0], team)
    objective = Objective(training, 1, 8, [np.ones(n) for n in training.sizes], [1, 1])
    point = objective.zeros().vector
    gradient = objective.zeros().vector
    n = 2 * len(training.ratings)
    return lambda: objective.crew.lead(lambda: objective(point, gradient)), n * 4 * 8, n * (36 + 8)


def lbfgs_step(team):
    size = 8_000_000
    crew = Crew(team)
    inverse_hessian = InverseHessian(size, 6, crew)
    scaling, zeros, ones, out = np.ones((4, size), np.float32)
    zeros[:] = 0
    inverse_hessian.reset(scaling)
    for _ in range(6):
        inverse_hessian.update(zeros, ones, zeros, ones)
    n_vectors = 12 + 4  # the history, and the four of this call
    return (
        lambda: crew.lead(lambda: inverse_hessian.step(out, zeros, -1, ones)),
        2 * n_vectors * size,
        4 * n_vectors * size,
    )


def imdb(team, n_words):
    training = training_of(real_split("imdb_5_core")[0], team)
    return training, *training.words(n_words)


def topic_draws(team):
    training, vocabulary, spans = imdb(team, 5000)
    bags = DocumentBags(spans, training.ids[1], training.sizes[1], team)
    n = vocabulary.counts.sum()
    theta, phi = (np.ones((size, 8), np.float32) for size in (training.sizes[1], 5000))
    return lambda: sample_topics(bags, theta, phi, 0, team), n * 2 * 8, n * 96 / 4


def cmle_words(team):
    _, vocabulary, spans = imdb(team, 20_000)
    level = WordLevel(
        spans, vocabulary.counts, RNG, n_factors=40, window=5, negatives=5, subsample=None
    )
    level.initialize()
    shards = WordShards(level)
    n_tokens = vocabulary.counts.sum()
    n_operations = n_tokens * 40 * (6 * 6 + 10)
    n_bytes = n_tokens * 7 * 2 * 160
    return lambda: shards.run_epoch(0.05, 0, 0.1, team), n_operations, n_bytes


def topicmf_words(team):
    training, _, spans = imdb(team, 5000)
    matrix = word_counts(spans, team)
    blocks = ReviewBlocks(training.ids, RNG)
    reviews = ReviewWords(matrix, training.ids, Factors.zeros(training.sizes, 8).rows, 8, False)
    topics = PaddedTopics.of(np.ones((5000, 8), np.float32))
    crew = Crew(team)
    text_pass = TextPass(reviews, blocks, crew)

    def run():
        text_pass.run(phi=topics.phi, gram=topics.gram, kappa=[1, 1], rate=0)

    return lambda: crew.lead(run), matrix.nnz * 4 * 8, matrix.nnz * (96 + 8)


def jmars_sweep(team):
    training, _, spans = imdb(team, 8000)
    states, parameters = jmars_sampler(training, spans, np.zeros(8000, bool))
    n_tokens = states.n_tokens
    return lambda: states.sweep(parameters, 0, team), n_tokens * 5 * 24, n_tokens * 192


def documents_of(team):
    """A batch of 128 documents of 1,000 words."""
    tokens = imdb(team, 50_000)[2].gather(np.arange(1000), 1000)[:128_000] + np.int32(2)
    return Documents(tokens, np.array([[1000 * n, 1000, 0, 0] for n in range(128)]), 50_002)


def convolution(team):
    documents = documents_of(team)
    n_tokens = 128 * 1000
    words, filters = (
        RNG.random((len(documents.distinct), 64), np.float32),
        RNG.random((100, 3, 64), np.float32),
    )
    return (
        lambda: documents.pool(words, filters, team),
        600 * 64 * len(words) + 300 * n_tokens,
        1200 * n_tokens,
    )


def top_n(team):
    users, items = (RNG.standard_normal((n, 41), np.float32) for n in (2000, 50_000))
    packed = PackedItems(items, np.arange(len(items), dtype=np.int32))
    halves = np.split(np.arange(len(users), dtype=np.int32), 2)
    no_items = np.zeros(0, np.int32)
    return (
        lambda: team.map(lambda x: packed.top_k(users, x, 10, None, no_items), halves),
        2000 * 2 * items.size,
        0,
    )


KERNELS = [
    mf_epoch,
    hft_gradient,
    lbfgs_step,
    topic_draws,
    cmle_words,
    topicmf_words,
    jmars_sweep,
    convolution,
    top_n,
]


@pytest.mark.parametrize("kernel", KERNELS)
def test_share_of_the_limit(benchmark, report, team, limits, kernel):
    run, flops, moved = kernel(team)
    benchmark.pedantic(run, rounds=7, warmup_rounds=1)
    seconds, level = benchmark.stats.stats.median, "memory" if kernel is lbfgs_step else "cache"
    shares = {
        name: work / seconds / limits[name]
        for name, work in (("arithmetic peak", flops), (f"{level} bandwidth", moved))
    }
    bound = max(shares, key=shares.get)
    report(f"`{kernel.__name__}`", f"{1000 * seconds:.1f} ms, {shares[bound]:.0%} of the {bound}")


@pytest.mark.parametrize(
    "model",
    [
        fr.Bias(),
        fr.MF(),
        fr.PMF(),
        fr.ItemKNN(),
        fr.HFT(),
        fr.TopicMF(),
        fr.JMARS(epochs=10),
        fr.CMLE(epochs=4),
        fr.Blend(ranker=False),
    ],
    ids=lambda m: m.name(),
)
def test_two_threads_over_one(report, model):
    reads_text = model.needs_text or isinstance(model, fr.Blend)
    train, test = real_split("imdb")[::2] if reads_text else skewed_ratings()
    models = (dataclasses.replace(model, n_threads=n) for n in (1, THREADS))
    one, two = (
        median_seconds(lambda m=m: m.fit(train).predict(test, unknown="ignore"), 3) for m in models
    )
    data = "whole IMDb sample" if reads_text else "1.5M ratings"
    report(
        f"{type(model).__name__}, fit and predict, {data}",
        f"{one / two:.2f}x on two threads; serial share {max(0, 2 * two / one - 1):.0%}",
    )


def test_beside_plain_numba(capsys):
    """Prints its table, which stands in docs/numba.md and so is not published with the others."""
    pytest.importorskip("numba")
    import numba_races

    with capsys.disabled():
        print(f"\n\n{numba_races.table()}\n")
