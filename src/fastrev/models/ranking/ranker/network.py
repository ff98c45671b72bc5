"""Trains the small network that orders a shortlist. rerank.h runs it."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.models.rerank import N_FEATURES, N_HIDDEN
from fastrev._kernels.models.small_networks import ListLearner, compress
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.training import Training
from fastrev.models.ranking.ranker.examples import Examples
from fastrev.models.ranking.ranker.features import FIRST_STAGE, N_ROWS

# The network is the mean of this many narrower ones, which are trained side by side.
_N_MEMBERS = 2
_LISTS_PER_STEP = 64
_MOST_STEPS = 500
_MOST_EPOCHS = 10
_LEARNING_RATE = 0.01
_WARM_UP_STEPS = 20
_WEIGHT_DECAY = 1.0
# With fewer lists than this, the decay grows in proportion.
_ENOUGH_LISTS = 8000
_MOST_DECAY = 50
# The network adds to a linear model of these two, so weight decay pulls it back to that model.
_STARTING_COLUMNS = [FIRST_STAGE, N_ROWS]
_STARTING_PENALTY = 10
_NEWTON_STEPS = 6
# With no examples, the logit is this times the first stage's input.
_FIRST_STAGE_WEIGHT = 2.0
_LISTS_FOR_STATISTICS = 2000
# A list's logit is the output SHARED plus that of its own head, so each head learns from both.
_SHARED, _ANY_TIME, _FUTURE = range(3)
_N_OUTPUTS = 3


class _Layers(NamedTuple):
    """A member's weights. The outputs are direct @ x + output @ relu(x @ hidden + biases)."""

    hidden: Float32s
    biases: Float32s
    output: Float32s
    direct: Float32s

    @classmethod
    def within(cls, weights: Float32s, width: int) -> Self:
        """Views of a `ListLearner`'s weights."""
        sizes = np.cumsum([N_FEATURES * width, width, _N_OUTPUTS * width])
        hidden, biases, output, direct = np.split(weights, sizes)
        return cls(
            hidden=hidden.reshape(N_FEATURES, width),
            biases=biases,
            output=output.reshape(_N_OUTPUTS, width),
            direct=direct.reshape(_N_OUTPUTS, N_FEATURES),
        )


class _Inputs(NamedTuple):
    """An input is (sign(f) * log(1 + |f| * scale) - mean) * inverse_deviation, of a feature f."""

    scales: Float32s
    means: Float32s
    inverse_deviations: Float32s


def train_network(examples: Examples, training: Training) -> Float32s:
    """Minimise the softmax loss of the hidden items. The examples are overwritten.

    Returns the floats of the struct `Network` in rerank.h.
    """
    inputs = _standardise(examples, training.team)
    start = _starting_weights(examples, inputs)
    examples.offsets[:] += examples.features[:, :, _STARTING_COLUMNS] @ start
    streams = training.rng("network").spawn(_N_MEMBERS)
    members = training.team.map(lambda rng: _train_member(examples, rng), streams)

    heads = np.zeros((_N_OUTPUTS, 2), np.float32)
    heads[[_SHARED, _ANY_TIME], 0] = 1
    heads[[_SHARED, _FUTURE if examples.is_future.any() else _ANY_TIME], 1] = 1
    hidden = np.hstack([member.hidden for member in members]) * inputs.inverse_deviations[:, None]
    biases = np.hstack([member.biases for member in members]) - inputs.means @ hidden
    output = np.vstack([member.output.T for member in members]) @ heads / _N_MEMBERS
    direct = np.mean([member.direct.T for member in members], axis=0) @ heads
    direct[_STARTING_COLUMNS] += start[:, None]
    direct *= inputs.inverse_deviations[:, None]
    if not inputs.inverse_deviations[FIRST_STAGE]:
        direct[FIRST_STAGE] = _FIRST_STAGE_WEIGHT  # there was nothing to learn from
    arrays = inputs.scales, hidden, biases, output.T, direct.T
    return np.concatenate([array.ravel() for array in arrays], dtype=np.float32)


