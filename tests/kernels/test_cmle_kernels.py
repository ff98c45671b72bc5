import numpy as np
import pytest
from helpers import Stream, numeric_gradient
from scipy.special import expit, log_expit

from fastrev._kernels.common.arrays import padded
from fastrev._kernels.models import cmle
from fastrev._kernels.text.spans import Spans

N_WORDS, SEED = 12, 9
LENGTHS = np.array([25, 0, 1, 2, 7])


def corpus():
    tokens = np.random.default_rng(0).integers(N_WORDS + 1, size=LENGTHS.sum(), dtype=np.int32)
    word_of = np.r_[np.arange(N_WORDS), -1].astype(np.int32)
    spans = Spans(tokens, np.cumsum(LENGTHS) - LENGTHS, np.cumsum(LENGTHS), word_of, N_WORDS)
    texts = [[w for w in text if w < N_WORDS] for text in np.split(tokens, np.cumsum(LENGTHS)[:-1])]
    return spans, texts, cmle.AliasTable(np.arange(1, N_WORDS + 1))


def tables(*shapes):
    rng = np.random.default_rng(1)
    actual = [rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes]
    return actual, [table.astype(float) for table in actual]


def targets_for(positive, noise, stream, negatives):
    drawn = [stream.draw(noise) for _ in range(negatives)]
    return [positive, *(row for row in drawn if row != positive)]


def contrast(x, table, targets, rate, offset=0):
    pulls = rate * ((np.arange(len(targets)) == 0) - expit(table[targets] @ x - offset))
    step = np.zeros_like(x)
    for row, pull in zip(targets, pulls, strict=True):
        step += pull * table[row]
        table[row] += pull * x
    return step


def likelihood(x, table, targets, offset=0):
    scores = table[targets] @ x - offset
    return log_expit(scores[0]) + log_expit(-scores[1:]).sum()


def context_of(t, length, window):
    return [n for n in range(max(0, t - window), min(length, t + window + 1)) if n != t]


@pytest.mark.parametrize(
    ("k", "window", "negatives", "keep"),
    [(8, 1, 5, None), (40, 5, 5, None), (40, 5, 5, 0.6), (19, 3, 11, None), (64, 40, 1, None)],
)
def test_the_word_level_matches_the_plain_loop(instruction_set, k, window, negatives, keep):
    spans, texts, noise = corpus()
    actual, (reviews, inputs, outputs) = tables(*((n, padded(k)) for n in (5, N_WORDS, N_WORDS)))
    order, n_words = np.int64([4, 0, 2, 1, 3]), 0
    for d in order.tolist():
        stream = Stream(SEED, d)
        words = [word for word in texts[d] if keep is None or stream.uniform() < keep]
        n_words += len(words)
        seen, owed = np.zeros((2, len(words), padded(k)))
        for t in range(-window, len(words) + window):
            if t + window < len(words):
                seen[t + window] = inputs[words[t + window]]
            if 0 <= t < len(words):
                context = context_of(t, len(words), window)
                hidden = reviews[d] + seen[context].sum(axis=0) / max(len(context), 1)
                step = contrast(
                    hidden, outputs, targets_for(words[t], noise, stream, negatives), 0.1
                )
                reviews[d] += step
                owed[context] += step / max(len(context), 1)
            if t >= window:
                inputs[words[t - window]] += owed[t - window]
    chances = None if keep is None else np.full(N_WORDS, keep, np.float32)
    used = cmle.word_pass(spans, order, *actual, noise, chances, window, negatives, 0.1, SEED)
    assert used == n_words
    for got, want in zip(actual, (reviews, inputs, outputs), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_a_small_word_step_follows_the_gradient():
    spans, texts, noise = corpus()
    actual, start = tables((5, 8), (N_WORDS, 8), (N_WORDS, 8))
    stream, words = Stream(SEED, 4), np.array(texts[4])
    targets = [targets_for(word, noise, stream, 5) for word in words]

    def objective():
        contexts = [start[1][words[context_of(t, len(words), 2)]] for t in range(len(words))]
        hidden = [start[0][4] + context.mean(axis=0) for context in contexts]
        return sum(likelihood(h, start[2], rows) for h, rows in zip(hidden, targets, strict=True))

    cmle.word_pass(spans, np.int64([4]), *actual, noise, None, 2, 5, 2e-4, SEED)
    for after, before in zip(actual, start, strict=True):
        np.testing.assert_allclose(
            (after - before) / 2e-4, numeric_gradient(objective, before), atol=0.02
        )


IDS = np.int32([0, 1, 2, 1]), np.int32([3, 0, 0, 4])


def projection_problem(width):
    noises = cmle.AliasTable([1, 2, 1]), cmle.AliasTable([2, 1, 1, 1, 3])
    streams = [Stream(SEED, d) for d in range(4)]
    targets = [[targets_for(IDS[s][d], noises[s], streams[d], 5) for s in (0, 1)] for d in range(4)]
    return *tables((4, width), (3, width + 8), (5, width + 8)), noises, targets


@pytest.mark.parametrize("width", [8, 24, 40])
def test_the_projection_level_matches_the_plain_loop(instruction_set, width):
    actual, expected, noises, targets = projection_problem(width)
    for d in 2, 0, 3, 1:
        x = expected[0][d]
        x += sum(
            contrast(x, expected[1 + s][:, :width], targets[d][s], 0.2, np.log(5)) for s in (0, 1)
        )
    cmle.projection_pass(
        np.int64([2, 0, 3, 1]), actual[0], IDS, tuple(actual[1:]), noises, 5, 0.2, SEED
    )
    for got, want in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)


