"""Loops over columns of integer codes."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes


def first_seen(const int32_t[::1] codes not None, Py_ssize_t size):
    """The distinct codes, in order of first appearance."""
    require_indexes(codes, size, "codes")
    distinct = np.empty(size + 1, np.int32)
    cdef int32_t[::1] out = distinct
    cdef uint8_t[::1] unseen = np.ones(size, np.uint8)
    cdef Py_ssize_t n, found = 0
    with nogil:
        for n in range(codes.shape[0]):
            out[found] = codes[n]
            found += unseen[codes[n]]
            unseen[codes[n]] = 0
    return distinct[:found]


def k_core(
    const int32_t[::1] users not None,
    const int32_t[::1] items not None,
    Py_ssize_t n_users,
    Py_ssize_t n_items,
    int64_t k,
):
    """Mark the rows that remain once every user and item with fewer than k rows is peeled off."""
    cdef Py_ssize_t size = users.shape[0], n_nodes = n_users + n_items
    require(size == items.shape[0], "columns are uneven")
    require_indexes(users, n_users, "users")
    require_indexes(items, n_items, "items")
    degrees = np.r_[np.bincount(users, minlength=n_users), np.bincount(items, minlength=n_items)]
    kept = np.ones(size, np.uint8)
    cdef uint8_t[::1] keep = kept
    cdef int64_t[::1] degree = degrees, starts = np.r_[0, np.cumsum(degrees)]
    cdef int64_t[::1] cursor = np.array(starts), rows = np.empty(2 * size, np.int64)
    cdef int64_t[::1] doomed = np.empty(n_nodes, np.int64)
    cdef int64_t row, node, partner, n, n_doomed = 0
    with nogil:
        for row in range(size):
            rows[cursor[users[row]]] = row
            cursor[users[row]] += 1
            rows[cursor[n_users + items[row]]] = row
            cursor[n_users + items[row]] += 1
        for node in range(n_nodes):
            if degree[node] < k:
                doomed[n_doomed] = node
                n_doomed += 1
        while n_doomed:
            n_doomed -= 1
            node = doomed[n_doomed]
            for n in range(starts[node], starts[node + 1]):
                row = rows[n]
                if keep[row]:
                    keep[row] = 0
                    partner = n_users + items[row] if node < n_users else users[row]
                    degree[partner] -= 1
                    if degree[partner] == k - 1:
                        doomed[n_doomed] = partner
                        n_doomed += 1
    return kept.view(np.bool_)


def number_values(list values not None, dict numbering not None):
    """Each value's number in `numbering`, where a new value gets the next. Unhashables are None."""
    cdef tuple fixed = tuple(values)
    codes = np.empty(len(fixed), np.int32)
    cdef int32_t[::1] out = codes
    cdef Py_ssize_t n
    cdef object fresh = len(numbering)
    for n in range(len(fixed)):
        try:
            code = numbering.setdefault(fixed[n], fresh)
        except TypeError:
            code = numbering.setdefault(None, fresh)
        if code is fresh:
            fresh = len(numbering)
        out[n] = code
    return codes


def pick_fields(list lines not None, list names not None, parse):
    """The named fields of the dict that each line parses to, as columns, and the other lines' places.

    Each dict dies at once, while it is still in the cache and before the collector can see it.
    """
    cdef list columns = [[None] * len(lines) for _ in names], refused = []
    cdef tuple keys = tuple(names), fixed = tuple(lines)
    cdef Py_ssize_t n, at
    for n in range(len(fixed)):
        try:
            record = parse(fixed[n])
        except ValueError:
            record = None
        if type(record) is not dict:
            refused.append(n)
            continue
        for at in range(len(keys)):
            (<list> columns[at])[n] = (<dict> record).get(keys[at])
    return columns, refused


def grouped(const int32_t[::1] owners not None, Py_ssize_t n_owners):
    """The rows in a stable order by owner, and where each owner's rows start in it."""
    require_indexes(owners, n_owners, "owners")
    starts, order = np.zeros(n_owners + 2, np.int64), np.empty(owners.shape[0], np.int64)
    cdef int64_t[::1] start = starts, out = order
    cdef Py_ssize_t n
    with nogil:
        for n in range(owners.shape[0]):
            start[owners[n] + 2] += 1
        for n in range(n_owners):
            start[n + 2] += start[n + 1]
        for n in range(owners.shape[0]):
            out[start[owners[n] + 1]] = n
            start[owners[n] + 1] += 1
    return order, starts[:n_owners + 1]
