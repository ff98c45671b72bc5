"""The training rows as a graph, in which each review is an edge between a user and an item."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from fastrev._utils.arrays import Float32s
from fastrev.core.model_file import ArrayReader
from fastrev.core.training import ITEMS, USERS, Training

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True, eq=False)
class ReviewGraph:
    """The training rows as tensors. Each is an edge from its user to its item. Change none of them.

    Attributes
    ----------
    n_users, n_items : int
        The numbers of users and of items.
    users, items : Tensor of int64, shape (n_edges,)
        Each edge's user and item, both counted from 0.
    ratings : Tensor of shape (n_edges,)
        The standardised ratings.
    vectors : Tensor of shape (n_edges, width)
        Each review's vector, which is zeros for a review without text. The width is 0 unless the
        model sets `reads_vectors`.
    twin_groups : Tensor of int64, shape (n_edges,)
        For each edge, the first edge on which its user wrote the same text. Such twins give away
        each other's rating, so a module that hides an edge should hide its twins with it.
    """

    n_users: int
    n_items: int
    users: Tensor
    items: Tensor
    ratings: Tensor
    vectors: Tensor
    twin_groups: Tensor
    _results: dict[str, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def cached(self, name: str, compute: Callable[[Self], Result]) -> Result:
        """Compute something once for this graph, such as its adjacency matrix.

        Parameters
        ----------
        name : str
            The name under which the result is kept.
        compute : callable
            Takes the graph. Its result must not depend on any weight that training changes.

        Returns
        -------
        object
            What `compute` gave at the first call with this name.
        """
        if name not in self._results:
            self._results[name] = compute(self)
        result: Result = self._results[name]
        return result

    def __len__(self) -> int:
        return len(self.ratings)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # it never changes, so all snapshots of a network share it

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_results": {}}


def graph_of(rows: Training, vectors: Float32s) -> ReviewGraph:
    """The graph of some rows, on the CPU."""
    return ReviewGraph(
        *rows.sizes,
        users=torch.tensor(rows.ids[USERS], dtype=torch.int64),
        items=torch.tensor(rows.ids[ITEMS], dtype=torch.int64),
        ratings=torch.tensor(rows.ratings),
        vectors=torch.tensor(vectors),
        twin_groups=torch.tensor(rows.reviews.twin_groups),
    )


def moved(graph: ReviewGraph, device: torch.device) -> ReviewGraph:
    """The same graph on a device."""
    if graph.ratings.device == device:
        return graph
    columns: dict[str, Any] = {name: x.to(device) for name, x in _columns(graph).items()}
    return dataclasses.replace(graph, **columns)


def joined(graph: ReviewGraph, later: ReviewGraph) -> ReviewGraph:
    """A graph with the ids of `later`, and its edges after the earlier ones."""
    added = _columns(later) | {"twin_groups": later.twin_groups + len(graph)}
    columns: dict[str, Any] = {
        name: torch.cat([x, added[name]]) for name, x in _columns(graph).items()
    }
    return dataclasses.replace(later, **columns)


def before_fold_in(graph: ReviewGraph, sizes: tuple[int, int]) -> ReviewGraph:
    """The graph as it was with this many users and items. Every later edge has a later id."""
    n_users, n_items = sizes
    n_edges = int(((graph.users < n_users) & (graph.items < n_items)).sum())
    columns = {name: x[:n_edges] for name, x in _columns(graph).items()}
    return ReviewGraph(n_users, n_items, **columns)


def stored_graph(graph: ReviewGraph) -> dict[str, Any]:
    """The entries of the model file."""
    arrays = {name: x.cpu().numpy() for name, x in _columns(graph).items()}
    return {"sizes": np.array([graph.n_users, graph.n_items], np.int64), **arrays}


def restored_graph(stored: ArrayReader, *, most_ids: tuple[int, int], width: int) -> ReviewGraph:
    """Read back what `stored_graph` gave, onto the CPU."""
    n_users, n_items = stored.within("sizes", np.int64, 2, low=1).tolist()
    stored.require(n_users <= most_ids[USERS] and n_items <= most_ids[ITEMS], "sizes")
    ratings = stored.array("ratings", np.float32, None)
    n_edges = len(ratings)
    return ReviewGraph(
        n_users,
        n_items,
        users=torch.tensor(stored.within("users", np.int64, n_edges, below=n_users)),
        items=torch.tensor(stored.within("items", np.int64, n_edges, below=n_items)),
        ratings=torch.tensor(ratings),
        vectors=torch.tensor(stored.array("vectors", np.float32, n_edges, width)),
        twin_groups=torch.tensor(stored.within("twin_groups", np.int64, n_edges, below=n_edges)),
    )


def _columns(graph: ReviewGraph) -> dict[str, Any]:
    return {name: value for name, value in vars(graph).items() if isinstance(value, Tensor)}
