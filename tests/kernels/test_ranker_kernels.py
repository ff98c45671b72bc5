"""Ranker's kernels against plain versions."""

import itertools

import numpy as np
import pytest

import fastrev as fr
from fastrev._kernels.models import linking
from fastrev._kernels.models.rerank import N_FEATURES, N_HIDDEN
from fastrev._kernels.models.tables import Links, Vectors
from fastrev._kernels.text.spans import Spans
from fastrev.models.ranking.ranker import links, sparse, vectors
from fastrev.models.ranking.ranker.examples import Examples
from fastrev.models.ranking.ranker.features import FIRST_STAGE, SIGNAL_WEIGHTS, TERM_OF_FEATURE


def dense(table, column=0):
    matrix = np.zeros((table.n_sources, table.n_targets))
    np.add.at(matrix, (links.sources_of(table), table.targets), table.values[:, column])
    return matrix


def floats(table):
    return table.codes * table.scales[:, None].astype(float)


def unit(rows):
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-12)


def random_links(rng, shape, n_links=60):
    sources, targets = (rng.integers(size, size=n_links) for size in shape)
    return links.grouped(sources, targets, shape, rng.random(n_links))


@pytest.fixture(scope="module")
def weights():
    reviews = fr.synthetic_reviews(1500, 120, 300, words_per_review=8)
    return fr.Ranker().fit(reviews).fitted_.weights


def neighbours_of(histories, **limits):
    n_items, n_rows = histories.n_targets, len(histories.targets)
    rows = links.grouped(histories.targets, np.arange(n_rows), (n_items, n_rows))
    users, items = links.sources_of(histories), np.arange(n_items, dtype=np.int32)
    limits = {"most": n_items, "most_users": n_rows, "window": n_rows} | limits
    return linking.neighbours(histories, users, rows, items, has_times=True, **limits)


@pytest.mark.parametrize("window", [2, 1000])
def test_neighbours_are_sums_over_shared_users(weights, window):
    histories = weights.signals.histories
    expected = np.zeros((4, histories.n_targets, histories.n_targets))
    for user in range(histories.n_sources):
        items, values = links.links_of(histories, user)
        for a, b in itertools.permutations(range(len(items)), 2):
            if abs(a - b) <= window:
                days, walk = abs(values[a, 2] - values[b, 2]), len(items) ** -0.5
                close = (1 / (1 + days) + 100 / (100 + days)) / 2 / abs(a - b)
                liked = walk * values[a, 0] * values[b, 0]
                expected[:, items[a], items[b]] += 1, walk, close, liked
    found = neighbours_of(histories, window=window)
    np.testing.assert_allclose([dense(found, k) for k in range(4)], expected, rtol=1e-5)

    strengths = (expected[1] + expected[2]) / (np.bincount(histories.targets) + 3) ** 0.25
    kept = np.where(dense(neighbours_of(histories, window=window, most=5)) > 0, strengths, 0)
    np.testing.assert_allclose(np.sort(kept)[:, -5:], np.sort(strengths)[:, -5:], rtol=1e-5)


def test_a_sample_of_a_busy_items_users_stands_for_all():
    histories = Links(np.arange(0, 2001, 2), np.tile([0, 1], 1000), np.ones((2000, 3)), 2)
    assert dense(neighbours_of(histories, most_users=100)).tolist() == [[0, 1000], [1000, 0]]


def test_keywords_are_the_most_surprising_words():
    rng = np.random.default_rng(0)
    texts, owners = rng.integers(30, size=(40, 6), dtype=np.int32), rng.integers(5, size=40)
    starts = np.arange(0, 240, 6)
    spans = Spans(texts.ravel(), starts, starts + 6, np.arange(30, dtype=np.int32), 30)
    counts = np.array(
        [[(texts[owners == n] == w).any(1).sum() for w in range(30)] for n in range(5)]
    )
    shares, n_texts = rng.uniform(0.01, 0.2, 30).astype("f"), np.bincount(owners).astype("f")
    shares[0] = 0

    def find(rows, earlier, most):
        reviews = links.grouped(owners[rows], rows, (5, 40))
        items = np.arange(5, dtype=np.int32)
        return linking.keywords(spans, reviews, earlier, items, n_texts, shares, most=most)

    ratios = counts / (n_texts[:, None] * np.where(shares > 0, shares, np.inf))
    surprise = np.where(ratios > 1, (counts - 0.7) * np.log(np.maximum(ratios, 1)), 0)
    surprise[surprise < np.sort(surprise)[:, [-4]]] = 0
    found = find(np.arange(40), links.resized(links.no_links(2), 5, 30), most=4)
    np.testing.assert_allclose(dense(found, 0), unit(np.sqrt(surprise)), rtol=1e-5)
    np.testing.assert_array_equal(dense(found, 1), counts * (surprise > 0))
    twice = find(np.arange(40), found, most=30)
    np.testing.assert_array_equal(dense(twice, 1)[surprise > 0], 2 * counts[surprise > 0])


