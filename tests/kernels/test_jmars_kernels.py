import itertools

import numpy as np
import pytest
from helpers import numeric_gradient, training_of
from scipy.special import expit, gammaln, log_expit

import fastrev as fr
from fastrev._kernels.models import jmars
from fastrev.models.factorization.topics import softmax
from fastrev.models.jmars.objective import AspectObjective, columns

SHARPNESS, PRIORS, SWITCH_PRIOR = 1.5, (0.9, 0.3), 0.7


class Case:
    def __init__(self, reviews, k, n_aspects, team):
        self.training = training = training_of(reviews, team)
        self.k, self.a, rng = k, n_aspects, np.random.default_rng(0)
        vocabulary, self.spans = training.words(50)
        self.flags = np.arange(len(vocabulary)) % 2 == 1
        self.states = jmars.TokenStates(
            self.spans, training.ids, training.sizes, training.ratings, self.flags, n_aspects,
            SHARPNESS, PRIORS, SWITCH_PRIOR, team,
        )  # fmt: skip
        penalties = [np.full(size, 0.3) for size in training.sizes], [2.0, 3.0]
        self.objective = AspectObjective(training, self.states, (k, n_aspects), 0.4, *penalties)
        self.used = self.objective._penalties > 0
        self.point = (rng.normal(0, 0.5, self.used.shape) * self.used).astype(np.float32)
        self.parts = self.objective.parts(self.point)
        self.states.start(self.parts, np.ones((len(vocabulary), 3, n_aspects + 1)), 1, 0, team)

    def opinions(self, point):
        """Theta, and the ratings by aspect with the overall one last."""
        *rows, tilts = self.objective.parts(point)
        (p, s, b), (q, t, c) = (
            columns(x[ids], self.k, self.a) for x, ids in zip(rows, self.training.ids, strict=True)
        )
        theta, ratings = softmax(s + t), (b + c)[:, None] + (p * q) @ (1 + tilts[:, : self.k]).T
        return theta, np.c_[ratings, (theta * ratings).sum(axis=1)]


@pytest.mark.parametrize(("k", "n_aspects"), [(1, 1), (8, 5), (11, 8)])
def test_scores_loss_and_gradient_equal_the_definition(instruction_set, team, k, n_aspects):
    case = Case(fr.synthetic_reviews(14, 4, 5, words_per_review=9), k, n_aspects, team)
    counts = case.states.review_counts.reshape(14, 3, -1)[:, :, : n_aspects + 1]
    point, gradient = case.point.astype(np.float64), case.objective.zeros()

    def loss():
        theta, ratings = case.opinions(point)
        text = counts[:, 0] * log_expit(SHARPNESS * ratings) + counts[:, 1] * log_expit(
            -SHARPNESS * ratings
        )
        text = text.sum() + (counts.sum(axis=1)[:, :-1] * np.log(theta)).sum()
        errors = ratings[:, -1] - case.training.ratings
        return errors @ errors - 0.4 * text + case.objective._penalties @ point**2

    assert case.objective(case.point, gradient) == pytest.approx(loss(), rel=1e-5)
    np.testing.assert_allclose(gradient, numeric_gradient(loss, point), atol=2e-3)
    scores = jmars.score(case.parts, *case.training.ids)
    np.testing.assert_allclose(scores, case.opinions(point)[1][:, -1], atol=1e-5)


def test_the_sampler_visits_states_as_often_as_enumeration_says(instruction_set, team):
    case = Case(fr.Reviews.from_arrays(["a", "b"], ["x", "x"], [1, 2], ["p q", "q"]), 2, 2, team)
    words, reviews, (theta, ratings) = (
        case.spans.gather(np.arange(2), 9),
        [0, 0, 1],
        case.opinions(case.point),
    )
    shares, pleased = np.c_[theta, [1, 1]], expit(SHARPNESS * ratings)
    # State: (switch, factor in each review, whether it is a sentiment table).
    kinds = {24: (4, [1, 1], False)}
    for a in range(3):
        kinds[a] = (2 if a < 2 else 1, shares[:, a] * pleased[:, a], True)
        kinds[8 + a] = (2 if a < 2 else 1, shares[:, a] * (1 - pleased[:, a]), True)
        kinds[16 + a] = (3 if a < 2 else 0, shares[:, a], False)

    def log_chance(states):
        total = gammaln(
            np.bincount([kinds[s][0] for s in states], minlength=5) + SWITCH_PRIOR
        ).sum()
        total += sum(np.log(kinds[s][1][review]) for s, review in zip(states, reviews, strict=True))
        for state, (_, _, felt) in kinds.items():
            counts = np.bincount(words[np.equal(states, state)], minlength=2) + np.where(
                case.flags == felt, *PRIORS
            )
            total += gammaln(counts).sum() - gammaln(counts.sum())
        return total

    exact, seen, n = np.zeros((25, 25, 25)), np.zeros((25, 25, 25)), 20_000
    for states in itertools.product(kinds, repeat=3):
        exact[states] = np.exp(log_chance(states))
    exact /= exact.sum()
    for seed in range(n):
        case.states.sweep(case.parts, seed, team)
        seen[tuple(case.states.states())] += 1 / n
    for axis in range(3):
        want, got = exact.sum(axis), seen.sum(axis)
        assert (np.abs(got - want) <= 6 * np.sqrt(want / n)).all()


def test_shards_keep_true_counts_and_agree_with_the_exact_sampler(
    instruction_set, team, monkeypatch
):
    reviews, shares = fr.synthetic_reviews(1500, 100, 40, words_per_review=30), []
    for fewest in 10**6, 5000:
        monkeypatch.setattr(jmars, "FEWEST_TOKENS", fewest)
        case = Case(reviews, 2, 2, team)
        for seed in range(60):
            case.states.sweep(case.parts, seed, team)
        order = np.argsort(case.training.ids[1], kind="stable")
        words, states = case.spans.gather(order, 999), case.states.states()
        counts = np.zeros((50, 25))
        np.add.at(counts, (words[words >= 0], states), 1)
        np.testing.assert_array_equal(case.states.word_counts, counts[:, :24])
        np.testing.assert_array_equal(
            case.states.review_counts.sum(axis=0), counts.sum(axis=0)[:24]
        )
        shares.append(counts.sum(axis=0) / len(states))
    np.testing.assert_allclose(*shares, atol=0.02)


def test_bad_input_is_refused(team):
    case = Case(fr.synthetic_reviews(14, 4, 5), 2, 2, team)
    users, items, tilts = case.parts
    for call in (
        lambda: jmars.score(case.parts, np.int32([4]), np.int32([0])),
        lambda: case.states.sweep((users[1:], items, tilts), 0, team),
        lambda: case.states.add_terms(case.parts, np.int64([14]), 1, case.parts),
        lambda: case.states.add_terms(case.parts, np.int64([0]), 1, (users, items[1:], tilts)),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