def _standardise(examples: Examples, team: ThreadPool) -> _Inputs:
    """Turn the features into inputs, in place. One that never varies becomes zero."""
    if not len(examples.features):
        zeros = np.zeros(N_FEATURES, np.float32)
        return _Inputs(np.ones(N_FEATURES, np.float32), zeros, zeros)
    some = slice(None, None, 1 + len(examples.features) // _LISTS_FOR_STATISTICS)
    sample = examples.features[some][examples.is_present[some]]
    sizes = np.abs(sample).mean(axis=0, dtype=np.float64)
    scales = (2 / np.maximum(sizes, 1e-6)).astype(np.float32)

    compress(sample, scales, np.zeros_like(scales), np.ones_like(scales))
    means = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    deviations = (sample - means).std(axis=0)
    inverses = np.where(deviations > 1e-3, 1 / (deviations + 1e-9), 0).astype(np.float32)
    rows = examples.features.reshape(-1, N_FEATURES)
    team.map(lambda some: compress(rows[some], scales, means, inverses), row_slices(rows))
    return _Inputs(scales, means, inverses)


def _starting_weights(examples: Examples, inputs: _Inputs) -> Float32s:
    """The linear model's weights by Newton's method, with a ridge towards the first stage."""
    some = slice(None, None, 1 + len(examples.features) // _LISTS_FOR_STATISTICS)
    x = examples.features[some][:, :, _STARTING_COLUMNS].astype(np.float64)
    gains = examples.gains[some]
    totals = gains.sum(axis=1, keepdims=True)
    prior = np.zeros(len(_STARTING_COLUMNS))
    prior[0] = _FIRST_STAGE_WEIGHT / max(inputs.inverse_deviations[FIRST_STAGE], 1)
    ridge = _STARTING_PENALTY * np.eye(len(prior))
    weights = np.zeros_like(prior)
    for _ in range(_NEWTON_STEPS):
        chances = _softmax(x @ weights + examples.offsets[some])
        centred = x - np.einsum("li,lik->lk", chances, x)[:, None]
        gradient = np.einsum("li,lik->k", gains, -centred) + ridge @ (weights - prior)
        hessian = np.einsum("li,lik,lij->kj", totals * chances, centred, centred) + ridge
        weights -= np.clip(np.linalg.solve(hessian, gradient), -0.5, 0.5)
    return weights.astype(np.float32)


def _softmax(logits: Any) -> Any:
    chances = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -40))
    return chances / chances.sum(axis=1, keepdims=True)


def _train_member(examples: Examples, rng: np.random.Generator) -> _Layers:
    """AdamW (Loshchilov and Hutter, 2019), at a rate that falls linearly to zero."""
    width = N_HIDDEN // _N_MEMBERS
    hidden = rng.standard_normal((N_FEATURES, width), np.float32) * (0.7 / math.sqrt(N_FEATURES))
    n_lists = len(examples.gains)
    n_steps = min(_MOST_STEPS, _MOST_EPOCHS * n_lists // _LISTS_PER_STEP)
    batches = np.zeros((0, _LISTS_PER_STEP), np.int64)
    if n_steps:
        totals = examples.gains.sum(axis=1, dtype=np.float64)
        batches = rng.choice(n_lists, (n_steps, _LISTS_PER_STEP), p=totals / totals.sum())

    learner = ListLearner(*examples, batches, width)
    layers = _Layers.within(learner.weights, width)
    layers.hidden[:] = hidden
    steps = np.arange(1, 1 + n_steps)
    rates = _LEARNING_RATE * np.minimum(1, steps / _WARM_UP_STEPS) * (1 - (steps - 1) / n_steps)
    decay = min(_WEIGHT_DECAY * max(1, _ENOUGH_LISTS / max(n_lists, 1)), _MOST_DECAY)
    learner.train(rates * decay, rates / (1 - 0.9**steps))
    return layers
