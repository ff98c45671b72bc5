"""CMLE's kernels against plain float64 loops, and against the gradients of their objectives."""

from typing import NamedTuple

import numpy as np
import pytest
from helpers import Stream, numeric_gradient
from scipy.special import expit, log_expit

from fastrev._kernels.common.arrays import LANES, padded
from fastrev._kernels.models import cmle, word_level
from fastrev._kernels.models.negatives import AliasTable
from fastrev._kernels.text.spans import Spans
from fastrev.core.training import SIDES

SEED = 9
NEGATIVES = 5


def random_tables(*shapes):
    rng = np.random.default_rng(1)
    return [rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]


def float64_copies(tables):
    return [table.astype(float) for table in tables]


def draw_targets(positive, noise, stream, negatives=NEGATIVES):
    drawn = [stream.draw(noise) for _ in range(negatives)]
    return [positive, *(row for row in drawn if row != positive)]


def negative_sampling_step(x, table, targets, rate, offset=0):
    """Move the targets' rows of the table, and return the step for x."""
    labels = np.arange(len(targets)) == 0
    gradients = rate * (labels - expit(table[targets] @ x - offset))
    x_step = np.zeros_like(x)
    for row, gradient in zip(targets, gradients, strict=True):
        x_step += gradient * table[row]
        table[row] += gradient * x
    return x_step


def log_likelihood(x, table, targets, offset=0):
    logits = table[targets] @ x - offset
    return log_expit(logits[0]) + log_expit(-logits[1:]).sum()


def assert_steps_follow_gradient(after, before, objective, rate, atol):
    """`objective` reads the float64 tables in `before`."""
    for moved, start in zip(after, before, strict=True):
        gradient = numeric_gradient(objective, start)
        np.testing.assert_allclose((moved - start) / rate, gradient, atol=atol)


# The word level.

N_WORDS = 12
LENGTHS = np.array([25, 0, 1, 2, 7])
WORD_WEIGHTS = np.arange(1, N_WORDS + 1)


class Corpus(NamedTuple):
    spans: Spans
    texts: list[list[int]]


@pytest.fixture
def corpus():
    """Five reviews. The token N_WORDS stands for a word outside the vocabulary."""
    tokens = np.random.default_rng(0).integers(N_WORDS + 1, size=LENGTHS.sum(), dtype=np.int32)
    word_of = np.r_[np.arange(N_WORDS), -1].astype(np.int32)
    stops = np.cumsum(LENGTHS)
    spans = Spans(tokens, stops - LENGTHS, stops, word_of, N_WORDS)
    texts = [[word for word in text if word < N_WORDS] for text in np.split(tokens, stops[:-1])]
    return Corpus(spans, texts)


def word_tables(width):
    """w_d, e and e_hat."""
    return random_tables((len(LENGTHS), width), (N_WORDS, width), (N_WORDS, width))


def context_of(position, length, window):
    around = range(max(0, position - window), min(length, position + window + 1))
    return [other for other in around if other != position]


def learn_review(w_d, inputs, outputs, words, targets, window, rate):
    """As in the kernel, e is read as a word enters the window, and written as it leaves."""
    e_on_entering = np.zeros((len(words), len(w_d)))
    pending_steps = np.zeros_like(e_on_entering)
    for k in range(-window, len(words) + window):
        entering = k + window
        leaving = k - window
        if entering < len(words):
            e_on_entering[entering] = inputs[words[entering]]
        if 0 <= k < len(words):
            context = context_of(k, len(words), window)
            n_context = max(len(context), 1)
            v_bar = w_d + e_on_entering[context].sum(axis=0) / n_context
            step = negative_sampling_step(v_bar, outputs, targets[k], rate)
            w_d += step
            pending_steps[context] += step / n_context
        if leaving >= 0:
            inputs[words[leaving]] += pending_steps[leaving]