@pytest.mark.parametrize("seed", range(5))
def test_links_are_chosen_joined_and_spread_like_dense_matrices(seed):
    rng = np.random.default_rng(seed)
    first, second = random_links(rng, (9, 20)), random_links(rng, (12, 25))
    matrix = dense(first)
    both = np.pad(matrix, ((0, 3), (0, 5))) + dense(second)
    np.testing.assert_allclose(dense(links.joined(first, second)), both)
    large = links.only(first, first.values[:, 0] > 0.5)
    np.testing.assert_array_equal(dense(large), matrix * (matrix > 0.5))
    np.testing.assert_array_equal(
        links.reduced(np.maximum, large, large.values[:, 0]), dense(large).max(1)
    )
    is_top = matrix >= np.sort(matrix)[:, [-3]]
    np.testing.assert_array_equal(dense(linking.strongest(first, 3)), matrix * is_top)

    sums = np.ones(20, np.float32)
    first.spread(np.array([2, 5], np.int32), np.array([1, 3], np.float32), sums)
    np.testing.assert_allclose(sums, 1 + matrix[2] + 3 * matrix[5], rtol=1e-6)
    scores = rng.normal(size=50).astype(np.float32)
    assert set(linking.highest(scores, 5)) == set(np.argsort(-scores)[:5])
    assert set(linking.highest(scores, 50)) == set(np.flatnonzero(scores > 0))


def test_vectors_are_pooled_and_multiplied(instruction_set, team):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20, 64)).astype(np.float32)
    table = vectors.computed(20, rows.__getitem__, team)
    np.testing.assert_allclose(floats(table), rows, atol=0.02)
    members = random_links(rng, (9, 20))
    np.testing.assert_allclose(
        table.pooled(members, 2, 7), dense(members)[2:7] @ floats(table), atol=1e-5
    )
    cosines = unit(floats(table)) @ unit(floats(table))[3]
    found = vectors.unit_scaled(table).products(3, 0.5, -0.01)
    np.testing.assert_allclose(found, np.maximum(cosines / 2, -0.01), atol=1e-6)


@pytest.mark.parametrize("width", [0, 8, 88])
def test_a_sparse_product(width, team, instruction_set, monkeypatch):
    monkeypatch.setattr(sparse, "_ENTRIES_PER_TASK", 20)
    rng = np.random.default_rng(0)
    matrix, table = random_links(rng, (30, 9)), rng.standard_normal((9, width), np.float32)
    np.testing.assert_allclose(
        sparse.product(matrix, table, team), dense(matrix) @ table, atol=1e-5
    )
    with pytest.raises(ValueError, match="refused"):
        sparse.product(matrix, table[:8], team)


def test_documents_are_scaled_sums_of_tf_idf_rows(team, monkeypatch):
    from scipy.sparse import csr_array

    monkeypatch.setattr(sparse, "_ENTRIES_PER_TASK", 20)
    rng = np.random.default_rng(0)
    counts = rng.choice(np.float32([0, 0, 1, 2, 63, 64, 500]), (20, 9))
    counts[3] = 0
    idf = 1 + rng.random(9, np.float32)
    tf_idf = sparse.tf_idf_of(csr_array(counts), idf, team)
    expected = unit((counts > 0) * (1 + np.log(np.maximum(counts, 1))) * idf)
    np.testing.assert_allclose(dense(tf_idf), expected, atol=1e-6)

    ids = np.arange(20) % 4
    blocks = sparse.documents(tf_idf, ids, np.array([5, 0, 20, 5]), team)
    sums = np.eye(4)[ids].T @ expected * np.array([0.4, 0, 40**-0.5, 0.4])[:, None]
    np.testing.assert_allclose(np.vstack([dense(block) for block in blocks]), sums, atol=1e-6)


def test_the_singular_vectors_span_the_leading_subspace(team):
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(200, 4)) * [9, 7, 5, 3]) @ rng.normal(size=(4, 90))
    matrix = (matrix + rng.normal(size=matrix.shape)).astype(np.float32)
    blocks = [links.from_matrix(csr_array(rows)) for rows in np.array_split(matrix, 3)]
    found = sparse.singular_vectors(blocks, 64, rng, team, skip=1)
    assert (found.max(0) >= -found.min(0)).all()  # the signs are not left to LAPACK
    np.testing.assert_allclose(
        np.abs(np.linalg.svd(matrix).Vh[1:4] @ found[:, :3]), np.eye(3), atol=1e-2
    )


