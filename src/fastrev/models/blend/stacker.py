"""From features to a correction of the biases: a linear model, boosted trees and a network."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._utils.arrays import Float32s, Float64s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader, prefixed
from fastrev.models.blend.features import N_MODERATORS, FeatureCounts
from fastrev.models.blend.network import Moments, Network, slope_through_zero
from fastrev.models.blend.trees import Trees

_NETWORK_SHARE = 0.6
# With fewer rows than this, the network's share falls in proportion.
_ENOUGH_ROWS_FOR_NETWORK = 15_000

_RIDGE_PENALTY = 5000
# Features and moderators are clipped to this many deviations.
_FEATURE_LIMIT = 5
_MODERATOR_LIMIT = 2

_ROWS_PER_TASK = 2048
# Gram matrices are added up in batches, so that few are in memory at once.
_GRAMS_PER_BATCH = 32


class _Inputs(NamedTuple):
    """The linear model's z, of shape (n, n_features + 1), and m, of shape (n, 1 + N_MODERATORS)."""

    z: Any
    m: Any

    @classmethod
    def of(cls, x: Float32s, means: Any, deviations: Any) -> Self:
        """They have the precision of the means."""
        z = np.ones((len(x), x.shape[1] + 1), means.dtype)
        np.clip((x - means) / deviations, -_FEATURE_LIMIT, _FEATURE_LIMIT, out=z[:, :-1])
        m = np.ones((len(x), 1 + N_MODERATORS), means.dtype)
        m[:, 1:] = np.clip(z[:, :N_MODERATORS] / _MODERATOR_LIMIT, -1, 1)
        return cls(z, m)


@dataclasses.dataclass(frozen=True, eq=False)
class ModeratedRidge:
    """A ridge regression in which every weight is itself linear in a few moderating features.

        linear(x) = sum over j and k of weights[j, k] * z[j] * m[k]

    z is the standardised features, followed by a 1. m is a 1, followed by the first few of z
    scaled to lie between -1 and 1: the sum of the biases, the two log counts and the user's noise.
    So a feature can count for more where an id has many ratings.

    Attributes
    ----------
    means, deviations : ndarray of shape (n_features,)
        What standardises the features.
    weights : ndarray of shape (n_features + 1, 1 + N_MODERATORS)
        The weight of each product of z and m.
    """

    means: Float64s
    deviations: Float64s
    weights: Float64s

    @classmethod
    def learn(cls, x: Float32s, moments: Moments, targets: Float32s, team: ThreadPool) -> Self:
        """Solve the normal equations, which are summed over a few rows at a time."""
        means, deviations = (moment[: x.shape[1]] for moment in moments)
        narrow = means.astype(np.float32), deviations.astype(np.float32)

        def gram_of(part: slice) -> Float64s:
            """The Gram matrix of the products, with the targets as a last column."""
            z, m = _Inputs.of(x[part], *narrow)
            columns = np.empty((z.shape[1] * m.shape[1] + 1, len(z)), np.float32)
            products = columns[:-1].reshape(z.shape[1], m.shape[1], len(z))
            np.multiply(z.T.copy()[:, None], m.T.copy(), out=products)
            columns[-1] = targets[part]
            return (columns @ columns.T).astype(np.float64)

        parts = row_slices(x)
        gram = np.zeros(())
        for start in range(0, len(parts), _GRAMS_PER_BATCH):
            gram = gram + sum(team.map(gram_of, parts[start : start + _GRAMS_PER_BATCH]))
        among_products = gram[:-1, :-1]
        with_targets = gram[:-1, -1]
        penalty = _RIDGE_PENALTY * np.eye(len(among_products))
        weights: Any = np.linalg.solve(among_products + penalty, with_targets)
        return cls(means, deviations, weights.reshape(-1, 1 + N_MODERATORS))

    def terms(self, x: Float32s) -> Float64s:
        """For each row, each feature's term of the prediction and then the intercept's."""
        z, m = _Inputs.of(x, self.means, self.deviations)
        terms: Float64s = z * (m @ self.weights.T)
        return terms

    def predict(self, x: Float32s) -> Float64s:
        """The sum of each row's terms."""
        z, m = _Inputs.of(x, self.means, self.deviations)
        # einsum, unlike BLAS, rounds a row in the same way wherever it stands in a batch.
        by_moderator = np.einsum("nj,kj->nk", z, self.weights.T.copy())
        predictions: Float64s = np.einsum("nk,nk->n", by_moderator, m)
        return predictions


