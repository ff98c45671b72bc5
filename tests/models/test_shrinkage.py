"""The adaptive penalty of HFT and JMARS follows the factors, and not their rounding errors."""

import numpy as np
import pytest
from helpers import training_of

from fastrev.models.factorization.ridge import ridge_biases
from fastrev.models.factorization.shrinkage import Shrinkage

N_FACTORS = 8


def test_a_direction_that_no_factor_uses_leaves_the_penalty_as_it_is(small, team):
    training = training_of(small[0], team)
    ridge = ridge_biases(training, None, None)
    rng = np.random.default_rng(0)
    factors = [rng.normal(0, 0.1, (size, N_FACTORS - 1)) for size in training.sizes]

    def deviation_for(both_sides):
        shrinkage = Shrinkage(training, ridge, both_sides[0].shape[1])
        shrinkage.follow([side.astype(np.float32) for side in both_sides], mse=ridge.noise / 4)
        return shrinkage.deviation

    expected = deviation_for(factors)
    for _ in range(20):
        # The same factors in a wider space. Each rotation rounds them in its own way.
        rotation = np.linalg.qr(rng.normal(size=(N_FACTORS, N_FACTORS))).Q[1:]
        found = deviation_for([side @ rotation for side in factors])
        assert found == pytest.approx(expected, rel=1e-4)
