"""A call of each hot kernel that `test_kernels.py` lacks, at the sizes that the models use.

Each function takes the threads and returns a call of some milliseconds.
"""

from unittest import mock

import numpy as np
import pytest
from helpers import training_of
from jmars_workload import N_ASPECTS, N_FACTORS, jmars_sampler
from test_kernels import documents_of, imdb
from workloads import real_split, skewed_ratings

import fastrev as fr
from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.common.topk import PackedItems
from fastrev._kernels.models import blend, boosting, cmle, posterior, small_networks, sparse
from fastrev._kernels.models.adam import RowAdam, VectorAdam
from fastrev._kernels.models.dropout import dropout_mask
from fastrev._kernels.models.fixed_point import SLAB, FixedVectors, Pooling
from fastrev._kernels.models.jmars import ReviewTerms
from fastrev._kernels.models.negatives import AliasTable
from fastrev._kernels.models.tables import VECTOR_WIDTH, Links, Vectors
from fastrev._kernels.models.trees import leaf_sums
from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.root_counts import RootCounts
from fastrev.models.jmars.parameters import Parameters
from fastrev.models.recipes.adam.optimiser import DenseAdam
from fastrev.models.recipes.hft.objective import JointObjective

RNG = np.random.default_rng(0)
ADAM = {"max_norm": 1.0, "l2": 1e-4, "beta1": 0.9, "beta2": 0.999, "rate": 1e-3, "epsilon": 1e-8}


def floats(*shape):
    return RNG.standard_normal(shape, np.float32) / 10


def ids(n_ids, *shape):
    return RNG.integers(n_ids, size=shape, dtype=np.int32)


def repeated(n_times, call):
    def run():
        for _ in range(n_times):
            call()

    return run


def sparse_rows(n_rows, n_columns, per_row):
    starts = np.arange(n_rows + 1) * per_row
    return Links(starts, ids(n_columns, starts[-1]), floats(starts[-1], 1), n_columns)


# ---- Factor and topic models ----


def update_step(team):
    n_ids, per_id, width = 10_000, 10, 48
    rows, other_rows = floats(2, n_ids, width)
    arguments = {
        "ids": np.arange(n_ids, dtype=np.int32),
        "anchors": floats(n_ids, width),
        "terms": np.ones((n_ids, 4), np.float32),
        "pulls": None,
        "usual_other": floats(40),
        "starts": np.arange(n_ids + 1) * per_id,
        "other_ids": ids(n_ids, n_ids * per_id),
        "targets": floats(n_ids * per_id),
    }
    return lambda: posterior.step(rows, other_rows, team=team, **arguments)


def hft_paper_gradient(team):
    training = training_of(skewed_ratings()[0], team)
    stars = training.ratings.astype(float)
    objective = JointObjective(
        training, stars, document_side=1, n_topics=5, n_words=5000, l2=1, bias_l2=1
    )
    point, gradient = floats(2, objective.size)
    return lambda: objective.crew.lead(lambda: objective(point, gradient))


def first_topics(team):
    training, _, spans = imdb(team, 5000)
    bags = DocumentBags(spans, training.ids[1], training.sizes[1], team)
    roots = RootCounts(bags, np.arange(training.sizes[1]), team)
    of_words = floats(5000, 16)
    return lambda: roots.by_word(roots.by_document(of_words))


def jmars_gradient(team):
    training, _, spans = imdb(team, 8000)
    states, parameters = jmars_sampler(training, spans, np.zeros(8000, bool))
    gradients = Parameters.zeros(training.sizes, N_FACTORS, N_ASPECTS).kernel_arrays
    crew = Crew(team)
    terms = ReviewTerms(states, ReviewBlocks(training.ids, RNG), 0.1, crew)
    return lambda: crew.lead(repeated(5, lambda: terms.add_gradient(parameters, gradients)))


def cmle_projection(team):
    n_reviews, n_ids = 100_000, 5000
    order, owners = RNG.permutation(n_reviews), ids(n_ids, n_reviews)
    reviews, table = floats(n_reviews, 40), floats(n_ids, 48)
    noise = AliasTable(np.ones(n_ids))
    return lambda: cmle.projection_pass(order, reviews, owners, table, noise, 5, 0.01, 0)


def top_n_for_one_user(team):
    users, items = floats(200, 41), floats(50_000, 41)
    packed = PackedItems(items, np.arange(len(items), dtype=np.int32))
    rows = np.arange(len(users), dtype=np.int32)[:, None]
    return lambda: [packed.top_k(users, row, 10, None, ids(1, 0)) for row in rows]


# ---- Blend and Ranker ----


def blend_regressions(team):
    n_ids, per_id = 2000, 20
    starts = np.arange(n_ids + 1) * per_id
    rows = ids(n_ids, starts[-1]), floats(starts[-1])
    regressors, ones = floats(n_ids, 64), np.ones(n_ids, np.float32)
    return lambda: blend.ridge_by_id(starts, *rows, regressors, ones, ones, team)


def tree_growing(team):
    bins = RNG.integers(64, size=(24, 50_000), dtype=np.uint8)
    targets = floats(50_000) + (bins[:6].mean(axis=0, dtype=np.float32) / 64) ** 2
    n_edges = np.full(24, boosting.MOST_EDGES, np.int32)
    settings = {"most_leaves": 16, "smallest_leaf": 100, "penalty": 50, "rate": 0.06, "seed": 0}

    def grow():
        booster = boosting.Booster(bins, n_edges, targets, **settings)
        return [booster.grow(np.arange(24, dtype=np.int32)) for _ in range(10)]

    return grow