@pytest.mark.parametrize(
    ("n_factors", "window", "negatives", "keep"),
    [(8, 1, 5, None), (40, 5, 5, None), (40, 5, 5, 0.6), (19, 3, 11, None), (64, 40, 1, None)],
)
def test_the_word_level_matches_the_plain_loop(
    instruction_set, corpus, n_factors, window, negatives, keep
):
    noise = AliasTable(WORD_WEIGHTS)
    order = np.int64([4, 0, 2, 1, 3])
    rate = 0.1
    actual = word_tables(padded(n_factors))
    expected = float64_copies(actual)
    reviews, inputs, outputs = expected

    n_words = 0
    for review in order.tolist():
        stream = Stream(SEED, review)
        words = [word for word in corpus.texts[review] if keep is None or stream.uniform() < keep]
        targets = [draw_targets(word, noise, stream, negatives) for word in words]
        learn_review(reviews[review], inputs, outputs, words, targets, window, rate)
        n_words += len(words)

    keep_chances = None if keep is None else np.full(N_WORDS, keep, np.float32)
    n_trained = word_level.word_pass(
        corpus.spans, order, *actual, noise, keep_chances, window, negatives, rate, SEED
    )
    assert n_trained == n_words
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_a_small_word_step_follows_the_gradient(corpus, shared):
    noise = AliasTable(WORD_WEIGHTS)
    review = 4
    window = 2
    rate = 2e-4
    actual = word_tables(8)
    start = float64_copies(actual)
    reviews, inputs, outputs = start
    words = np.array(corpus.texts[review])
    stream = Stream(SEED, review)
    targets = [draw_targets(word, noise, stream) for word in words]

    def objective():
        total = 0
        for k in range(len(words)):
            context = words[context_of(k, len(words), window)]
            v_bar = reviews[review] + inputs[context].mean(axis=0)
            total += log_likelihood(v_bar, outputs, targets[k])
        return total

    order = np.int64([review])
    word_level.word_pass(
        corpus.spans,
        order,
        *actual,
        noise,
        None,
        window,
        NEGATIVES,
        rate,
        SEED,
        share_negatives=shared,
    )
    assert_steps_follow_gradient(actual, start, objective, rate, atol=0.02)


def test_nce_and_a_held_review_match_the_plain_loop(instruction_set, corpus):
    offsets = np.linspace(-1, 2, N_WORDS, dtype=np.float32)
    noise = AliasTable(WORD_WEIGHTS, offsets)
    empty_review = 1
    review = 4
    window = 9  # longer than the review, so that no e changes before its last use
    rate = 0.1
    actual = word_tables(16)
    reviews, inputs, outputs = float64_copies(actual)

    words = np.array(corpus.texts[review])
    stream = Stream(SEED, review)
    summed_steps = np.zeros(16)
    for k, word in enumerate(words):
        context = words[context_of(k, len(words), window)]
        v_bar = reviews[review] + inputs[context].mean(axis=0)
        targets = draw_targets(word, noise, stream)
        summed_steps += negative_sampling_step(v_bar, outputs, targets, rate, offsets[targets])

    order = np.int64([empty_review, review])
    word_level.word_pass(
        corpus.spans, order, *actual, noise, None, window, NEGATIVES, rate, SEED, hold_reviews=True
    )
    actual_reviews, _, actual_outputs = actual
    np.testing.assert_allclose(actual_reviews[order], [np.zeros(16), summed_steps], atol=1e-5)
    np.testing.assert_allclose(actual_outputs, outputs, atol=1e-5)


N_READERS = 8
GAP = -1


def dealt(texts, window, noise, negatives):
    """The readers' tapes of (review, word), and the negatives that they share at each place."""
    tapes = [[] for _ in range(N_READERS)]
    drawn = []
    for review, text in enumerate(texts):
        tape = min(tapes, key=len)
        tape += [(review, word) for word in [*text, *[GAP] * window]]
        stream = Stream(SEED, review)
        while len(drawn) < len(tape):
            drawn.append([stream.draw(noise) for _ in range(negatives)])
    return tapes, drawn