def test_a_small_projection_step_follows_the_gradient_for_sampled_ids_too():
    actual, start, noises, targets = projection_problem(8)

    def objective():
        pairs = [(d, s) for d in range(4) for s in (0, 1)]
        return sum(
            likelihood(start[0][d], start[1 + s][:, :8], targets[d][s], np.log(5)) for d, s in pairs
        )

    cmle.projection_pass(np.arange(4), actual[0], IDS, tuple(actual[1:]), noises, 5, 1e-3, SEED)
    for after, before in zip(actual, start, strict=True):
        np.testing.assert_allclose(
            (after - before) / 1e-3, numeric_gradient(objective, before), atol=0.01
        )


def test_an_alias_table_holds_the_exact_distribution():
    weights = np.r_[np.random.default_rng(0).pareto(1, 200), 0]
    thresholds, aliases = cmle.AliasTable(weights).buckets.T
    own = thresholds / 2**32
    chances = (own + np.bincount(aliases, 1 - own, len(own))) / len(own)
    np.testing.assert_allclose(chances, weights / weights.sum(), atol=1e-9)


def test_merging_adds_the_weighted_changes(instruction_set):
    (merged, shards, weights), (before, changed, _) = tables((6, 16), (3, 6, 16), 6)
    cmle.merge(merged, shards, weights, 0, 6)
    expected = before + weights[:, None] * (changed - before).sum(axis=0)
    np.testing.assert_allclose([merged, *shards], [expected] * 4, atol=1e-6)


def test_bad_input_is_refused():
    spans, _, noise = corpus()
    (reviews, words), order = tables((5, 8), (N_WORDS, 8))[0], np.arange(5)
    (small, *rows), _, noises, _ = projection_problem(8)
    for call in (
        lambda: cmle.AliasTable([0, 0]),
        lambda: cmle.word_pass(spans, order + 1, reviews, words, words, noise, None, 5, 5, 0.1, 0),
        lambda: cmle.word_pass(spans, order, reviews, words[1:], words, noise, None, 5, 5, 0.1, 0),
        lambda: cmle.word_pass(spans, order, reviews, words, words, noise, None, 5, 64, 0.1, 0),
        lambda: cmle.projection_pass(order[:4], small, IDS[::-1], tuple(rows), noises, 5, 0.1, 0),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()


def test_nce_and_a_held_review_match_the_plain_loop(instruction_set):
    spans, texts, _ = corpus()
    offsets = np.linspace(-1, 2, N_WORDS, dtype=np.float32)
    noise = cmle.AliasTable(np.arange(1, N_WORDS + 1), offsets)
    actual, (reviews, inputs, outputs) = tables((5, 16), (N_WORDS, 16), (N_WORDS, 16))
    stream, words, steps = Stream(SEED, 4), np.array(texts[4]), 0
    for t, word in enumerate(words):
        hidden = reviews[4] + inputs[words[context_of(t, len(words), 9)]].mean(axis=0)
        targets = targets_for(word, noise, stream, 5)
        steps += contrast(hidden, outputs, targets, 0.1, offsets[targets])
    cmle.word_pass(spans, np.int64([1, 4]), *actual, noise, None, 9, 5, 0.1, SEED, hold=True)
    np.testing.assert_allclose(actual[0][[1, 4]], [0 * steps, steps], atol=1e-5)
    np.testing.assert_allclose(actual[2], outputs, atol=1e-5)
