"""The objective and the optimiser of HFT's recipes, beside plain versions in float64."""

import math

import numpy as np
import pytest
from helpers import numeric_gradient, training_of
from scipy.special import log_softmax

import fastrev as fr
from fastrev._kernels.common.arrays import aligned_zeros
from fastrev._kernels.common.crew import Crew
from fastrev._kernels.models.hft_joint import IdTerms, JointTerms
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.recipes.hft import line_search
from fastrev.models.recipes.hft.line_search import Trial
from fastrev.models.recipes.hft.objective import JointObjective
from fastrev.models.recipes.hft.plain_lbfgs import PlainLBFGS


@pytest.mark.parametrize(("k", "n_words"), [(1, 8), (7, 3), (8, 11), (17, 1)])
@pytest.mark.parametrize("side", SIDES)
def test_loss_and_gradient_match_the_programs_objective(instruction_set, team, k, n_words, side):
    rng = np.random.default_rng(0)
    training = training_of(fr.synthetic_reviews(25, 6, 5), team)
    users, items = training.ids
    stars = training.reviews.ratings
    objective = JointObjective(
        training, stars, document_side=side, n_topics=k, n_words=n_words, l2=0.7, bias_l2=1.3
    )
    by_document = rng.integers(5, size=(training.sizes[side], k))
    by_word = rng.integers(5, size=(n_words, k))
    objective.set_counts(by_document, by_word, 0.3)
    background = objective.background[:n_words]
    background[:] = rng.normal(size=n_words)
    point = rng.normal(0, 0.5, objective.size).astype(np.float32)
    exact = point.astype(float)
    gamma, beta, psi, alpha, kappa = objective.view(exact)

    def plain_loss():
        products = (gamma[USERS][users] * gamma[ITEMS][items]).sum(axis=1)
        loss = np.sum((alpha + beta[USERS][users] + beta[ITEMS][items] + products - stars) ** 2)
        loss += sum(0.7 * np.sum(gamma[s] ** 2) + 1.3 * np.sum(beta[s] ** 2) for s in SIDES)
        loss -= 0.3 * np.sum(by_document * log_softmax(kappa * gamma[side], axis=1))
        return loss - 0.3 * np.sum(by_word.T * log_softmax(background + psi[:, :n_words], axis=1))

    gradient = aligned_zeros(objective.size)
    assert objective(point, gradient) == pytest.approx(plain_loss(), rel=1e-6)
    np.testing.assert_allclose(gradient, numeric_gradient(plain_loss, exact), atol=1e-4, rtol=1e-4)


def test_the_kernels_refuse_what_they_would_read_past():
    ids = np.array([0, 1], np.int32), np.array([0, 0], np.int32)
    ratings = np.ones(2)
    sides = [IdTerms(ids, ratings, (2, 1), side, 3, 0, 0, None) for side in SIDES]
    table = aligned_zeros(2, 8)
    crew = Crew(ThreadPool(1))
    terms = JointTerms(*sides, table[0], table, 8, crew)
    for call in [
        lambda: IdTerms(ids, ratings, (1, 1), ITEMS, 3, 0, 0, None),
        lambda: IdTerms(ids, ratings, (2, 1), USERS, 8, 0, 0, table),
        lambda: terms.evaluate(aligned_zeros(32), aligned_zeros(32)),
        lambda: JointTerms(*sides, table[0], table, 9, crew),
    ]:
        with pytest.raises(ValueError, match="refused"):
            call()


def along(loss, slope):
    steps = []

    def evaluate(step):
        steps.append(step)
        return Trial(step, loss(step), slope(step))

    return evaluate, steps