def plain_link_signals(signals, user):
    items, values = links.links_of(signals.histories, user)
    liking, late = values[:, [0]], 1 / (1 + 30 * (values[:, [1]] - values[-1, 1]))
    catalogue, degrees = signals.catalogue, signals.catalogue.degrees
    every = dense(catalogue.neighbours)
    shared, walk, close, liked = (dense(catalogue.neighbours, k)[items] for k in range(4))
    roots = np.sqrt(degrees + 3)
    follows, cosines = shared / (degrees[items, None] + 5), shared / roots[items, None] / roots
    is_unseen = ~np.isin(np.arange(len(degrees)), items)

    def top(scores, n):
        return np.where(np.argsort(np.argsort(-scores, kind="stable")) < n, scores, 0)

    def hop(scores):
        return (top(scores * is_unseen, 20) / roots) @ every

    query = top(dense(signals.item_texts.keywords)[items].sum(0), 64)
    keywords = query @ dense(signals.item_texts.postings)
    return {
        "follows": np.linalg.norm(follows, axis=0),
        "follows_liked": np.linalg.norm(follows * liking, axis=0),
        "leads": np.linalg.norm(shared, axis=0) / (degrees + 5),
        "cosine": cosines.sum(0),
        "strongest_cosine": np.linalg.norm(cosines, 4, axis=0),
        "share_of_cohesion": (cosines**2).sum(0) / (catalogue.columns.cohesion + 0.01),
        "coverage": (shared > 0).sum(0) / (len(items) + 1),
        "walked": 1 / roots[items] @ walk,
        "walked_liked": 1 / roots[items] @ (liked * liking),
        "walked_lately": 1 / roots[items] @ (walk * late),
        "rated_close": 1 / roots[items] @ close,
        "rated_close_lately": 1 / roots[items] @ (close * late),
        "second_hop": hop(cosines.sum(0)),
        "keywords": keywords,
        "keywords_then_hop": hop(keywords),
    }


def plain_vector_signals(signals, user):
    items, values = links.links_of(signals.histories, user)
    liking, late = values[:, 0], 1 / (1 + 30 * (values[:, 1] - values[-1, 1]))
    spectral, audiences = floats(signals.catalogue.spectral), floats(signals.item_texts.audiences)
    texts, own = unit(floats(signals.item_texts.contents)), unit(floats(signals.user_texts)[user])
    taste, profile = spectral[items].sum(0), unit(texts[items].sum(0))
    return {
        "spectral_coarse": spectral[:, :8] @ taste[:8],
        "spectral_middle": spectral[:, :24] @ taste[:24],
        "spectral_fine": spectral @ taste,
        "spectral_liked": spectral @ (liking**2 @ spectral[items]),
        "spectral_lately": spectral @ (late @ spectral[items]),
        "spectral_last": spectral @ (1 / np.arange(len(items), 0, -1) @ spectral[items]),
        "same_period": floats(signals.catalogue.periods)[:, (values[:, 1] * 64).astype(int)].mean(
            1
        ),
        "text_profile": texts @ profile,
        "text_profile_coarse": texts[:, :16] @ profile[:16],
        "text_lately_liked": texts @ unit(liking * late @ texts[items]),
        "text_nearest": (texts @ texts[items].T).max(1, initial=0),
        "text_own": texts @ own,
        "text_own_coarse": texts[:, :16] @ own[:16],
        "audience_own": unit(audiences) @ own,
        "audience_own_sum": audiences @ own,
        "audience_profile": unit(audiences) @ profile,
    }


@pytest.mark.parametrize("user", [0, 7])
def test_the_shortlist_and_every_feature(weights, user, instruction_set):
    signals = weights.signals
    by_links = plain_link_signals(signals, user)
    history, _ = links.links_of(signals.histories, user)
    stacked = np.array(list(by_links.values()))
    stacked[:, history] = 0
    first_stage = SIGNAL_WEIGHTS[:-1] @ unit(stacked) + signals.catalogue.priors
    first_stage[history] = 0
    [items], [features] = weights.scorer.shortlists(np.array([user], np.int32), with_features=True)
    assert set(items[:128]) == set(np.argsort(-first_stage)[:128])
    assert (items[128:] == -1).all()

    expected = by_links | {"first_stage": first_stage} | plain_vector_signals(signals, user)
    expected = {name: values[items[:128]] for name, values in expected.items()}
    expected |= {f"relative_{name}": unit(x) * 128**0.5 for name, x in expected.items()}
    expected |= {name: x[items[:128]] for name, x in signals.catalogue.columns._asdict().items()}
    assert list(expected) == list(TERM_OF_FEATURE)
    for column, (name, values) in enumerate(expected.items()):
        np.testing.assert_allclose(features[:128, column], values, atol=1e-4, err_msg=name)