@dataclasses.dataclass(frozen=True, eq=False)
class Stacker:
    """Predicts what the biases leave of a rating, from the features x.

        joint_share * j + (1 - network_share) * (linear(x) + trees(x)) / 2 + network(x)

    j is what the joint model adds to the biases, which is the last feature that all three read.
    The network's output is already scaled by its share. A file of formats 1 to 3 has neither.
    """

    linear: ModeratedRidge
    trees: Trees
    network: Network | None = None
    joint_share: float = 0.0
    network_share: float = 0.0

    @classmethod
    def learn(
        cls,
        x: Float32s,
        targets: Float32s,
        n_shared: int,
        rng: np.random.Generator,
        team: ThreadPool,
    ) -> Self:
        """Fit each model by itself to what the joint model leaves of the targets."""
        joint_share = slope_through_zero(x[:, n_shared - 1], targets)
        targets = targets - joint_share * x[:, n_shared - 1]
        network_share = _NETWORK_SHARE * min(len(x) / _ENOUGH_ROWS_FOR_NETWORK, 1)
        moments = Moments.of(x, team)
        # The trees grow while the network learns, so the two cannot share a stream.
        trees_rng = np.random.default_rng(rng.integers(2**63))
        learners: list[Callable[[], Any]] = [
            lambda: Trees.learn(x[:, :n_shared], targets, trees_rng, team),
            lambda: Network.learn(x, moments, targets, network_share, rng, team),
            lambda: ModeratedRidge.learn(x[:, :n_shared], moments, targets, team),
        ]
        trees, network, linear = team.map(operator.call, learners)
        return cls(linear, trees, network, joint_share, network_share)

    @property
    def _n_shared(self) -> int:
        return len(self.linear.means)

    def predict(self, x: Float32s, team: ThreadPool) -> Float64s:
        """The correction for each row of features."""

        def predict_from(start: int) -> Float64s:
            part = x[start : start + _ROWS_PER_TASK]
            shared = np.ascontiguousarray(part[:, : self._n_shared])
            linear = self.linear.predict(shared)
            of_two = (1 - self.network_share) * (linear + self.trees.predict(shared)) / 2
            if self.network is None:
                return of_two
            return of_two + self.network.predict(part) + self.joint_share * shared[:, -1]

        # Even no rows make one task, since there must be something to concatenate.
        starts = range(0, max(len(x), 1), _ROWS_PER_TASK)
        return np.concatenate(team.map(predict_from, starts))

    def contributions(self, row: Float32s) -> Float64s:
        """Each feature's part of one row's correction, and last the part that belongs to none."""
        shared = row[: self._n_shared]
        of_two: Float64s = self.linear.terms(shared[None])[0]
        self.trees.add_contributions(shared, of_two)
        of_two *= (1 - self.network_share) / 2
        if self.network is None:
            return of_two
        of_two = np.insert(of_two, -1, np.zeros(len(row) - len(shared)))
        contributions = of_two + self.network.contributions(row)
        contributions[len(shared) - 1] += self.joint_share * shared[-1]
        return contributions

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        entries = {
            "means": self.linear.means,
            "deviations": self.linear.deviations,
            "weights": self.linear.weights,
            **self.trees.stored(),
        }
        if self.network is not None:
            entries |= prefixed("network", self.network.stored())
            entries["joint_share"] = np.float64(self.joint_share)
            entries["network_share"] = np.float64(self.network_share)
        return entries

    @classmethod
    def restored(cls, stored: ArrayReader, counts: FeatureCounts) -> Self:
        """Read back what `stored` gave."""
        linear = ModeratedRidge(
            means=stored.array("means", np.float64, counts.shared),
            deviations=stored.within("deviations", np.float64, counts.shared, low=1e-9),
            weights=stored.array("weights", np.float64, counts.shared + 1, 1 + N_MODERATORS),
        )
        trees = Trees.restored(stored, counts.shared)
        if stored.format < 4:
            return cls(linear, trees)
        network = Network.restored(stored.under("network"), counts.total)
        shares = stored.number("joint_share"), stored.number("network_share")
        return cls(linear, trees, network, *shares)