def learn_side_by_side(tables, tapes, drawn, window, rate, gain, offsets):
    reviews, inputs, outputs = tables
    words = [{k: word for k, (_, word) in enumerate(tape) if word != GAP} for tape in tapes]
    e_on_entering = np.zeros((N_READERS, len(drawn), inputs.shape[1]))
    pending_steps = np.zeros_like(e_on_entering)
    for k in range(-window, len(drawn)):
        examples = {}
        for reader, word_at in enumerate(words):
            if k + window in word_at:
                e_on_entering[reader, k + window] = inputs[word_at[k + window]]
            if k in word_at:
                review, word = tapes[reader][k]
                context = [at for at in context_of(k, len(drawn), window) if at in word_at]
                v_bar = e_on_entering[reader, context].sum(axis=0) / max(len(context), 1)
                v_bar += 0 if reviews is None else reviews[review]
                targets = [word, *(row for row in drawn[k] if row != word)]
                labels = np.arange(len(targets)) == 0
                g = rate * (labels - expit(outputs[targets] @ v_bar - offsets[targets]))
                examples[reader] = review, context, v_bar, targets, g
        negatives_before = outputs.copy()
        for reader, (review, context, v_bar, targets, g) in examples.items():
            step = g[0] * outputs[targets[0]] + g[1:] @ negatives_before[targets[1:]]
            outputs[targets[0]] += g[0] * v_bar
            pending_steps[reader, context] += gain * step / max(len(context), 1)
            if reviews is not None:
                reviews[review] += step
        for _, _, v_bar, targets, g in examples.values():
            np.add.at(outputs, targets[1:], np.outer(g[1:], v_bar))
        for reader, word_at in enumerate(words):
            if k - window in word_at:
                inputs[word_at[k - window]] += pending_steps[reader, k - window]


@pytest.mark.parametrize(
    ("width", "window", "negatives", "has_reviews", "nce"),
    [
        (40, 5, 5, True, False),
        (64, 5, 5, False, False),
        (16, 1, 5, True, True),
        (8, 2, 5, True, False),
        (32, 3, 5, True, False),
        (24, 20, 11, True, True),
    ],
)
def test_shared_negatives_match_the_plain_loop(
    instruction_set, width, window, negatives, has_reviews, nce
):
    rng = np.random.default_rng(0)
    lengths = np.r_[0, 1, 30, rng.integers(9, size=17)]
    tokens = rng.integers(N_WORDS, size=lengths.sum(), dtype=np.int32)
    stops = np.cumsum(lengths)
    spans = Spans(tokens, stops - lengths, stops, np.arange(N_WORDS, dtype=np.int32), N_WORDS)
    offsets = np.linspace(-1, 2, N_WORDS, dtype=np.float32) * nce
    noise = AliasTable(WORD_WEIGHTS, offsets if nce else None)
    rate = 0.05
    gain = 1 if has_reviews else 3
    actual = random_tables((len(lengths), width), (N_WORDS, width), (N_WORDS, width))
    expected = float64_copies(actual)
    if not has_reviews:
        actual[0] = expected[0] = None

    tapes, drawn = dealt(np.split(tokens, stops[:-1]), window, noise, negatives)
    learn_side_by_side(expected, tapes, drawn, window, rate, gain, offsets)
    order = np.arange(len(lengths))
    settings = noise, None, window, negatives, rate, SEED
    n_trained = word_level.word_pass(
        spans, order, *actual, *settings, share_negatives=True, context_gain=gain
    )
    assert n_trained == len(tokens)
    for got, wanted in zip(actual, expected, strict=True):
        if wanted is not None:
            np.testing.assert_allclose(got, wanted, atol=2e-5)


def test_the_word_level_refuses_bad_input(corpus):
    reviews, inputs, outputs = word_tables(8)
    good = {
        "order": np.arange(len(LENGTHS)),
        "reviews": reviews,
        "inputs": inputs,
        "outputs": outputs,
        "noise": AliasTable(WORD_WEIGHTS),
        "keep_chances": None,
        "window": 5,
        "negatives": NEGATIVES,
        "rate": 0.1,
        "seed": 0,
    }
    word_level.word_pass(corpus.spans, **good)
    for bad in (
        {"order": good["order"] + 1},
        {"inputs": inputs[1:]},
        {"negatives": 64},
        {"keep_chances": np.ones(N_WORDS - 1, np.float32)},
    ):
        with pytest.raises(ValueError, match="refused"):
            word_level.word_pass(corpus.spans, **good | bad)


