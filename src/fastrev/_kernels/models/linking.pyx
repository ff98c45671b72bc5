"""Finds each item's neighbours and keywords, at a cost that is bounded for each item."""

from libc.math cimport fabsf, logf, sqrtf
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport llabs

from fastrev._kernels.models.tables cimport (
    CLOSE, DAY, HISTORY_COLUMNS, KEYWORD_COLUMNS, LIKED, LIKING, N_REVIEWS, NEIGHBOUR_COLUMNS,
    SHARED, WALK, WEIGHT, HeapEntry, Links, LinksView, keep_best, offer,
)
from fastrev._kernels.text.spans cimport Spans

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

cdef enum:
    NONE = -1
    MOST_COUNTED = 1 << 30

_HEAP_ENTRY = np.dtype([("score", np.float32), ("index", np.int32)])


cdef class _Lists:
    """Collects one source's best targets after another's."""

    cdef HeapEntry[::1] heap
    cdef int64_t[::1] sizes
    cdef int32_t[::1] targets
    cdef float[:, ::1] values
    cdef int64_t n_links

    def __cinit__(self, n_sources, most, n_columns):
        require(most > 0, "the lists have no room")
        self.heap = np.empty(most, _HEAP_ENTRY)
        self.sizes = np.zeros(n_sources, np.int64)
        self.targets = np.empty(n_sources * most, np.int32)
        self.values = np.empty((n_sources * most, n_columns), np.float32)

    cdef inline void choose(
        self, Py_ssize_t source, const float *scores, const int32_t *targets, Py_ssize_t n
    ) noexcept nogil:
        """Fill the heap with the source's best targets among those that score above zero."""
        self.sizes[source] = keep_best(&self.heap[0], self.heap.shape[0], scores, targets, n)

    cdef inline float *append(self, int32_t target) noexcept nogil:
        """Add a link, and return the row for its values."""
        self.targets[self.n_links] = target
        self.n_links += 1
        return &self.values[self.n_links - 1, 0]

    def links(self, n_targets):
        starts = np.r_[0, np.cumsum(self.sizes)]
        targets = np.asarray(self.targets)[:self.n_links].copy()
        return Links(starts, targets, np.asarray(self.values)[:self.n_links].copy(), n_targets)


def neighbours(
    Links histories not None,
    const int32_t[::1] users not None,
    Links rows_of_items not None,
    const int32_t[::1] items not None,
    *,
    Py_ssize_t most,
    Py_ssize_t most_users,
    Py_ssize_t window,
    bint has_times,
):
    """For each of some items, the others that share the most users with it."""
    n_items = rows_of_items.n_sources
    cdef LinksView history = histories.view_of_shape(histories.n_sources, n_items, HISTORY_COLUMNS)
    cdef LinksView rows = rows_of_items.view_of_shape(n_items, len(users), 1)
    require(len(users) == len(histories.targets) and most_users > 0 and window >= 0, "sizes")
    require_indexes(items, n_items, "items")
    cdef Py_ssize_t n_users = histories.n_sources

    cdef _Lists lists = _Lists(len(items), most, NEIGHBOUR_COLUMNS)
    cdef float[:, ::1] sums = np.zeros((n_items, NEIGHBOUR_COLUMNS), np.float32)
    cdef int32_t[::1] met = np.empty(n_items + 1, np.int32)  # the items whose sums are not zero
    cdef float[::1] scores = np.empty(n_items, np.float32)  # of those items
    cdef Py_ssize_t source, n_met, n, column, n_rows, stride, at, own, other, first, stop
    cdef int32_t item, user, target
    cdef float walk, liked, days, degree
    cdef float *values
    cdef const float *own_row
    cdef const float *other_row
    with nogil:
        for source in range(items.shape[0]):
            item = items[source]
            n_met = 0
            n_rows = rows.starts[item + 1] - rows.starts[item]
            stride = 1 + (n_rows - 1) // most_users
            at = rows.starts[item]
            while at < rows.starts[item + 1]:
                own = rows.targets[at]
                at += stride
                user = users[own]
                if not 0 <= user < n_users:
                    continue
                own_row = history.values + own * HISTORY_COLUMNS
                walk = stride / sqrtf(history.starts[user + 1] - history.starts[user])
                liked = walk * own_row[LIKING]
                first = max(history.starts[user], own - window)
                stop = min(history.starts[user + 1], own + window + 1)
                for other in range(first, stop):
                    target = history.targets[other]
                    if target == item:
                        continue
                    other_row = history.values + other * HISTORY_COLUMNS
                    values = &sums[target, 0]
                    # Written always and kept only if new, which needs no branch.
                    met[n_met] = target
                    n_met += values[SHARED] == 0
                    values[SHARED] += stride
                    values[WALK] += walk
                    values[LIKED] += liked * other_row[LIKING]
                    if has_times:
                        days = fabsf(other_row[DAY] - own_row[DAY])
                        values[CLOSE] += stride * _closeness(days, llabs(other - own))

            for n in range(n_met):
                target = met[n]
                degree = rows.starts[target + 1] - rows.starts[target]
                values = &sums[target, 0]
                scores[n] = (values[WALK] + values[CLOSE]) / sqrtf(sqrtf(degree + 3))
            lists.choose(source, &scores[0], &met[0], n_met)
            for n in range(lists.sizes[source]):
                target = lists.heap[n].index
                values = lists.append(target)
                for column in range(NEIGHBOUR_COLUMNS):
                    values[column] = sums[target, column]
            for n in range(n_met):
                for column in range(NEIGHBOUR_COLUMNS):
                    sums[met[n], column] = 0
    return lists.links(n_items)


