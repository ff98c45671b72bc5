"""Loops that turn columns of values into integer codes, and that work on those codes."""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes


def first_seen(const int32_t[::1] codes not None, Py_ssize_t size):
    """The distinct codes, in order of first appearance."""
    distinct_array = np.empty(size + 1, np.int32)
    cdef int32_t[::1] distinct = distinct_array
    cdef uint8_t[::1] unseen = np.ones(size, np.uint8)
    cdef Py_ssize_t n_distinct = 0
    cdef Py_ssize_t row
    cdef int32_t code
    cdef bint in_range = True
    with nogil:
        for row in range(codes.shape[0]):
            code = codes[row]
            in_range = 0 <= code < size
            if not in_range:
                break
            # Written always and kept only if new, which needs no branch but one spare place.
            distinct[n_distinct] = code
            n_distinct += unseen[code]
            unseen[code] = 0
    require(in_range, "codes are out of range")
    return distinct_array[:n_distinct]


def recoded(const int32_t[::1] codes not None, const int32_t[::1] new_codes not None):
    """new_codes[codes]"""
    result_array = np.empty(codes.shape[0], np.int32)
    cdef int32_t[::1] result = result_array
    cdef Py_ssize_t row
    cdef bint in_range = True
    with nogil:
        for row in range(codes.shape[0]):
            in_range = 0 <= codes[row] < new_codes.shape[0]
            if not in_range:
                break
            result[row] = new_codes[codes[row]]
    require(in_range, "codes are out of range")
    return result_array


def k_core(
    const int32_t[::1] users not None,
    const int32_t[::1] items not None,
    Py_ssize_t n_users,
    Py_ssize_t n_items,
    int64_t k,
):
    """Mark the rows that remain once every user and item with fewer than k rows is peeled off."""
    cdef Py_ssize_t n_rows = users.shape[0]
    require(n_rows == items.shape[0], "columns are uneven")
    require_indexes(users, n_users, "users")
    require_indexes(items, n_items, "items")

    # Each row is an edge of a graph, in which user u is node u and item i is node n_users + i.
    cdef Py_ssize_t n_nodes = n_users + n_items
    cdef int64_t[::1] degrees = np.r_[
        np.bincount(users, minlength=n_users), np.bincount(items, minlength=n_items)
    ]
    # The rows of a node are edges[starts[node]:starts[node + 1]].
    cdef int64_t[::1] starts = np.r_[0, np.cumsum(degrees)]
    cdef int64_t[::1] edges = np.empty(2 * n_rows, np.int64)
    cdef int64_t[::1] next_free = np.array(starts)
    cdef int64_t row
    with nogil:
        for row in range(n_rows):
            edges[next_free[users[row]]] = row
            next_free[users[row]] += 1
            edges[next_free[n_users + items[row]]] = row
            next_free[n_users + items[row]] += 1

    kept_array = np.ones(n_rows, np.uint8)
    cdef uint8_t[::1] kept = kept_array
    # A stack of the nodes whose degree is below k and whose rows are still to be removed.
    cdef int64_t[::1] to_remove = np.empty(n_nodes, np.int64)
    cdef int64_t n_to_remove = 0
    cdef int64_t node, other_node, edge
    with nogil:
        for node in range(n_nodes):
            if degrees[node] < k:
                to_remove[n_to_remove] = node
                n_to_remove += 1
        while n_to_remove:
            n_to_remove -= 1
            node = to_remove[n_to_remove]
            for edge in range(starts[node], starts[node + 1]):
                row = edges[edge]
                if not kept[row]:
                    continue
                kept[row] = 0
                other_node = n_users + items[row] if node < n_users else users[row]
                degrees[other_node] -= 1
                if degrees[other_node] == k - 1:
                    to_remove[n_to_remove] = other_node
                    n_to_remove += 1
    return kept_array.view(np.bool_)


def number_values(list values not None, dict numbering not None):
    """Each value's number in `numbering`, where a new value gets the next number."""
    # Hashing can run Python code, which must not shorten a list that is read without checks.
    cdef tuple frozen = tuple(values)
    codes_array = np.empty(len(frozen), np.int32)
    cdef int32_t[::1] codes = codes_array
    cdef object next_code = len(numbering)
    cdef Py_ssize_t row
    for row in range(len(frozen)):
        try:
            code = numbering.setdefault(frozen[row], next_code)
        except TypeError:
            code = numbering.setdefault(None, next_code)
        if code is next_code:
            next_code = len(numbering)
        codes[row] = code
    return codes_array


def latest_rows(
    const int32_t[::1] users not None,
    const int32_t[::1] items not None,
    const double[::1] times,
    Py_ssize_t n_users,
    Py_ssize_t n_items,
):
    """Mark the latest row of each user-item pair."""
    cdef Py_ssize_t n_rows = users.shape[0]
    cdef bint has_times = times is not None
    require(n_rows == items.shape[0], "columns are uneven")
    require(not has_times or n_rows == times.shape[0], "columns are uneven")
    require_indexes(items, n_items, "items")
    cdef const int64_t[::1] order
    cdef const int64_t[::1] starts
    order, starts = grouped(users, n_users)
    cdef const int32_t[::1] ordered_items = np.take(items, order)

    is_latest_array = np.ones(n_rows, np.uint8)
    cdef uint8_t[::1] is_latest = is_latest_array
    # Each item's latest place in `order`. One before the user's start is another user's.
    cdef int64_t[::1] place_of_item = np.full(n_items, -1, np.int64)
    cdef int64_t user, place, item, row, rival
    with nogil:
        for user in range(n_users):
            for place in range(starts[user], starts[user + 1]):
                item = ordered_items[place]
                if place_of_item[item] >= starts[user]:
                    row = order[place]
                    rival = order[place_of_item[item]]
                    if has_times and is_earlier(times[row], times[rival]):
                        is_latest[row] = 0
                        continue
                    is_latest[rival] = 0
                place_of_item[item] = place
    return is_latest_array.view(np.bool_)


cdef inline bint is_earlier(double time, double other) noexcept nogil:
    """A missing time counts as the earliest."""
    return time < other or (isnan(time) and not isnan(other))


def grouped(const int32_t[::1] row_ids not None, Py_ssize_t n_ids):
    """The rows in a stable order by id, and where each id's rows start in it."""
    require_indexes(row_ids, n_ids, "row_ids")
    starts_array = np.zeros(n_ids + 2, np.int64)
    order_array = np.empty(row_ids.shape[0], np.int64)
    cdef int64_t[::1] starts = starts_array
    cdef int64_t[::1] order = order_array
    cdef Py_ssize_t row, id_
    # A counting sort. The counts are stored two places late, so that after the running sum
    # starts[id_ + 1] is the id's first free place. Filling the places moves it on to the
    # start of the next id, which is what it has to hold in the end.
    with nogil:
        for row in range(row_ids.shape[0]):
            starts[row_ids[row] + 2] += 1
        for id_ in range(n_ids):
            starts[id_ + 2] += starts[id_ + 1]
        for row in range(row_ids.shape[0]):
            order[starts[row_ids[row] + 1]] = row
            starts[row_ids[row] + 1] += 1
    return order_array, starts_array[:n_ids + 1]