def tree_sums(team):
    trees = tree_growing(team)() * 10
    features, edges, lefts, values = map(np.concatenate, zip(*trees, strict=True))
    sizes = [len(tree[0]) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    lefts += np.repeat(roots, sizes)
    rows = 64 * RNG.random((20_000, 24), np.float32)
    return lambda: leaf_sums(rows, roots, features, lefts, edges.astype(float), values)


def _trained(learner, n_steps):
    learner.weights[:] = floats(len(learner.weights))
    rates = np.full(n_steps, 1e-3)
    return lambda: learner.train(rates, rates)


def blend_network(team):
    n_steps, batches = 50, RNG.integers(20_000, size=(50, 256))
    noise, kept = floats(256, 72), np.ones((256, 96), np.float32)
    learner = small_networks.RatingLearner(
        floats(20_000, 72), floats(20_000), batches, noise, kept, np.zeros(n_steps, np.int64)
    )
    return _trained(learner, n_steps)


def ranker_network(team):
    n_steps, batches = 10, RNG.integers(2000, size=(10, 64))
    gains = np.ones((2000, 40), np.float32)
    learner = small_networks.ListLearner(
        floats(2000, 40, 80), gains, gains, np.zeros(2000, bool), batches, 32
    )
    return _trained(learner, n_steps)


def ranker_lists(team):
    model = fr.Ranker(n_threads=1).fit(real_split("musical_instruments")[0])
    return lambda: model.recommend(model.user_ids_[:200], 10)


def _coded_vectors(n_rows):
    codes = RNG.integers(-127, 128, (n_rows, VECTOR_WIDTH), np.int8)
    return Vectors(codes, np.ones(n_rows, np.float32))


def ranker_pooling(team):
    vectors, members = _coded_vectors(10_000), sparse_rows(20_000, 10_000, 30)
    return lambda: vectors.pooled(members, 0, 20_000)


def ranker_similarities(team):
    vectors = _coded_vectors(50_000)
    return repeated(50, lambda: vectors.products(0, 1, 0))


def sparse_products(team):
    matrix = sparse_rows(20_000, 5000, 30)
    dense, out = floats(5000, 64), floats(20_000, 64)
    strip, gram = floats(2, 5000, sparse.STRIP_WIDTH)
    return lambda: (
        sparse.write_product(matrix, 0, 20_000, dense, out),
        sparse.add_gram_product(matrix, strip, gram),
    )


# ---- Neural models ----


def convolution_gradients(team):
    documents = documents_of(team)
    words, filters = floats(len(documents.distinct), 64), floats(100, 3, 64)
    gradient, winners = documents.pool(words, filters, team)
    return lambda: (
        documents.filter_gradient(words, gradient, winners, team),
        documents.vector_gradient(words, filters, gradient, winners),
    )


def fixed_point_convolution(team):
    words, filters = floats(50_002, 64), floats(100, 3, 64)
    words[0] = 0
    pooling = Pooling(FixedVectors(words), documents_of(team), 100)

    def run():
        for first in range(0, 100, SLAB):
            pooling.pool(filters, first)
        pooling.filter_gradient(pooling.best, 0, 100)

    return run


def word_sums(team):
    documents = documents_of(team)
    words = floats(len(documents.distinct), 50)
    return repeated(5, lambda: documents.sums_gradient(words, documents.sums(words)))


def _mpcn_calls(*names):
    """Fit MPCN briefly and predict, and return the calls that it made of these kernels."""
    pytest.importorskip("torch")
    from fastrev.models.neural.networks import mpcn_kernels

    spies = {name: mock.Mock(wraps=getattr(mpcn_kernels, name)) for name in names}
    reviews = real_split("musical_instruments")[0]
    with mock.patch.multiple(mpcn_kernels, **spies):
        model = fr.MPCN(epochs=1, word_vectors="random", n_threads=1, device="cpu")
        model.fit(reviews).predict(reviews)
    return {getattr(mpcn_kernels, name): spy.call_args_list for name, spy in spies.items()}


def mpcn_step(team):
    [(step, calls)] = _mpcn_calls("Step").items()
    return lambda: [step(*call.args).run(True, team) for call in calls[:5]]


def mpcn_scores(team):
    calls = _mpcn_calls("gate_reviews", "choose_reviews", "score_chosen")
    return lambda: [kernel(*made[-1].args[:-1], team) for kernel, made in calls.items()]


def adam(team):
    optimiser, gradient = VectorAdam(floats(50_000), [50_000]), floats(50_000)
    return repeated(200, lambda: optimiser.step([gradient], team=team, **ADAM))


def row_adam(team):
    optimiser = RowAdam(floats(50_000, 64), 0)
    lookup = RNG.integers(50_000, size=10_000), floats(10_000, 64)
    return repeated(5, lambda: optimiser.step([lookup], team=team, **ADAM))


def dense_adam(team):
    pairs, ratings = 1 + ids(5000, 20_000, 2), floats(20_000)
    optimiser = DenseAdam(
        pairs, ratings, n_rows=5001, n_factors=10, batch_size=128, learning_rate=2e-3, l2=1e-6
    )
    first_weights = floats(5001, 11)

    def run():
        optimiser.weights[:] = first_weights
        optimiser.run_epoch(lambda size: np.ones(size, np.float32), team)

    return run


def dropout(team):
    return repeated(300, lambda: dropout_mask(50_000, 0.5, 0))


CALLS = [
    update_step,
    hft_paper_gradient,
    first_topics,
    jmars_gradient,
    cmle_projection,
    top_n_for_one_user,
    blend_regressions,
    tree_growing,
    tree_sums,
    blend_network,
    ranker_network,
    ranker_lists,
    ranker_pooling,
    ranker_similarities,
    sparse_products,
    convolution_gradients,
    fixed_point_convolution,
    word_sums,
    mpcn_step,
    mpcn_scores,
    adam,
    row_adam,
    dense_adam,
    dropout,
]
