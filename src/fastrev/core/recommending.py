"""Top-n lists in bounded memory: items for users, and items like other items."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from fastrev._kernels.common.topk import Panels, best_of
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Strings
from fastrev._utils.display import Tabular
from fastrev._utils.memory import require_memory
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted

_SCORES_PER_BLOCK = 1 << 20
_PRODUCTS_PER_TASK = 1 << 30
_BYTES_A_PLACE = 48


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Rankings(Tabular, Sequence[list[str]]):
    """For each id that was asked about, a list of item ids, best first."""

    asked: Strings
    items: Strings
    """A row for each id asked. Where the items run out, it ends in None."""
    scores: Float64s
    """Likewise, ending in NaN."""
    label: str = "user"

    def __len__(self) -> int:
        return len(self.asked)

    @overload
    def __getitem__(self, at: int) -> list[str]: ...
    @overload
    def __getitem__(self, at: slice) -> list[list[str]]: ...
    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return [self[n] for n in range(len(self))[at]]
        return [item for item in self.items[at] if item is not None]

    def to_columns(self) -> dict[str, list[Any]]:
        rows, ranks = filled = np.nonzero(~np.isnan(self.scores))
        columns = self.asked[rows], ranks + 1, self.items[filled], self.scores[filled]
        return dict(
            zip((self.label, "rank", "item", "score"), (x.tolist() for x in columns), strict=True)
        )


def by_popularity(fitted: Fitted, items: Int32s) -> np.ndarray:
    """The order in which ties are settled."""
    counts = np.bincount(fitted.rated[1], minlength=len(fitted.items) + 1)
    return np.argsort(-counts[items], kind="stable")


def _blocks(size: int, step: int) -> Iterator[slice]:
    return (slice(start, start + max(step, 1)) for start in range(0, size, max(step, 1)))


def _ranked(places: Int32s, scores: Float64s, names: Strings) -> tuple[Strings, Float64s]:
    scores = np.where(places < 0, np.nan, scores)
    order = np.lexsort((places, -scores))
    ordered = np.take_along_axis(places, order, 1)
    return np.append(names, [None])[ordered], np.take_along_axis(scores, order, 1)


def _room(n_asked: int, n: int, n_items: int) -> Int32s:
    n = max(1, min(n, n_items))
    require_memory(_BYTES_A_PLACE * n_asked * n, "These lists", "Ask for fewer at a time.")
    return np.full((n_asked, n), -1, np.int32)


def top_items(
    users: Int32s,
    items: Int32s,
    names: Strings,
    n: int,
    seen: Any,
    score: Callable[[Int32s, Int32s], Float64s],
    vectors: Callable[[int, Int32s], Float32s] | None,
    team: ThreadPool,
) -> tuple[Strings, Float64s]:
    """`seen` has a row for each user of the model. `vectors`, if any, multiply to a ranking."""
    places, seen = _room(len(users), n, len(items)), seen[:, items]
    n = places.shape[1]
    if len(items) and vectors:
        item_vectors = vectors(1, items)
        panels = Panels(item_vectors)

        def choose(rows: slice) -> None:
            places[rows] = panels.best(vectors(0, users[rows]), seen[users[rows]], n)

        step = min(_PRODUCTS_PER_TASK // item_vectors.size, _SCORES_PER_BLOCK // n, 4096)
        team.map(choose, _blocks(len(users), step))
    elif len(items):
        for rows in _blocks(len(users), _SCORES_PER_BLOCK // len(items)):
            pairs = np.repeat(users[rows], len(items)), np.tile(items, len(users[rows]))
            block = score(*pairs).reshape(-1, len(items))
            places[rows] = best_of((block - block.mean()).astype(np.float32), seen[users[rows]], n)
    scores, filled = np.zeros(places.shape), places >= 0
    scores[filled] = score(np.repeat(users, n)[filled.ravel()], items[places[filled]])
    return _ranked(places, scores, names)


def similar_items(
    fitted: Fitted, items: Int32s, n: int, similarity: Callable[[Int32s], Any]
) -> tuple[Strings, Float64s]:
    """`similarity` gives a row over all items for each of some. Only positive ones are listed."""
    from scipy.sparse import csr_array

    order = by_popularity(fitted, np.arange(len(fitted.items), dtype=np.int32))
    places = _room(len(items), n, len(order))
    scores = np.zeros(places.shape)
    for rows in _blocks(len(items), _SCORES_PER_BLOCK // len(order)):
        block = np.array(similarity(items[rows]), np.float32)
        block[np.arange(len(block)), items[rows]] = 0
        block = np.ascontiguousarray(np.where(block > 0, block, -np.inf)[:, order])
        places[rows] = best_of(block, csr_array(block.shape), places.shape[1])
        scores[rows] = np.take_along_axis(block, places[rows], 1)
    return _ranked(places, scores, fitted.items.ids[order])


def cosines(vectors: Any) -> Callable[[Int32s], Any]:
    """Between dense vectors, measured from their mean, which says nothing about any one of them."""
    unit = vectors - vectors.mean(axis=0, dtype=np.float64)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True) + 1e-300
    return lambda items: unit[items] @ unit.T


def shared_raters(fitted: Fitted) -> Callable[[Int32s], Any]:
    """The cosine between two items' sets of users."""
    by_user = fitted.seen[:, :-1].astype(np.float32)
    by_item = by_user.T.tocsr()
    roots = np.sqrt(np.maximum(np.diff(by_item.indptr), 1))
    return lambda items: (by_item[items] @ by_user).toarray() / roots[items, None] / roots
