"""Boosted regression trees, which LightGBM grows and which are then kept as plain arrays.

So a model file never passes through LightGBM's parser, and predicting does not need LightGBM.
"""

import dataclasses
import threading
from typing import Any, Self

import numpy as np

from fastrev._kernels.models.trees import leaf_sums
from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader
from fastrev.errors import MissingExtraError

_N_BOOSTERS = 2
_TREES_PER_BOOSTER = 100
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
    # The boosters run side by side instead, so results are identical at any thread count.
    "num_threads": 1,
    "verbose": -1,
}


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


@dataclasses.dataclass(frozen=True, eq=False)
class Trees:
    """Trees whose leaves' values add up to a prediction. All their nodes are numbered together.

    Attributes
    ----------
    roots : ndarray of shape (n_trees,)
        Each tree's first node.
    features, thresholds : ndarray of shape (n_nodes,)
        A row goes to a node's right child if this feature is above this threshold.
    lefts : ndarray of shape (n_nodes,)
        Each node's left child, which the right child follows. A leaf is its own left child.
    values : ndarray of shape (n_nodes,)
        What each node would predict as a leaf. Only explanations use an inner node's.
    """

    roots: Int32s
    features: Int32s
    thresholds: Float64s
    lefts: Int32s
    values: Float64s

    @classmethod
    def learn(
        cls, x: Float32s, targets: Float32s, rng: np.random.Generator, team: ThreadPool
    ) -> Self:
        """The mean of a few boosters that differ in their seeds, or no trees if none can split."""
        if len(x) < 2 * _SMALLEST_LEAF or not np.ptp(x, axis=0).any():
            return cls.mean_of([])
        seeds = rng.integers(2**30, size=_N_BOOSTERS).tolist()
        return cls.mean_of(_train_boosters(x, targets, seeds, team))

    @classmethod
    def mean_of(cls, boosters: list[Any]) -> Self:
        """The trees of some of LightGBM's boosters, scaled to predict the boosters' mean."""
        nodes = [
            tree["tree_structure"]
            for booster in boosters
            for tree in booster.dump_model()["tree_info"]
        ]
        roots = np.arange(len(nodes), dtype=np.int32)
        lefts = []
        # Children join the list as the loop reaches their parents, which numbers them by depth.
        for number, node in enumerate(nodes):
            if "left_child" in node:
                lefts.append(len(nodes))
                nodes += [node["left_child"], node["right_child"]]
            else:
                lefts.append(number)
        values = [node.get("leaf_value", node.get("internal_value")) for node in nodes]
        return cls(
            roots=roots,
            features=np.array([node.get("split_feature", 0) for node in nodes], np.int32),
            thresholds=np.array([node.get("threshold", 0) for node in nodes], np.float64),
            lefts=np.array(lefts, np.int32),
            values=np.array(values, np.float64) / len(boosters),
        )

    def predict(self, x: Float32s) -> Float64s:
        """Each row's sum of the values of the leaves that it reaches."""
        return leaf_sums(x, self.roots, self.features, self.lefts, self.thresholds, self.values)

    def add_contributions(self, row: Float32s, contributions: Float64s) -> None:
        """Split one row's prediction among its features, and add the parts to `contributions`.

        A feature gets the change of value at each node that splits on it. The roots' values belong
        to no feature, and go to an extra entry at the end.
        """
        for node in self.roots.tolist():
            contributions[-1] += self.values[node]
            while self.lefts[node] != node:
                feature = self.features[node]
                child = self.lefts[node]
                if row[feature] > self.thresholds[node]:
                    child += 1
                contributions[feature] += self.values[child] - self.values[node]
                node = child

    def stored(self) -> dict[str, Any]:
        """The entries of the model file."""
        return {
            "roots": self.roots,
            "features": self.features,
            "thresholds": self.thresholds,
            "lefts": self.lefts,
            "values": self.values,
        }

    @classmethod
    def restored(cls, stored: ArrayReader, n_features: int) -> Self:
        """Read back what `stored` gave, and check that every descent ends in a leaf."""
        lefts = stored.array("lefts", np.int32, None)
        n_nodes = len(lefts)
        nodes = np.arange(n_nodes)
        is_leaf = lefts == nodes
        has_two_later_children = (nodes < lefts) & (lefts < n_nodes - 1)
        stored.require((is_leaf | has_two_later_children).all(), "lefts")
        return cls(
            roots=stored.within("roots", np.int32, None, below=n_nodes),
            features=stored.within("features", np.int32, n_nodes, below=n_features),
            thresholds=stored.array("thresholds", np.float64, n_nodes),
            lefts=lefts,
            values=stored.array("values", np.float64, n_nodes),
        )


def _train_boosters(
    x: Float32s, targets: Float32s, seeds: list[int], team: ThreadPool
) -> list[Any]:
    """One booster for each seed. If one fails or is interrupted, the others stop too."""
    lightgbm = import_lightgbm()
    stopped = threading.Event()

    def end_if_stopped(state: Any) -> None:
        if stopped.is_set():
            raise lightgbm.EarlyStopException(state.iteration, [])

    def train(seed: int) -> Any:
        try:
            # Made on this thread, as LightGBM is silent only on the thread that asked it to be.
            data = lightgbm.Dataset(x, targets)
            return lightgbm.train(
                _BOOSTING | {"seed": seed}, data, _TREES_PER_BOOSTER, callbacks=[end_if_stopped]
            )
        except BaseException:
            stopped.set()
            raise

    return team.map(train, seeds)