# The projection level, on four reviews by three users of five items.

N_REVIEWS = 4
IDS = np.int32([0, 1, 2, 1]), np.int32([3, 0, 0, 4])
ID_NOISES = AliasTable([1, 2, 1]), AliasTable([2, 1, 1, 1, 3])
LOG_ODDS = np.log(NEGATIVES)


def projection_tables(width):
    """w_d, and the users' and the items' rows, which end with a vector for the bias."""
    return random_tables((N_REVIEWS, width), (3, width + LANES), (5, width + LANES))


def id_targets(review):
    """The users, and then the items, that the paper's step draws for a review."""
    stream = Stream(SEED, review)
    return [draw_targets(IDS[side][review], ID_NOISES[side], stream) for side in SIDES]


def project(order, tables, rate, ids=IDS):
    """The users' side, and then the items'."""
    reviews, *id_tables = tables
    for side, table in enumerate(id_tables):
        noise = ID_NOISES[side]
        cmle.projection_pass(order, reviews, ids[side], table, noise, NEGATIVES, rate, SEED)


def targets_on_one_side(review, side):
    return draw_targets(IDS[side][review], ID_NOISES[side], Stream(SEED, review))


@pytest.mark.parametrize("width", [8, 24, 40])
def test_the_projection_level_matches_the_plain_loop(instruction_set, width):
    order = np.int64([2, 0, 3, 1])
    rate = 0.2
    actual = projection_tables(width)
    expected = float64_copies(actual)
    reviews, *id_tables = expected

    for side in SIDES:
        factors = id_tables[side][:, :width]
        for review in order.tolist():
            targets = targets_on_one_side(review, side)
            w_d = reviews[review]
            w_d += negative_sampling_step(w_d, factors, targets, rate, LOG_ODDS)

    project(order, actual, rate)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_small_projection_step_follows_the_gradient_for_sampled_ids_too():
    width = 8
    rate = 1e-3
    actual = projection_tables(width)
    start = float64_copies(actual)
    reviews, *id_tables = start
    drawn = [[targets_on_one_side(review, side) for side in SIDES] for review in range(N_REVIEWS)]

    def objective():
        total = 0
        for review in range(N_REVIEWS):
            for table, targets in zip(id_tables, drawn[review], strict=True):
                total += log_likelihood(reviews[review], table[:, :width], targets, LOG_ODDS)
        return total

    project(np.arange(N_REVIEWS), actual, rate)
    assert_steps_follow_gradient(actual, start, objective, rate, atol=0.01)


def test_the_projection_level_refuses_ids_that_are_out_of_range():
    with pytest.raises(ValueError, match="refused"):
        project(np.arange(N_REVIEWS), projection_tables(8), 0.1, ids=IDS[::-1])


# The paper's own order, on the same reviews.

RATINGS = np.float32([4, 1, 5, 3])
HAS_TEXT = np.array([True, True, False, True])
STEP = {"global_bias": 3.0, "l2": 0.1, "bias_l2": 0.3, "learns_biases": True}
ALPHA = 0.4


def learn_instances(order, tables, rates, ratings=RATINGS, has_text=HAS_TEXT, **changes):
    reviews, *id_tables = tables
    projection = reviews, has_text, ID_NOISES, NEGATIVES, ALPHA, SEED
    settings = STEP | {"learns_global_bias": True, "projection": projection} | changes
    return cmle.instance_pass(order, ratings, IDS, tuple(id_tables), rates=rates, **settings)


