import numpy as np
import pytest
from helpers import numeric_gradient, training_of
from scipy.special import log_softmax

import fastrev as fr
from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.models.hft.objective import Objective


@pytest.mark.parametrize("k", [1, 3, 8, 19])
@pytest.mark.parametrize("document_side", SIDES)
def test_loss_and_gradient_match_the_papers_objective(instruction_set, team, k, document_side):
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
