"""Between a caller's ids and a model's lists: what `recommend` and `similar_items` share."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.topk import sorted_lists
from fastrev._utils.arrays import Float64s, Int32s, Strings
from fastrev._utils.memory import require_memory
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted
from fastrev.core.lists import ListRequest, TopLists
from fastrev.core.tasks import Predict
from fastrev.data.id_spellings import canonical_id
from fastrev.data.ids import UNKNOWN, IdColumn, IdIndex

_BYTES_PER_LIST_ENTRY = 48
_NO_ROWS = np.zeros(0, np.int32)
_NO_IDS = np.zeros(0, object)
_PLAIN_IDS = str, int, np.integer


class FoundIds(NamedTuple):
    """Some ids as strings, and the row of each in a model's tables, or UNKNOWN."""

    ids: Strings
    rows: Int32s

    @classmethod
    def of(cls, ids: Any, index: IdIndex, side: str) -> Self:
        """Look up one id, or a collection of them. `side` is "user" or "item"."""
        # One plain id is the usual request of a server, and is far quicker without a column.
        only = ids[0] if type(ids) is list and len(ids) == 1 else ids
        if isinstance(only, _PLAIN_IDS) and (name := canonical_id(only)):
            return cls(np.array([name], object), np.array([index.row(name)], np.int32))

        is_collection = hasattr(ids, "__array__") or hasattr(ids, "__iter__")
        if isinstance(ids, str | bytes | np.generic) or not is_collection:
            ids = [ids]
        elif isinstance(ids, set | frozenset):
            ids = sorted(ids, key=str)
        column = IdColumn.of(ids, side)
        return cls(column.raw(), index.rows(column))

    @property
    def unknown_ids(self) -> Strings:
        """The ids that the model does not know."""
        unknown: Strings = self.ids[self.rows == UNKNOWN]
        return unknown

    def known_rows(self) -> Int32s:
        """The distinct rows of the known ids, in rising order."""
        return np.unique(self.rows[self.rows != UNKNOWN])

    def distinct(self, *, without: Strings) -> Self:
        """The first entry of each id, unless it is one of these others."""
        row_of_id = dict(zip(self.ids.tolist(), self.rows.tolist(), strict=True))
        for name in without:
            row_of_id.pop(name, None)
        ids = np.fromiter(row_of_id, object, len(row_of_id))
        return type(self)(ids, np.fromiter(row_of_id.values(), np.int32, len(row_of_id)))


class ItemChoice(NamedTuple):
    """The items that a call allows in its lists.

    Attributes
    ----------
    candidates : FoundIds or None
        The distinct candidates that are not excluded. None is every known item.
    excluded : ndarray
        The rows of the known items that are excluded, in rising order.
    """

    candidates: FoundIds | None
    excluded: Int32s

    @classmethod
    def of(cls, index: IdIndex, candidates: Any, exclude: Any) -> Self:
        """From the arguments of `recommend` or `similar_items`."""
        excluded_ids = _NO_IDS
        excluded_rows = _NO_ROWS
        if exclude is not None:
            excluded = FoundIds.of(exclude, index, "item")
            excluded_ids = excluded.ids
            excluded_rows = excluded.known_rows()
        if candidates is None:
            return cls(None, excluded_rows)
        found = FoundIds.of(candidates, index, "item")
        return cls(found.distinct(without=excluded_ids), excluded_rows)


def listed_ids(
    make_lists: Callable[[ListRequest], TopLists],
    fitted: Fitted,
    rows: Int32s,
    n: int,
    choice: ItemChoice,
    *,
    n_threads: int | None,
    exclude_seen: bool = False,
    predict: Predict | None = None,
) -> tuple[Strings, Float64s]:
    """Have a model make its lists, and give them as `Rankings.items` and `Rankings.scores`.

    `predict` scores the candidates that the model does not know. Without it they are left out.
    """
    candidates = None
    n_known = len(fitted.items) - len(choice.excluded)
    unknown_ids = _NO_IDS
    if choice.candidates is not None:
        candidates = choice.candidates.known_rows()
        n_known = len(candidates)
        if predict:
            unknown_ids = choice.candidates.unknown_ids[:n]
    n = max(1, min(n, n_known + len(unknown_ids)))
    require_memory(_BYTES_PER_LIST_ENTRY * len(rows) * n, "These lists", "Ask for fewer at a time.")

    if n_known and len(rows):
        with ThreadPool(n_threads) as team:
            request = ListRequest(
                fitted=fitted,
                rows=rows,
                n=min(n, n_known),
                candidates=candidates,
                excluded=choice.excluded,
                exclude_seen=exclude_seen,
                team=team,
            )
            lists = make_lists(request)
    else:
        lists = TopLists.empty(len(rows), 0)

    # EMPTY finds the None at the end.
    names = fitted.cached("item names", lambda: np.append(fitted.items.ids, [None]))
    if predict and len(unknown_ids):
        unknown_scores = predict(rows, np.full_like(rows, UNKNOWN))
        lists = _with_unknown_items(lists, unknown_scores, len(fitted.items), len(unknown_ids))
        names = np.concatenate([fitted.items.ids, unknown_ids, [None]])
    items = np.asarray(lists.items, np.int32)
    scores = np.asarray(lists.scores, np.float64)
    items, scores = sorted_lists(items, scores, fitted.popularity_ranks, n)
    return names.take(items), scores


def _with_unknown_items(lists: TopLists, scores: Float64s, first: int, count: int) -> TopLists:
    """Add to each list the items numbered from `first`, which all have that list's score."""
    shape = len(scores), count
    items = np.broadcast_to(np.arange(first, first + count, dtype=np.int32), shape)
    return TopLists(
        items=np.hstack([lists.items, items]),
        scores=np.hstack([lists.scores, np.broadcast_to(scores[:, None], shape)]),
    )
