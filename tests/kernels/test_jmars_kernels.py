"""JMARS's kernels, against the model's definition."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from helpers import numeric_gradient, training_of
from scipy.special import expit, gammaln, log_expit

import fastrev as fr
from fastrev._kernels.common.arrays import LANES
from fastrev._kernels.common.blocks import ReviewBlocks
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.models import jmars
from fastrev.core.training import ITEMS, USERS
from fastrev.models.factorization.topics import softmax
from fastrev.models.jmars.objective import AspectObjective
from fastrev.models.jmars.word_counts import NEGATIVE, NEUTRAL, POSITIVE

SHARPNESS = 1.5
MATCHING_PRIOR = 0.9
OTHER_PRIOR = 0.3
SWITCH_PRIOR = 0.7
TEXT_WEIGHT = 0.4
N_WORDS = 50

SWITCHES = BACKGROUND, SENTIMENT, ASPECT_SENTIMENT, ASPECT, ITEM_SPECIFIC = range(5)
ITEM_STATE = 3 * LANES  # for fewer than eight aspects
N_STATES = ITEM_STATE + 1


class Case:
    """Random parameters and first states for some reviews. Every other word is of sentiment."""

    def __init__(self, reviews, team, *, n_factors=2, n_aspects=2):
        self.training = training_of(reviews, team)
        vocabulary, self.spans = self.training.words(N_WORDS)
        self.is_sentiment_word = np.arange(len(vocabulary)) % 2 == 1
        self.states = jmars.TokenStates(
            self.spans,
            self.training.ids,
            self.training.sizes,
            self.training.ratings,
            is_sentiment_word=self.is_sentiment_word,
            n_aspects=n_aspects,
            sharpness=SHARPNESS,
            matching_prior=MATCHING_PRIOR,
            other_prior=OTHER_PRIOR,
            switch_prior=SWITCH_PRIOR,
            team=team,
        )
        self.objective = AspectObjective(
            self.training,
            self.states,
            n_factors=n_factors,
            n_aspects=n_aspects,
            text_weight=TEXT_WEIGHT,
            factor_penalties=[np.full(size, 0.3) for size in self.training.sizes],
            bias_penalties=[2.0, 3.0],
        )
        self.point = self.objective.zeros()
        is_used = self.objective.penalties.vector > 0
        self.point.vector[:] = np.random.default_rng(0).normal(0, 0.5, is_used.shape) * is_used
        self.arrays = self.point.kernel_arrays
        word_weights = np.ones((len(vocabulary), 3, n_aspects + 1))
        self.states.initialize(self.arrays, word_weights, item_weights=1, seed=0, team=team)

    def theta_and_ratings(self, point):
        """Each review's theta, and its ratings by aspect with the overall one last."""
        users, items = self.training.ids
        theta = softmax(point.logits(USERS)[users] + point.logits(ITEMS)[items])
        biases = point.biases(USERS)[users] + point.biases(ITEMS)[items]
        products = point.factors(USERS)[users] * point.factors(ITEMS)[items]
        by_aspect = biases[:, None] + products @ (1 + point.scale_offsets).T
        return theta, np.c_[by_aspect, (theta * by_aspect).sum(axis=1)]


@pytest.mark.parametrize(("n_factors", "n_aspects"), [(1, 1), (8, 5), (11, 8)])
def test_scores_loss_and_gradient_equal_the_definition(instruction_set, team, n_factors, n_aspects):
    reviews = fr.synthetic_reviews(14, 4, 5, words_per_review=9)
    case = Case(reviews, team, n_factors=n_factors, n_aspects=n_aspects)
    counts = case.states.review_counts.reshape(14, 3, -1)[:, :, : n_aspects + 1]
    mentions = counts.sum(axis=1)[:, :n_aspects]
    point = case.point.view(case.point.vector.astype(np.float64))

    def loss():
        theta, ratings = case.theta_and_ratings(point)
        log_likelihood = (
            np.sum(counts[:, POSITIVE] * log_expit(SHARPNESS * ratings))
            + np.sum(counts[:, NEGATIVE] * log_expit(-SHARPNESS * ratings))
            + np.sum(mentions * np.log(theta))
        )
        errors = ratings[:, -1] - case.training.ratings
        penalty = case.objective.penalties.vector @ point.vector**2
        return errors @ errors - TEXT_WEIGHT * log_likelihood + penalty

    gradient = case.objective.zeros().vector
    assert case.objective(case.point.vector, gradient) == pytest.approx(loss(), rel=1e-5)
    np.testing.assert_allclose(gradient, numeric_gradient(loss, point.vector), atol=2e-3)
    _, ratings = case.theta_and_ratings(point)
    scores = jmars.score(case.arrays, *case.training.ids)
    np.testing.assert_allclose(scores, ratings[:, -1], atol=1e-5)


def test_minus_one_scores_as_the_last_row(instruction_set, team):
    case = Case(fr.synthetic_reviews(14, 4, 5), team)
    n_users, n_items = case.training.sizes
    np.testing.assert_array_equal(
        jmars.score(case.arrays, np.int32([-1, 0]), np.int32([0, -1])),
        jmars.score(case.arrays, np.int32([n_users - 1, 0]), np.int32([0, n_items - 1])),
    )


class State(NamedTuple):
    switch: int
    review_factors: np.ndarray


