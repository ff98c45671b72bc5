"""Trains Blend's and Ranker's networks of one hidden layer by AdamW, and runs Blend's.

A number of units is a multiple of `LANES`.
"""

from fastrev._utils.arrays import Bools, Float32s, Float64s, Int64s

class Learner:
    """A network's weights as one array, and the batch of each step of its training."""

    @property
    def weights(self) -> Float32s:
        """All the layers end to end. They start at zero, and may be written."""

    def gradient(self, step: int) -> Float32s:
        """The gradient of the loss on one step's batch, in the layout of `weights`."""

    def train(self, decays: Float64s, rates: Float64s) -> None:
        """Take one step of AdamW (Loshchilov and Hutter, 2019) for each batch.

        With m and v the running means of the gradient and its square, which keep 0.9 and 0.99 of
        themselves, step t from 1 sets

            weights = (1 - decay) * weights - rate * sqrt(1 - 0.99^t) * m / (sqrt(v) + 1e-6)

        Both arguments have the shape (n_steps,). Any correction of m's bias belongs in `rates`.
        """

class RatingLearner(Learner):
    """Blend's network, under half the sum of squared errors, with input noise and dropout.

    Its output is (relu((input + noise) @ hidden) * kept) @ output. The weights are `hidden`, of
    shape (n_inputs, n_units), and then `output`.

    Parameters
    ----------
    inputs : ndarray of shape (n_rows, n_inputs)
    targets : ndarray of shape (n_rows,)
    batches : ndarray of shape (n_steps, batch_size)
        The rows of each step.
    noise : ndarray of shape (n_draws, n_inputs)
    kept : ndarray of shape (n_draws, n_units)
        No number is negative.
    offsets : ndarray of shape (n_steps,)
        Where each step's slice of `noise` and of `kept` starts.
    """

    def __init__(
        self,
        inputs: Float32s,
        targets: Float32s,
        batches: Int64s,
        noise: Float32s,
        kept: Float32s,
        offsets: Int64s,
    ) -> None: ...

class ListLearner(Learner):
    """Ranker's network, under the mean cross-entropy between lists' gains and their softmax.

    Its three outputs are direct @ x + output @ relu(x @ hidden + biases). An item's logit is its
    offset, plus the first output, plus the third if its list is of the future and else the second.
    The weights are `hidden` (n_features, n_units), `biases` (n_units,), `output` (3, n_units) and
    `direct` (3, n_features).

    Parameters
    ----------
    features : ndarray of shape (n_lists, length, n_features)
        `n_features` is a multiple of `LANES`.
    gains, offsets : ndarray of shape (n_lists, length)
        Each list has a gain above zero.
    is_future : ndarray of shape (n_lists,)
    batches : ndarray of shape (n_steps, batch_size)
        The lists of each step.
    n_units : int
    """

    def __init__(
        self,
        features: Float32s,
        gains: Float32s,
        offsets: Float32s,
        is_future: Bools,
        batches: Int64s,
        n_units: int,
    ) -> None: ...

def network_outputs(inputs: Float32s, hidden: Float32s, output: Float32s) -> Float32s:
    """relu(inputs @ hidden) @ output. Unlike BLAS, it rounds a row alike wherever the row stands.

    The shapes are (n_rows, n_inputs), (n_inputs, n_units) and (n_units,).
    """

def compress(rows: Float32s, scales: Float32s, means: Float32s, factors: Float32s) -> None:
    """Replace each feature f by (sign(f) * log(1 + |f| * scale) - mean) * factor.

    `rows` has the shape (n_rows, width), and the others (width,), a multiple of `LANES`.
    """
