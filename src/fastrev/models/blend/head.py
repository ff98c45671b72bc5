"""From features to a correction of the biases: the mean of a linear model and boosted trees."""

import dataclasses
import threading
from typing import Any, Self

import numpy as np

from fastrev._kernels.common.arrays import row_slices
from fastrev._kernels.models.trees import leaf_sums
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader
from fastrev.errors import MissingExtraError
from fastrev.models.blend.features import N_MODERATORS

_PENALTY, _N_BOOSTERS, _N_TREES = 5000, 2, 150
_SMALLEST_LEAF = 100
_BOOSTING = {
    "objective": "l2",
    "boost_from_average": False,
    "learning_rate": 0.06,
    "num_leaves": 16,
    "min_data_in_leaf": _SMALLEST_LEAF,
    "lambda_l2": 50,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "max_bin": 63,
    "use_missing": False,
    "force_col_wise": True,
    "num_threads": 1,  # the boosters run side by side instead, so threads change no bit
    "verbose": -1,
}
_ROWS_PER_TASK = 2048


def import_lightgbm() -> Any:
    """The library, or an error with the remedy. Its wheels leave OpenMP to the system."""
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise MissingExtraError(
            f"Blend needs LightGBM, which did not load ({error}). LightGBM needs the OpenMP "
            "library: run `brew install libomp` on macOS, or install libgomp on Linux."
        ) from error
    return lightgbm


def _boost(
    rows: Float32s, targets: Float32s, rng: np.random.Generator, team: ThreadPool
) -> list[dict[str, Any]]:
    lightgbm = import_lightgbm()
    stopped = threading.Event()

    def unless_stopped(state: Any) -> None:
        if stopped.is_set():
            raise lightgbm.EarlyStopException(state.iteration, [])

    def grow(seed: int) -> Any:
        """All on one thread, as LightGBM's silence holds only for the thread that asked for it."""
        try:
            data = lightgbm.Dataset(rows, targets)
            return lightgbm.train(
                _BOOSTING | {"seed": seed}, data, _N_TREES, callbacks=[unless_stopped]
            )
        except BaseException:
            stopped.set()
            raise

    if len(rows) < 2 * _SMALLEST_LEAF or not np.ptp(rows, axis=0).any():
        return []
    boosters = team.map(grow, rng.integers(2**30, size=_N_BOOSTERS).tolist())
    return [
        tree["tree_structure"] for booster in boosters for tree in booster.dump_model()["tree_info"]
    ]


def _flattened(trees: list[dict[str, Any]]) -> tuple[Int32s, Int32s, Int32s, Float64s, Float64s]:
    """As `leaf_sums` takes them, so that a model file never passes through LightGBM's parser."""
    nodes, lefts = list(trees), []
    for at, node in enumerate(nodes):
        lefts.append(len(nodes) if "left_child" in node else at)
        nodes += [node[key] for key in ("left_child", "right_child") if key in node]
    return (
        np.arange(len(trees), dtype=np.int32),
        np.array([node.get("split_feature", 0) for node in nodes], np.int32),
        np.array(lefts, np.int32),
        np.array([node.get("threshold", 0) for node in nodes], np.float64),
        np.array([node.get("leaf_value", node.get("internal_value")) for node in nodes], np.float64)
        / _N_BOOSTERS,
    )


def _standardised(
    rows: Float32s, means: Float64s, deviations: Float64s
) -> tuple[Float64s, Float64s]:
    """The features with a one last, and a one with the moderators."""
    scaled, ones = np.clip((rows - means) / deviations, -5, 5), np.ones(len(rows))
    return np.c_[scaled, ones], np.c_[ones, np.clip(scaled[:, :N_MODERATORS], -2, 2) / 2]


@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    means: Float64s
    deviations: Float64s
    weights: Float64s
    """By feature and moderator."""
    roots: Int32s
    features: Int32s
    lefts: Int32s
    thresholds: Float64s
    values: Float64s

    @classmethod
    def learn(
        cls, rows: Float32s, targets: Float32s, rng: np.random.Generator, team: ThreadPool
    ) -> Self:
        means, deviations = (
            rows.mean(axis=0, dtype=np.float64),
            rows.std(axis=0, dtype=np.float64) + 1e-6,
        )

        def moments(part: slice) -> Any:
            plain, moderators = _standardised(rows[part], means, deviations)
            products = (plain[:, :, None] * moderators[:, None]).reshape(len(plain), -1)
            both = np.c_[products, targets[part]]
            return both.T @ both

        parts, total = row_slices(rows), np.zeros(())
        for first in range(0, len(parts), 8):
            total = total + sum(team.map(moments, parts[first : first + 8]))
        weights: Any = np.linalg.solve(
            total[:-1, :-1] + _PENALTY * np.eye(len(total) - 1), total[:-1, -1]
        )
        return cls(
            means,
            deviations,
            weights.reshape(-1, 1 + N_MODERATORS),
            *_flattened(_boost(rows, targets, rng, team)),
        )

    def _linear_terms(self, rows: Float32s) -> Float64s:
        plain, moderators = _standardised(rows, self.means, self.deviations)
        terms: Float64s = plain * sum(
            m[:, None] * w for m, w in zip(moderators.T, self.weights.T, strict=True)
        )
        return terms

    def __call__(self, rows: Float32s, team: ThreadPool) -> Float64s:
        def correct(first: int) -> Float64s:
            part = np.ascontiguousarray(rows[first : first + _ROWS_PER_TASK])
            trees = leaf_sums(
                part, self.roots, self.features, self.lefts, self.thresholds, self.values
            )
            mean: Float64s = (self._linear_terms(part).sum(axis=1) + trees) / 2
            return mean

        return np.concatenate(team.map(correct, range(0, len(rows) or 1, _ROWS_PER_TASK)))

    def shares(self, row: Float32s) -> Float64s:
        """Each feature's part of one correction, and last the part that belongs to none.

        In a tree, a feature gets the change of value at each node that splits on it.
        """
        shares = self._linear_terms(row[None])[0]
        for node in self.roots.tolist():
            shares[-1] += self.values[node]
            while self.lefts[node] != node:
                child = self.lefts[node] + (row[self.features[node]] > self.thresholds[node])
                shares[self.features[node]] += self.values[child] - self.values[node]
                node = child
        halved: Float64s = shares / 2
        return halved

    @classmethod
    def restored(cls, stored: ArrayReader, n_features: int) -> Self:
        lefts = stored.array("lefts", np.int32, None)
        nodes = np.arange(len(lefts))
        stored.require(
            ((lefts == nodes) | ((nodes < lefts) & (lefts < len(nodes) - 1))).all(), "lefts"
        )
        return cls(
            stored.array("means", np.float64, n_features),
            stored.within("deviations", np.float64, n_features, low=1e-9),
            stored.array("weights", np.float64, n_features + 1, 1 + N_MODERATORS),
            stored.within("roots", np.int32, None, below=len(nodes)),
            stored.within("features", np.int32, len(nodes), below=n_features),
            lefts,
            stored.array("thresholds", np.float64, len(nodes)),
            stored.array("values", np.float64, len(nodes)),
        )
