import numpy as np
import pytest
from helpers import numeric_gradient, training_of
from scipy.special import log_softmax

import fastrev as fr
from fastrev._kernels.models import hft
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.hft.objective import Objective
from fastrev.models.hft.trainer import logits_of, toward_factors


@pytest.mark.parametrize("k", [1, 3, 8, 19, 32])
@pytest.mark.parametrize("document_side", SIDES)
def test_loss_and_gradient_match_the_papers_objective(
    instruction_set, team, monkeypatch, k, document_side
):
    monkeypatch.setattr(hft, "WORK_PER_TASK", 20)
    rng = np.random.default_rng(0)
    training = training_of(fr.synthetic_reviews(25, 6, 5), team)
    users, items = training.ids
    factor_penalties = [rng.random(size) for size in training.sizes]
    bias_penalties = [0.7, 1.3]
    objective = Objective(training, document_side, k, factor_penalties, bias_penalties)
    objective.weighted_counts[:] = rng.integers(5, size=objective.weighted_counts.shape)
    point = objective.zeros().vector
    gradient = objective.zeros().vector
    not_padding = objective.preconditioner(objective.view(point)).vector > 0
    point[not_padding] = rng.normal(0, 0.5, not_padding.sum())
    exact = point.astype(float)

    def papers_loss():
        parameters = objective.view(exact)
        kappa = np.exp(parameters.log_kappa)
        beta = parameters.biases
        gamma = [
            parameters.factors[side] * (1 / kappa if side == document_side else kappa)
            for side in SIDES
        ]
        products = (gamma[USERS][users] * gamma[ITEMS][items]).sum(axis=1)
        scores = beta[USERS][users] + beta[ITEMS][items] + products
        loss = np.sum((scores - training.ratings) ** 2)
        for side in SIDES:
            loss += factor_penalties[side] @ (gamma[side] ** 2).sum(axis=1)
            loss += bias_penalties[side] * beta[side] @ beta[side]
        log_theta = log_softmax(kappa * gamma[document_side], axis=1)
        return loss - np.sum(objective.weighted_counts * log_theta)

    assert objective(point, gradient) == pytest.approx(papers_loss(), rel=1e-5)
    np.testing.assert_allclose(gradient, numeric_gradient(papers_loss, exact), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("k", [1, 8, 11])
def test_a_pull_gives_the_gradient_of_a_penalty_about_anchors(instruction_set, team, k):
    rng = np.random.default_rng(0)
    training = training_of(fr.synthetic_reviews(25, 6, 5), team)
    users, items = training.ids
    edges = [rng.random(size) for size in training.sizes]
    objective = Objective(training, ITEMS, k, edges, [0.7, 0.7], anchored=True)
    objective.penalty_scale = 1.6
    anchors = [rng.normal(size=(size, k)) for size in training.sizes]
    point, gradient = objective.zeros(), objective.zeros()
    for side in SIDES:
        objective.pulls[side][:] = 1.6 * edges[side][:, None] * anchors[side]
        point.factors[side][:] = rng.normal(0, 0.5, anchors[side].shape)
        point.biases[side][:] = rng.normal(0, 0.5, training.sizes[side])
    exact = point.vector.astype(float)

    def stated_loss():
        gamma, beta = objective.view(exact).factors, objective.view(exact).biases
        products = (gamma[USERS][users] * gamma[ITEMS][items]).sum(axis=1)
        loss = np.sum((beta[USERS][users] + beta[ITEMS][items] + products - training.ratings) ** 2)
        for side in SIDES:
            distances = (gamma[side] - anchors[side]) ** 2 - anchors[side] ** 2  # less a constant
            loss += 1.6 * edges[side] @ distances.sum(axis=1) + 0.7 * beta[side] @ beta[side]
        return loss

    loss = objective(point.vector, gradient.vector)
    assert loss == pytest.approx(stated_loss(), rel=1e-5)
    expected = numeric_gradient(stated_loss, exact)
    np.testing.assert_allclose(gradient.vector, expected, atol=1e-4, rtol=1e-4)


def test_long_rows_and_many_rows_are_summed_whole(team):
    training = training_of(fr.synthetic_reviews(900, 400, 4), team)
    objective = Objective(training, ITEMS, 2, [np.ones(n) for n in training.sizes], [0, 0])
    point, gradient = objective.zeros(), objective.zeros()
    for side in SIDES:
        point.factors[side][:] = 1
    errors = 2.0 - training.ratings
    loss = objective(point.vector, gradient.vector)
    assert loss == pytest.approx(errors @ errors + 2 * sum(training.sizes), rel=1e-5)
    for side in SIDES:
        by_bias = np.bincount(training.ids[side], 2 * errors)
        np.testing.assert_allclose(gradient.biases[side], by_bias, rtol=1e-5, atol=1e-5)
    with pytest.raises(ValueError, match="refused"):
        objective(point.vector[:8], gradient.vector[:8])


def test_the_step_toward_the_factors_nearly_solves_for_the_logits():
    rng = np.random.default_rng(0)
    counts = rng.integers(40, 400, (20, 8)).astype(np.float32)
    gamma = rng.normal(0, 0.3, counts.shape)
    gamma -= gamma.mean(axis=1, keepdims=True)
    penalties = rng.uniform(5, 20, (20, 1))
    kappa = 4.0
    start = logits_of(counts, np.zeros(8, np.float32)).astype(float)

    def gradient_at(logits):
        def loss():
            words = -np.sum(counts * log_softmax(logits, axis=1))
            return words + np.sum(penalties * (gamma - logits / kappa) ** 2)

        return np.linalg.norm(numeric_gradient(loss, logits))

    moved = toward_factors(start, counts, gamma, penalties, kappa)
    assert gradient_at(moved) < 0.02 * gradient_at(start)