def test_a_score_is_the_logarithm_of_the_heads_mixture(weights, instruction_set):
    sizes = N_FEATURES, N_FEATURES * N_HIDDEN, N_HIDDEN, 2 * N_HIDDEN
    scales, hidden, biases, output, direct = np.split(weights.network, np.cumsum(sizes))
    users = np.array([3], np.int32)
    features = weights.scorer.shortlists(users, with_features=True)[1][0, :128]
    inputs = np.sign(features) * np.log1p(np.abs(features) * scales)
    active = np.maximum(inputs @ hidden.reshape(N_FEATURES, -1) + biases, 0)
    chances = np.exp(active @ output.reshape(2, -1).T + inputs @ direct.reshape(2, -1).T)
    future = 0.5 ** (1 + 5 * links.links_of(weights.signals.histories, 3)[1][-1, 1])
    expected = np.log(chances / chances.mean(0) @ [1 - future, future])
    np.testing.assert_allclose(weights.scorer.shortlists(users)[1][0, :128], expected, atol=1e-4)
    np.testing.assert_allclose(weights.scorer.score_features(3, features), expected, atol=1e-4)


def test_a_sampled_list_is_a_priority_sample_that_keeps_the_answers(weights, instruction_set):
    users = np.int32([0, 7, 9])
    items, every = weights.scorer.shortlists(users, with_features=True)
    outside = np.setdiff1d(np.arange(weights.signals.histories.n_targets), items[0])[0]
    shape = weights.signals.histories.n_sources, weights.signals.histories.n_targets
    answers = links.grouped(
        [0, 7, 7, 9], [outside, *items[1, :2], items[2, 5]], shape, [1, 2, 3, 4]
    )
    draws = np.random.default_rng(0).random(items.shape)
    lists = Examples.with_room_for(3)
    assert weights.scorer.sample_lists(users, answers, draws, *lists[:3]) == 2

    for n, (user, features) in enumerate(zip(users[1:], every[1:, :128], strict=True)):
        gains = dense(answers)[user, items[1 + n, :128]]
        ranks = np.argsort(np.argsort(-features[:, FIRST_STAGE], kind="stable"))
        sizes = np.where(gains > 0, 1e20, 1 / (ranks + 15))
        priorities = sizes / (1 - draws[n, :128])
        *kept, first_left_out = np.argsort(-priorities)[:41]
        np.testing.assert_allclose(lists.features[n], features[kept], atol=1e-5)
        np.testing.assert_array_equal(lists.gains[n], gains[kept])
        offsets = np.log(np.maximum(priorities[first_left_out] / sizes[kept], 1))
        np.testing.assert_allclose(lists.offsets[n], offsets, atol=1e-5)


@pytest.mark.parametrize("n_distinct", [2, 30, 10**6])
def test_the_strongest_links_break_ties_by_the_lower_target(n_distinct):
    values = np.random.default_rng(0).integers(-1, n_distinct, (4, 300)).astype(np.float32)
    every = Links(300 * np.arange(5), np.tile(np.arange(300), 4), values.reshape(-1, 1), 300)
    for most in 1, 20, 299:
        for source, row in enumerate(values):
            best = np.argsort(-row, kind="stable")[:most]
            found, _ = links.links_of(linking.strongest(every, most), source)
            assert sorted(found) == sorted(best[row[best] > 0])


def test_bad_input_is_refused(weights):
    one, far = np.array([0], np.int32), np.array([10**6], np.int32)
    for call in (
        lambda: Links(np.array([0, 2]), one, np.ones((1, 1)), 5),
        lambda: Links(np.array([0, 1]), far, np.ones((1, 1)), 5),
        lambda: Vectors(np.zeros((2, 8), np.int8), np.ones(2, np.float32)),
        lambda: vectors.zero_vectors(2).products(2, 1, 0),
        lambda: vectors.zero_vectors(2).pooled(links.grouped(one, one, (1, 3)), 0, 1),
        lambda: weights.scorer.shortlists(far),
        lambda: weights.scorer.score_pairs(one, far),
        lambda: weights.signals.scorer().shortlists(one),
    ):
        with pytest.raises(ValueError, match="kernel input refused"):
            call()