cdef inline float _closeness(float days, float rows_apart) noexcept nogil:
    """(1 / (1 + days) + 100 / (100 + days)) / 2 / rows_apart, with a single division."""
    return (200 + 101 * days) / (2 * rows_apart * (1 + days) * (100 + days))


cdef inline Py_ssize_t count_words(
    Spans spans,
    int32_t text,
    int64_t link,
    int32_t *counts,
    int64_t *last_counted_in,
    int32_t *met,
    Py_ssize_t n_met,
) noexcept nogil:
    """Count each word of a text once, add those that had no count to `met`, and return its size."""
    cdef const int32_t *tokens = &spans.tokens[0]
    cdef const int32_t *word_of = &spans.word_of[0]
    cdef Py_ssize_t position
    cdef int32_t word, is_first
    for position in range(spans.starts[text], spans.stops[text]):
        word = word_of[tokens[position]]
        if word >= 0:
            met[n_met] = word
            is_first = last_counted_in[word] != link
            n_met += is_first & (counts[word] == 0)
            counts[word] += is_first
            last_counted_in[word] = link
    return n_met


def keywords(
    Spans spans not None,
    Links texts_of_items not None,
    Links earlier not None,
    const int32_t[::1] items not None,
    const float[::1] n_texts not None,
    const float[::1] shares not None,
    *,
    Py_ssize_t most,
):
    """For each of some items, the words that are in more of its reviews than chance would put."""
    n_items = texts_of_items.n_sources
    cdef LinksView texts = texts_of_items.view_of_shape(n_items, spans.n_texts, 1)
    cdef LinksView old = earlier.view_of_shape(n_items, spans.n_words, KEYWORD_COLUMNS)
    require(len(n_texts) == n_items and len(shares) == spans.n_words, "sizes")
    require_indexes(items, n_items, "items")

    cdef _Lists lists = _Lists(len(items), most, KEYWORD_COLUMNS)
    cdef int32_t[::1] counts = np.zeros(spans.n_words, np.int32)
    cdef int64_t[::1] last_counted_in = np.full(spans.n_words, NONE, np.int64)
    cdef int32_t[::1] met = np.empty(spans.n_words + 1, np.int32)
    cdef float[::1] surprises = np.empty(spans.n_words, np.float32)  # of the words that were met
    cdef Py_ssize_t source, n_met, n, at
    cdef int32_t item, word
    cdef float n_earlier, expected, squares
    cdef float *values
    with nogil:
        for source in range(items.shape[0]):
            item = items[source]
            n_met = 0
            for at in range(old.starts[item], old.starts[item + 1]):
                word = old.targets[at]
                met[n_met] = word
                n_met += counts[word] == 0
                n_earlier = old.values[at * KEYWORD_COLUMNS + N_REVIEWS]
                counts[word] = <int32_t>n_earlier if 1 < n_earlier < MOST_COUNTED else 1
            for at in range(texts.starts[item], texts.starts[item + 1]):
                n_met = count_words(
                    spans, texts.targets[at], at, &counts[0], &last_counted_in[0], &met[0], n_met
                )

            for n in range(n_met):
                word = met[n]
                expected = n_texts[item] * shares[word]
                surprises[n] = 0
                if expected > 0:
                    # The discount keeps a single review's rare words from filling the list.
                    surprises[n] = (counts[word] - <float>0.7) * logf(counts[word] / expected)
            lists.choose(source, &surprises[0], &met[0], n_met)
            squares = 1e-12
            for n in range(lists.sizes[source]):
                squares += lists.heap[n].score
            for n in range(lists.sizes[source]):
                word = lists.heap[n].index
                values = lists.append(word)
                values[WEIGHT] = sqrtf(lists.heap[n].score / squares)
                values[N_REVIEWS] = counts[word]
            for n in range(n_met):
                counts[met[n]] = 0
    return lists.links(spans.n_words)


def strongest(Links links not None, Py_ssize_t most):
    """Each source's `most` links with the highest values, of those that are above zero."""
    cdef LinksView every = links.view_of_shape(links.n_sources, links.n_targets, 1)
    cdef _Lists lists = _Lists(links.n_sources, most, 1)
    cdef Py_ssize_t source, at, n
    with nogil:
        for source in range(links.n_sources):
            at = every.starts[source]
            n = every.starts[source + 1] - at
            lists.choose(source, every.values + at, every.targets + at, n)
            for n in range(lists.sizes[source]):
                lists.append(lists.heap[n].index)[0] = lists.heap[n].score
    return lists.links(links.n_targets)


def highest(const float[::1] scores not None, Py_ssize_t most):
    """The positions of the `most` highest scores that are above zero."""
    require(most > 0, "the list has no room")
    entries = np.empty(most, _HEAP_ENTRY)
    cdef HeapEntry[::1] heap = entries
    cdef Py_ssize_t size = 0
    cdef Py_ssize_t n
    cdef float to_beat = 0
    with nogil:
        for n in range(scores.shape[0]):
            if scores[n] > to_beat:
                size = offer(&heap[0], size, most, scores[n], n)
                if size == most:
                    to_beat = heap[0].score
    return entries["index"][:size].copy()