@pytest.mark.parametrize(
    ("first", "n_trials", "found"), [(1e-3, 6, 1.4), (1e-1, 3, 1.4), (10, 1, 10), (1e3, 4, 37)]
)
def test_the_line_search_gives_table_1_of_its_paper(monkeypatch, first, n_trials, found):
    monkeypatch.setattr(line_search, "SUFFICIENT_DECREASE", 0.001)
    monkeypatch.setattr(line_search, "SLOPE_LEFT", 0.1)
    evaluate, steps = along(lambda a: -a / (a * a + 2), lambda a: (a * a - 2) / (a * a + 2) ** 2)
    trial, is_found = line_search.search(evaluate, Trial(0, 0, -0.5), first)
    assert is_found
    assert len(steps) == n_trials
    assert trial.step == pytest.approx(found, rel=0.04)


@pytest.mark.parametrize("seed", range(20))
def test_the_line_search_meets_wolfes_conditions_on_a_wavy_loss(seed):
    centre, frequency, first = np.exp(np.random.default_rng(seed).normal(0, 3, 3)).tolist()
    evaluate, _ = along(
        lambda a: (a - centre) ** 2 + centre * math.cos(frequency * a) / frequency,
        lambda a: 2 * (a - centre) - centre * math.sin(frequency * a),
    )
    start = evaluate(0)
    trial, is_found = line_search.search(evaluate, start, first)
    assert is_found
    assert trial.loss <= start.loss + 1e-4 * trial.step * start.slope
    assert abs(trial.slope) <= 0.9 * abs(start.slope)


@pytest.mark.parametrize("elsewhere", [1.0, 2.0, math.inf, math.nan])
def test_a_line_search_that_finds_nothing_lower_ends_where_it_began(elsewhere):
    evaluate, steps = along(lambda a: elsewhere if a else 1.0, lambda a: -1.0)
    trial, is_found = line_search.search(evaluate, Trial(0, 1, -1), 1.0)
    assert not is_found
    assert trial.loss == 1
    assert steps[-1] == trial.step


def textbook_lbfgs(loss_and_gradient, x, iterations):
    """With the inverse Hessian as a dense matrix, from the last six steps."""
    pairs = []
    loss, g = loss_and_gradient(x)
    for _ in range(iterations):
        inverse = np.eye(len(x))
        if pairs:
            s, y = pairs[-1]
            inverse *= s @ y / (y @ y)
        for s, y in pairs[-6:]:
            v = np.eye(len(x)) - np.outer(y, s) / (s @ y)
            inverse = v.T @ inverse @ v + np.outer(s, s) / (s @ y)
        d = -inverse @ g

        def evaluate(step, x=x, d=d):
            loss, gradient = loss_and_gradient(x + step * d)
            return Trial(step, loss, gradient @ d)

        first = 1 if pairs else 1 / np.linalg.norm(g)
        step = line_search.search(evaluate, Trial(0, loss, g @ d), first)[0].step
        x = x + step * d
        loss, new_g = loss_and_gradient(x)
        pairs.append((step * d, new_g - g))
        g = new_g
    return x


@pytest.mark.parametrize("scale", [1, 1e7], ids=["small data", "millions of rows"])
def test_lbfgs_takes_the_textbooks_steps_however_large_the_loss(team, scale):
    curvatures = scale * np.geomspace(1, 300, 16)

    def loss_and_gradient(x):
        return curvatures @ (x - 3.0) ** 2, 2 * curvatures * (x - 3.0)

    def objective(point, gradient):
        loss, gradient[:] = loss_and_gradient(point.astype(float))
        return loss

    optimiser = PlainLBFGS(objective, 16, Crew(team))
    point = aligned_zeros(16)
    expected = np.zeros(16)
    for _ in range(2):  # the second run starts afresh
        optimiser.minimise(point, 9)
        expected = textbook_lbfgs(loss_and_gradient, expected, 9)
        np.testing.assert_allclose(point, expected, atol=1e-4)


def test_lbfgs_stops_once_the_gradient_is_a_hundredth_of_the_point():
    def moved(start):
        def objective(point, gradient):
            gradient[:] = point - 100
            return float(gradient @ gradient) / 2

        point = np.full(8, start, np.float32)
        PlainLBFGS(objective, 8, Crew(ThreadPool(1))).minimise(point, 5)
        return point[0] != start

    assert not moved(100.875)
    assert moved(101.125)
