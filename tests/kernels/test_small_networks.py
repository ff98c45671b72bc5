"""The gradients of Blend's and Ranker's networks are those of their losses, and AdamW is AdamW."""

import numpy as np
import pytest

from fastrev._kernels.models.small_networks import (
    ListLearner,
    RatingLearner,
    compress,
    network_outputs,
)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


INPUTS, TARGETS, NOISE = floats(70, 5), floats(70), floats(60, 5)
KEPT = np.float32(2) * (floats(60, 24) > 0)
BATCHES = np.random.default_rng(0).integers(70, size=(4, 53))
OFFSETS = np.array([0, 7, 3, 5])


def rating_learner(batches=BATCHES, offsets=OFFSETS, kept=KEPT):
    learner = RatingLearner(INPUTS, TARGETS, batches, NOISE, kept, offsets)
    learner.weights[:] = 0.3 * floats(len(learner.weights))
    return learner


def assert_is_gradient(gradient, loss, weights):
    steps = 1e-7 * np.eye(len(weights))
    differences = [(loss(weights + step) - loss(weights - step)) / 2e-7 for step in steps]
    np.testing.assert_allclose(gradient, differences, rtol=1e-3, atol=1e-4)


def test_blends_gradient(instruction_set):
    def loss(weights):
        *hidden, output = weights.reshape(6, 24)
        units = np.maximum((INPUTS[BATCHES[1]] + NOISE[7:]) @ hidden, 0) * KEPT[7:]
        return ((units @ output - TARGETS[BATCHES[1]]) ** 2).sum() / 2

    learner = rating_learner()
    assert_is_gradient(learner.gradient(1), loss, learner.weights)


def test_rankers_gradient(instruction_set):
    features, offsets = floats(6, 11, 16), floats(6, 11)
    gains = np.abs(floats(6, 11)) * (np.arange(11) < 2)
    is_future = np.arange(6) < 2
    batch = [5, 0, 3, 0]

    def loss(weights):
        hidden, biases, output, direct = np.split(weights, [128, 136, 160])
        units = np.maximum(features @ hidden.reshape(16, 8) + biases, 0)
        outputs = units @ output.reshape(3, 8).T + features @ direct.reshape(3, 16).T
        own = np.where(is_future[:, None], outputs[..., 2], outputs[..., 1])
        chances = np.exp(outputs[..., 0] + own + offsets)
        logs = np.log(chances / chances.sum(1, keepdims=True))
        return -np.mean(((gains * logs).sum(1) / gains.sum(1))[batch])

    learner = ListLearner(features, gains, offsets, is_future, np.array([batch]), 8)
    learner.weights[:] = 0.2 * floats(len(learner.weights))
    assert_is_gradient(learner.gradient(0), loss, learner.weights)


def test_training_takes_the_steps_of_adamw(instruction_set):
    decays, rates = np.array([0.1, 0, 0.2, 0.05]), np.array([0.02, 0.05, 0.01, 0.03])
    plain = rating_learner()
    mean = square = 0
    for step in range(4):
        gradient = plain.gradient(step)
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.99 * square + 0.01 * gradient**2
        move = rates[step] * mean / np.sqrt(square / (1 - 0.99 ** (step + 1)) + 1e-12)
        plain.weights[:] = (1 - decays[step]) * plain.weights - move
    learner = rating_learner()
    learner.train(decays, rates)
    np.testing.assert_allclose(learner.weights, plain.weights, atol=1e-5)


def test_outputs_equal_their_definition_wherever_a_row_stands(instruction_set):
    hidden, output = floats(5, 40), floats(40)
    found = network_outputs(INPUTS, hidden, output)
    np.testing.assert_allclose(found, np.maximum(INPUTS @ hidden, 0) @ output, atol=1e-4)
    np.testing.assert_array_equal(found[17:18], network_outputs(INPUTS[17:18], hidden, output))


def test_compressed_features(instruction_set):
    rows = floats(5, 16) ** 5
    scales, means, factors = np.abs(floats(3, 16))
    expected = (np.sign(rows) * np.log1p(np.abs(rows) * scales) - means) * factors
    compress(rows, scales, means, factors)
    np.testing.assert_allclose(rows, expected, atol=1e-5)


def test_bad_input_is_refused():
    lists = floats(2, 3, 8), floats(2, 3), floats(2, 3), np.zeros(2, bool)
    for call in (
        lambda: rating_learner(batches=BATCHES + 1),
        lambda: rating_learner(offsets=OFFSETS + 1),
        lambda: rating_learner(kept=floats(60, 12)),
        lambda: rating_learner().gradient(4),
        lambda: rating_learner().train(np.zeros(3), np.zeros(3)),
        lambda: ListLearner(*lists, np.array([[2]]), 8),
        lambda: ListLearner(floats(2, 4, 8), *lists[1:], np.array([[1]]), 8),
        lambda: network_outputs(INPUTS, floats(4, 8), floats(8)),
        lambda: compress(floats(1, 8), floats(8), floats(8), floats(7)),
    ):
        with pytest.raises(ValueError, match="refused"):
            call()
