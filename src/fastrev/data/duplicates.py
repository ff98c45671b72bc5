"""Finds repeated user-item pairs, and twins: one user's identical text under several items."""

import numpy as np

from fastrev._kernels.common.integer_ids import IntegerIds
from fastrev._utils.arrays import Bools, Int32s, Int64s


def pair_keys(users: Int32s, items: Int32s) -> Int64s:
    """One number for each row, which is equal in the rows that have the same user and item."""
    return users.astype(np.int64) << 32 | items


def _has_repeated_text(digests: Int64s) -> Bools:
    """Mark the rows whose text is also in another row, since only those few can be twins."""
    in_order = np.sort(digests[digests != 0])
    repeated = IntegerIds()
    repeated.number(in_order[1:][in_order[1:] == in_order[:-1]])
    return repeated.find(np.ascontiguousarray(digests)) >= 0


def first_twins(users: Int32s, digests: Int64s) -> Int64s:
    """For each row, the first row in which its user wrote the same text. That may be itself.

    `digests` has a hash of each row's text. It is zero for a blank text, which is no one's twin.
    """
    first_rows = np.arange(len(users))
    rows = np.flatnonzero(_has_repeated_text(digests))
    rows = rows[np.lexsort((digests[rows], users[rows]))]  # by user, and then by text

    starts_group = np.ones(len(rows), bool)
    starts_group[1:] = users[rows[1:]] != users[rows[:-1]]
    starts_group[1:] |= digests[rows[1:]] != digests[rows[:-1]]
    group_numbers = np.cumsum(starts_group) - 1
    first_rows[rows] = rows[starts_group][group_numbers]
    return first_rows
