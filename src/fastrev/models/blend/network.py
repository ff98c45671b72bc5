"""A network with one hidden layer, which is one of the models of Blend's correction."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import LANES, row_slices
from fastrev._kernels.models.small_networks import RatingLearner, network_outputs
from fastrev._utils.arrays import Float32s, Float64s, Int64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader

# The network is the mean of this many narrower ones. Each leaves out another part of the rows.
_N_MEMBERS = 4
_UNITS_PER_MEMBER = 96
_ROWS_PER_STEP = 256
_EPOCHS = 10
_MOST_STEPS = 2200
_LEARNING_RATE = 0.003
_FIRST_DEVIATION = 0.05
_DROPOUT = 0.15
_INPUT_NOISE = 0.2
# The weight decay is this number over the number of rows.
_DECAY_TIMES_ROWS = 8000
_MOST_DECAY = 30
# Each step's noise and dropout are a slice of one random table, since drawing them is slow.
_ROWS_OF_NOISE = 4096
_MOST_ROWS_FOR_TRUST = 50_000
_SMALLEST_DEVIATION = 1e-6
_INPUT_LIMIT = 4


class Moments(NamedTuple):
    """What standardises the features. Each has the shape (n_features,)."""

    means: Float64s
    deviations: Float64s

    @classmethod
    def of(cls, x: Float32s, team: ThreadPool) -> Self:
        """The moments of these rows of features."""
        parts = [x[rows] for rows in row_slices(x)]
        sums = team.map(lambda part: part.sum(axis=0, dtype=np.float64), parts)
        means = np.sum(sums, axis=0) / len(x)
        squares = team.map(lambda part: np.square(part - means).sum(axis=0), parts)
        return cls(means, np.sqrt(np.sum(squares, axis=0) / len(x)) + _SMALLEST_DEVIATION)


class Layers(NamedTuple):
    """The weights. The output for inputs z is relu(z @ hidden) @ output.

    Attributes
    ----------
    hidden : ndarray of shape (n_features + 1, n_units)
        Its last row holds the units' biases.
    output : ndarray of shape (n_units,)
        The units' weights.
    """

    hidden: Float32s
    output: Float32s

    def predict(self, z: Float32s) -> Float32s:
        """The output for each row of inputs."""
        return network_outputs(z, self.hidden, self.output)


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """Its inputs are the standardised features, clipped, and then a 1.

    Attributes
    ----------
    means, deviations : ndarray of shape (n_features,)
        What standardises the features.
    layers : Layers
        The members' units, side by side.
    """

    means: Float32s
    deviations: Float32s
    layers: Layers

    @classmethod
    def learn(
        cls,
        x: Float32s,
        moments: Moments,
        targets: Float32s,
        share: float,
        rng: np.random.Generator,
        team: ThreadPool,
    ) -> Self:
        """Train the members, and multiply their mean by `share`.

        The factor is lower if a lower one does better on the rows that the members left out. So
        the network says next to nothing where the rows hold only noise.
        """
        means = moments.means.astype(np.float32)
        deviations = moments.deviations.astype(np.float32)
        parts = np.array_split(np.arange(len(x)), _N_MEMBERS)
        streams = rng.spawn(_N_MEMBERS)

        def train(member: int) -> tuple[Layers, Float32s, Float32s]:
            """A member, and its predictions and the targets for some rows that it left out."""
            rows = np.concatenate(parts[:member] + parts[member + 1 :])
            layers = _trained(z, targets, rows, streams[member])
            left_out = parts[member][:_MOST_ROWS_FOR_TRUST]
            return layers, layers.predict(z[left_out]), targets[left_out]

        def standardise(rows: slice) -> None:
            z[rows] = _inputs(x[rows], means, deviations)

        z = np.empty((len(x), len(means) + 1), np.float32)
        team.map(standardise, row_slices(x))
        members, predicted, actual = zip(*team.map(train, range(_N_MEMBERS)), strict=True)
        trust = min(share, slope_through_zero(np.concatenate(predicted), np.concatenate(actual)))
        layers = Layers(
            hidden=np.hstack([member.hidden for member in members]),
            output=np.hstack([member.output for member in members]) * trust / _N_MEMBERS,
        )
        return cls(means, deviations, layers)

    def predict(self, x: Float32s) -> Float32s:
        """The output for each row of features."""
        return self.layers.predict(_inputs(x, self.means, self.deviations))

    def contributions(self, row: Float32s) -> Float64s:
        """Each feature's part of one row's output, and last the part that belongs to none.

        Given the units that are active, the output is linear in the inputs. These are its terms.
        """
        [z] = _inputs(row[None], self.means, self.deviations).astype(np.float64)
        is_active = z @ self.layers.hidden > 0
        terms: Float64s = z * (self.layers.hidden @ (is_active * self.layers.output))
        return terms

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {"means": self.means, "deviations": self.deviations, **self.layers._asdict()}

    @classmethod
    def restored(cls, stored: ArrayReader, n_features: int) -> Self:
        """Read back what `stored` gave."""
        output = stored.array("output", np.float32, None)
        stored.require(len(output) and len(output) % LANES == 0, "output")
        return cls(
            means=stored.array("means", np.float32, n_features),
            deviations=stored.within("deviations", np.float32, n_features, low=1e-9),
            layers=Layers(stored.array("hidden", np.float32, n_features + 1, len(output)), output),
        )


def slope_through_zero(predictions: Float32s, targets: Float32s) -> float:
    """The multiple of the predictions, from 0 to 1, that comes closest to the targets."""
    wide = predictions.astype(np.float64)
    return float(np.clip(wide @ targets / (wide @ wide + 1e-12), 0, 1))


def _inputs(x: Float32s, means: Float32s, deviations: Float32s) -> Float32s:
    z = np.ones((len(x), len(means) + 1), np.float32)
    features = z[:, :-1]
    np.subtract(x, means, out=features)
    features /= deviations
    return np.clip(z, -_INPUT_LIMIT, _INPUT_LIMIT, out=z)


def _trained(z: Float32s, targets: Float32s, rows: Int64s, rng: np.random.Generator) -> Layers:
    """A member that has learned from these rows by AdamW, at a rate that falls to zero."""
    hidden = _FIRST_DEVIATION * rng.standard_normal((z.shape[1], _UNITS_PER_MEMBER), np.float32)
    steps_per_epoch = len(rows) // _ROWS_PER_STEP
    n_steps = min(_EPOCHS * steps_per_epoch, _MOST_STEPS)
    if not n_steps:
        return Layers(hidden, np.zeros(_UNITS_PER_MEMBER, np.float32))
    noise = _INPUT_NOISE * rng.standard_normal((_ROWS_OF_NOISE, z.shape[1]), np.float32)
    is_kept = rng.random((_ROWS_OF_NOISE, _UNITS_PER_MEMBER)) >= _DROPOUT
    kept = (is_kept / np.float32(1 - _DROPOUT)).astype(np.float32)
    offsets = rng.integers(_ROWS_OF_NOISE - _ROWS_PER_STEP, size=n_steps)
    epochs = [
        rng.permutation(rows)[: steps_per_epoch * _ROWS_PER_STEP]
        for _ in range(0, n_steps, steps_per_epoch)
    ]
    batches = np.concatenate(epochs).reshape(-1, _ROWS_PER_STEP)[:n_steps]

    learner = RatingLearner(z, targets, batches, noise, kept, offsets)
    weights = learner.weights.reshape(-1, _UNITS_PER_MEMBER)
    layers = Layers(hidden=weights[:-1], output=weights[-1])
    layers.hidden[:] = hidden
    steps = np.arange(n_steps)
    rates = _LEARNING_RATE * (1 - steps / n_steps)
    decay = min(_DECAY_TIMES_ROWS / len(z), _MOST_DECAY)
    # The mean gradient is not corrected for its start at zero, which warms the rate up.
    learner.train(rates * decay, rates)
    return layers