@pytest.mark.parametrize("width", [8, 40, 72])
def test_instances_match_the_plain_loop(instruction_set, width):
    order = np.int64([2, 0, 3, 1])
    actual = projection_tables(width)
    expected = float64_copies(actual)
    reviews, *id_tables = expected
    global_bias = STEP["global_bias"]
    squared_error = 0

    for review, rate in zip(order.tolist(), [0.2, 0.175, 0.15, 0.125], strict=True):
        if HAS_TEXT[review]:
            reviews[review] += sum(
                negative_sampling_step(reviews[review], table[:, :width], targets, ALPHA * rate)
                for table, targets in zip(id_tables, id_targets(review), strict=True)
            )
        user, item = (id_tables[side][IDS[side][review]] for side in SIDES)
        w_u = user[:width].copy()
        w_v = item[:width].copy()
        error = RATINGS[review] - w_u @ w_v - user[width] - item[width] - global_bias
        for row, other in (user, w_v), (item, w_u):
            row[:width] += rate * (error * other - STEP["l2"] * row[:width])
            row[width] += rate * (error - STEP["bias_l2"] * row[width])
        global_bias += rate * error
        squared_error += error**2

    found = learn_instances(order, actual, rates=(0.2, 0.1))
    np.testing.assert_allclose(found, [squared_error, global_bias], rtol=1e-4)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_a_small_step_on_instances_follows_the_gradient_of_equation_12():
    width = 8
    rate = 2e-4
    actual = projection_tables(width)
    start = float64_copies(actual)
    reviews, *id_tables = start

    def objective():
        total = 0
        for review in range(N_REVIEWS):
            drawn = id_targets(review)
            user, item = (id_tables[side][IDS[side][review]] for side in SIDES)
            prediction = user[:width] @ item[:width] + user[width] + item[width]
            total -= (RATINGS[review] - prediction - STEP["global_bias"]) ** 2 / 2
            for row, table, targets in zip((user, item), id_tables, drawn, strict=True):
                total -= STEP["l2"] * row[:width] @ row[:width] / 2
                total -= STEP["bias_l2"] * row[width] ** 2 / 2
                weight = ALPHA * HAS_TEXT[review]
                total += weight * log_likelihood(reviews[review], table[:, :width], targets)
        return total

    learn_instances(np.arange(N_REVIEWS), actual, rates=(rate, rate))
    assert_steps_follow_gradient(actual, start, objective, rate, atol=0.01)


def test_instances_refuse_bad_input():
    order = np.arange(N_REVIEWS)
    reviews, users, items = tables = projection_tables(8)
    good = {"order": order, "tables": tables, "rates": (0.1, 0.1)}
    for bad in (
        {"order": order + 1},
        {"ratings": RATINGS[1:]},
        {"has_text": HAS_TEXT[1:]},
        {"tables": (reviews[1:], users, items)},
        {"tables": (reviews, users[1:], items), "projection": None},
        {"tables": (reviews, users, projection_tables(16)[2]), "projection": None},
    ):
        with pytest.raises(ValueError, match="refused"):
            learn_instances(**good | bad)


# Alias tables and merging.


def test_an_alias_table_holds_the_exact_distribution():
    weights = np.r_[np.random.default_rng(0).pareto(1, 200), 0]
    thresholds, aliases = AliasTable(weights).buckets.T
    as_own = thresholds / 2**32
    as_alias = np.bincount(aliases, 1 - as_own, len(weights))
    chances = (as_own + as_alias) / len(weights)
    np.testing.assert_allclose(chances, weights / weights.sum(), atol=1e-9)


def test_an_alias_table_refuses_weights_that_are_all_zero():
    with pytest.raises(ValueError, match="refused"):
        AliasTable([0, 0])


def test_merging_adds_the_weighted_changes(instruction_set):
    merged, copies = random_tables((6, 16), (3, 6, 16))
    visits = np.float32([1e-3, 0.5, 2, 10, 100, 1e6])
    x = 0.2 * visits.astype(float)
    weights = np.expm1(-3 * x) / (3 * np.expm1(-x))
    before = merged.astype(float)
    expected = before + weights[:, None] * (copies - before).sum(axis=0)
    word_level.merge(merged, copies, visits, 0.2, 0, 6)
    for table in merged, *copies:
        np.testing.assert_allclose(table, expected, atol=1e-6)
