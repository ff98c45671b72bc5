"""Arranges the ratings of the busiest users, so that `neighbours` need not read through them all.

Two items are of one *kind* if the same users with long lists gave them the same ratings. As far
as those users go, such items are equally like any target. The items that only one of them rated
are of the kind `SOLE`, since a cosine over one user is 1 or -1 whatever the rating.
"""

from typing import NamedTuple

import numpy as np

from fastrev._kernels.common.codes import grouped
from fastrev._utils.arrays import Float32s, Int32s, Int64s

LONG_LIST = 1024
"""A user with more ratings than this has a long list."""
SOLE = -1


class LongLists(NamedTuple):
    """The ratings of the users with long lists.

    Attributes
    ----------
    rows : ndarray of shape (n_long_ratings,)
        Their rows, in order of item and then of user.
    starts : ndarray of shape (n_items + 1,)
        Where each item's start in `rows`.
    run_lengths : ndarray of shape (n_ratings,)
        At the place in a long list where a run of items of one kind starts, the run's length.
    n_runs : ndarray of shape (n_users,)
        The number of runs in each long list.
    """

    rows: Int64s
    starts: Int64s
    run_lengths: Int64s
    n_runs: Int64s


def list_entries(other_ids: Int32s, centred: Float32s, rows: Int64s) -> Int32s:
    """The kernel's `ListEntry` for each of these rows, as a pair of int32s."""
    return np.stack([other_ids[rows], centred[rows].view(np.int32)], axis=1)


def arrange_long_lists(
    ids: tuple[Int32s, Int32s], centred: Float32s, n_items: int, order: Int64s, starts: Int64s
) -> LongLists:
    """Sort each long list in place, by kind and then by item.

    User u's list is the rows `order[starts[u]:starts[u + 1]]`.
    """
    users, items = ids
    long_users = np.flatnonzero(np.diff(starts) > LONG_LIST)
    lists = [order[starts[user] : starts[user + 1]] for user in long_users]
    long_rows = np.concatenate([order[:0], *lists])
    by_item, item_starts = grouped(items[long_rows], n_items)
    long_rows = long_rows[by_item]
    kinds = _kinds(list_entries(users, centred, long_rows), item_starts)

    run_lengths = np.zeros(len(order), np.int64)
    n_runs = np.zeros(len(starts) - 1, np.int64)
    for user, rows in zip(long_users, lists, strict=True):
        rated = items[rows]
        rows[:] = rows[np.argsort(kinds[rated] * n_items + rated, kind="stable")]
        run_starts = np.flatnonzero(np.diff(kinds[items[rows]], prepend=SOLE - 1))
        run_lengths[starts[user] + run_starts] = np.diff(run_starts, append=len(rows))
        n_runs[user] = len(run_starts)
    return LongLists(long_rows, item_starts, run_lengths, n_runs)


def _kinds(entries: Int32s, starts: Int64s) -> Int64s:
    """Each item's kind, which is `SOLE` or the lowest item that has the same entries."""
    kinds = np.full(len(starts) - 1, SOLE, np.int64)
    shared = np.flatnonzero(np.diff(starts) > 1)
    packed = entries.tobytes()
    byte_starts = starts * 2 * entries.itemsize
    bounds = zip(byte_starts[shared].tolist(), byte_starts[shared + 1].tolist(), strict=True)
    signatures = (packed[start:stop] for start, stop in bounds)
    first_item_with: dict[bytes, int] = {}
    kinds[shared] = list(map(first_item_with.setdefault, signatures, shared.tolist()))
    return kinds
