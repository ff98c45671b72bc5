"""Finds repeated user-item pairs, and twins: one user's identical text under several items."""

import numpy as np

from fastrev._utils.arrays import Bools, Float64s, Int32s, Int64s


def pair_keys(users: Int32s, items: Int32s) -> Int64s:
    """One number for each row, equal where both the user and the item are."""
    return users.astype(np.int64) << 32 | items


def latest_of_each_pair(users: Int32s, items: Int32s, times: Float64s | None) -> Bools:
    """Marks each pair's latest row. A missing time is earliest; a tie goes to the later row."""
    pairs = pair_keys(users, items)
    keep, ordered = np.ones(len(pairs), bool), np.sort(pairs)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        rows = np.flatnonzero(np.isin(pairs, repeated))
        when = np.zeros(len(rows)) if times is None else np.nan_to_num(times[rows], nan=-np.inf)
        rows = rows[np.lexsort((when, pairs[rows]))]
        keep[rows[:-1][pairs[rows[1:]] == pairs[rows[:-1]]]] = False
    return keep


def twin_leaders(users: Int32s, digests: Int64s) -> Int64s:
    """For each row, the first row of its group of twins; itself if it has none."""
    leaders = np.arange(len(users))
    rows = np.flatnonzero((digests != 0) & (np.bincount(users)[users] > 1))
    rows = rows[np.lexsort((digests[rows], users[rows]))]
    opens = np.ones(len(rows), bool)
    opens[1:] = (users[rows[1:]] != users[rows[:-1]]) | (digests[rows[1:]] != digests[rows[:-1]])
    leaders[rows] = rows[opens][np.cumsum(opens) - 1]
    return leaders