def every_state(theta, ratings):
    """The states by their numbers."""
    n_reviews, n_aspects = theta.shape
    shares = np.c_[theta, np.ones(n_reviews)]
    positivity = expit(SHARPNESS * ratings)
    states = {ITEM_STATE: State(ITEM_SPECIFIC, np.ones(n_reviews))}
    for aspect in range(n_aspects + 1):
        sentiment_switch = ASPECT_SENTIMENT if aspect < n_aspects else SENTIMENT
        neutral_switch = ASPECT if aspect < n_aspects else BACKGROUND
        share = shares[:, aspect]
        positive = positivity[:, aspect]
        states[POSITIVE * LANES + aspect] = State(sentiment_switch, share * positive)
        states[NEGATIVE * LANES + aspect] = State(sentiment_switch, share * (1 - positive))
        states[NEUTRAL * LANES + aspect] = State(neutral_switch, share)
    return states


def test_the_sampler_visits_states_as_often_as_enumeration_says(instruction_set, team):
    case = Case(fr.Reviews.from_arrays(["a", "b"], ["x", "x"], [1, 2], ["p q", "q"]), team)
    token_words = case.spans.gather(np.arange(2), 9)
    token_reviews = [0, 0, 1]
    states = every_state(*case.theta_and_ratings(case.point))

    def log_chance(token_states):
        """With the switch's distribution and every phi integrated out."""
        switches = [states[number].switch for number in token_states]
        total = gammaln(np.bincount(switches, minlength=len(SWITCHES)) + SWITCH_PRIOR).sum()
        for number, review in zip(token_states, token_reviews, strict=True):
            total += np.log(states[number].review_factors[review])
        for number, state in states.items():
            of_sentiment = state.switch in (SENTIMENT, ASPECT_SENTIMENT)
            eta = np.where(case.is_sentiment_word == of_sentiment, MATCHING_PRIOR, OTHER_PRIOR)
            counts = np.bincount(token_words[np.equal(token_states, number)], minlength=2) + eta
            total += gammaln(counts).sum() - gammaln(counts.sum())
        return total

    exact = np.zeros((N_STATES, N_STATES, N_STATES))
    for token_states in itertools.product(states, repeat=3):
        exact[token_states] = np.exp(log_chance(token_states))
    exact /= exact.sum()

    n_sweeps = 20_000
    seen = np.zeros_like(exact)
    for seed in range(n_sweeps):
        case.states.sweep(case.arrays, seed, team)
        seen[tuple(case.states.states())] += 1 / n_sweeps
    for token in range(3):
        expected = exact.sum(axis=token)
        assert (np.abs(seen.sum(axis=token) - expected) <= 6 * np.sqrt(expected / n_sweeps)).all()


def test_shards_keep_true_counts_and_agree_with_the_exact_sampler(
    instruction_set, team, monkeypatch
):
    reviews = fr.synthetic_reviews(1500, 100, 40, words_per_review=30)

    def state_shares(shard_tokens):
        monkeypatch.setattr(jmars, "FEWEST_TOKENS", shard_tokens)
        case = Case(reviews, team)
        for seed in range(60):
            case.states.sweep(case.arrays, seed, team)
        words = case.spans.gather(np.argsort(case.training.ids[ITEMS], kind="stable"), 999)
        counts = np.zeros((N_WORDS, N_STATES))
        np.add.at(counts, (words[words >= 0], case.states.states()), 1)
        by_state = counts.sum(axis=0)
        np.testing.assert_array_equal(case.states.word_counts, counts[:, :ITEM_STATE])
        np.testing.assert_array_equal(case.states.review_counts.sum(axis=0), by_state[:ITEM_STATE])
        return by_state / by_state.sum()

    np.testing.assert_allclose(state_shares(10**6), state_shares(5000), atol=0.02)


def blocks_of(n_reviews):
    return ReviewBlocks(np.zeros((2, n_reviews), np.int32), np.random.default_rng(0))


def test_bad_input_is_refused(team):
    case = Case(fr.synthetic_reviews(14, 4, 5), team)
    arrays = case.arrays
    users, items, offsets = arrays
    for call in (
        lambda: jmars.score(arrays, np.int32([4]), np.int32([0])),
        lambda: jmars.score(arrays, np.int32([0]), np.int32([-2])),
        lambda: jmars.score((users[:0], items, offsets), np.int32([-1]), np.int32([0])),
        lambda: case.states.sweep((users[1:], items, offsets), 0, team),
        lambda: jmars.ReviewTerms(case.states, blocks_of(15), 1, Crew(team)),
        lambda: jmars.ReviewTerms(case.states, blocks_of(14), 1, Crew(team)).add_gradient(
            arrays, (users, items[1:], offsets)
        ),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()


def test_a_pull_adds_a_linear_term_to_the_loss(team):
    case = Case(fr.synthetic_reviews(14, 4, 5), team)
    point = case.point.vector
    plain, pulled = case.objective.zeros().vector, case.objective.zeros().vector
    plain_loss = case.objective(point, plain)
    case.objective.pull = pull = np.random.default_rng(1).random(len(point), np.float32)
    assert case.objective(point, pulled) == pytest.approx(plain_loss - 2 * pull @ point, rel=1e-5)
    np.testing.assert_allclose(pulled, plain - 2 * pull, atol=1e-4)
