"""Item neighbours by adjusted cosine, one target item at a time. No similarity is ever stored."""

from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes
from fastrev._kernels.common.codes import grouped

# Rounding leaves values this small where the truth is zero, and a cosine would magnify them.
cdef double NOTHING = 1e-5
cdef int64_t STEPS_PER_TASK = 500_000
cdef int64_t LONG_LIST = 1024
# A binary search costs about as much as reading this many entries in order.
cdef int64_t STEPS_PER_SEARCH = 16

cdef struct Entry:
    int32_t other
    float centred

cdef struct Overlap:  # of the target with another item, over the users who rated both
    double product, own_square, other_square, users

cdef struct Neighbour:
    float similarity
    int32_t item
    float rating


cdef inline bint weaker(Neighbour a, Neighbour b) noexcept nogil:
    return a.similarity < b.similarity or (a.similarity == b.similarity and a.item > b.item)


cdef inline void sift(Neighbour *heap, Py_ssize_t size, Py_ssize_t at) noexcept nogil:
    """Restore a heap whose root is its weakest neighbour."""
    cdef Py_ssize_t child
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and weaker(heap[child + 1], heap[child])
        if not weaker(heap[child], heap[at]):
            return
        heap[at], heap[child] = heap[child], heap[at]
        at = child


cdef int by_item(const void *a, const void *b) noexcept nogil:
    return (<const Neighbour *> a).item - (<const Neighbour *> b).item


def _lists(owners, others, centred, n_owners, searched):
    """Each owner's (other id, centred rating) entries end to end, with where they start.

    If the lists will be `searched`, each long one is in order of the other id.
    """
    order, starts = grouped(owners, n_owners)
    if searched:
        for owner in np.flatnonzero(np.diff(starts) > LONG_LIST):
            rows = order[starts[owner]:starts[owner + 1]]
            rows[:] = rows[np.argsort(others[rows], kind="stable")]
    return order, starts, np.stack([others[order], centred[order].view(np.int32)], axis=1)


cdef struct Target:  # one item, and its overlaps with all the others
    int32_t item, n_items
    Overlap *overlaps
    int32_t *touched  # the items whose overlap is not zero
    Py_ssize_t n_touched
    int32_t deferred  # a rater who is left out of `overlaps` and looked up instead, or -1

cdef struct Heap:
    Neighbour *neighbours
    Py_ssize_t size


cdef inline void add_rater(Overlap *sums, double own, double other) noexcept nogil:
    sums.product += own * other
    sums.own_square += own * own
    sums.other_square += other * other
    sums.users += 1


cdef class _Scratch:
    """What one thread needs to work on one target at a time."""

    cdef Target target
    cdef Heap heap
    cdef readonly object overlaps, touched, neighbours

    def __cinit__(self, Py_ssize_t all_items, int32_t counted_items, Py_ssize_t k):
        self.overlaps, self.touched = np.zeros((all_items, 4)), np.empty(all_items + 1, np.int32)
        self.neighbours = np.empty((k, 3), np.float32)
        cdef double[:, ::1] overlaps = self.overlaps
        cdef int32_t[::1] touched = self.touched
        cdef float[:, ::1] neighbours = self.neighbours
        self.target = Target(-1, counted_items, <Overlap *> &overlaps[0, 0], &touched[0], 0, -1)
        self.heap = Heap(<Neighbour *> &neighbours[0, 0], 0)


cdef class Neighbours:
    """A user with a large share of the ratings would make the work quadratic in two ways.

    Their list would be read for every item in it, so a target's busiest rater is searched for
    the few items that matter instead. It would also be read for each of their own predictions,
    so those start from the items that overlap the target. Neither changes a result.
    """

    cdef const int64_t[::1] user_starts, item_starts
    cdef const int32_t[:, ::1] by_user, by_item
    cdef const float[::1] ratings
    cdef const float[:, ::1] extremes  # each user's lowest and highest centred rating
    cdef object item_costs
    cdef Py_ssize_t k
    cdef double shrinkage

    def __cinit__(
        self, users, items, ratings, user_means, n_items, Py_ssize_t k, double shrinkage, team
    ):
        require(len(users) == len(items) == len(ratings) > 0 and k > 0, "columns or k")
        require_indexes(users, len(user_means), "users")
        require_indexes(items, n_items, "items")
        centred = (ratings - user_means[users]).astype(np.float32)
        centred[np.abs(centred) < NOTHING] = 0
        sides = (users, items, centred, len(user_means), True), (items, users, centred, n_items, False)
        by_user, by_item = team.map(lambda side: _lists(*side), sides)
        order, starts, self.by_user = by_user
        self.user_starts, self.ratings = starts, ratings[order]
        _, self.item_starts, self.by_item = by_item
        extremes = np.zeros((2, len(user_means)), np.float32)
        np.minimum.at(extremes[0], users, centred)
        np.maximum.at(extremes[1], users, centred)
        self.extremes = extremes
        lengths = np.diff(starts)
        self.item_costs = np.bincount(items, np.minimum(lengths, LONG_LIST)[users], n_items)
        self.k, self.shrinkage = min(k, lengths.max()), shrinkage

    cdef inline const Entry *rated(self) noexcept nogil:
        return <const Entry *> &self.by_user[0, 0]

    cdef inline int64_t n_rated(self, int32_t user) noexcept nogil:
        return self.user_starts[user + 1] - self.user_starts[user]

    cdef inline int64_t find(self, int32_t user, int32_t item) noexcept nogil:
        """The place of the item in a long list, or -1."""
        cdef const Entry *rated = self.rated()
        cdef int64_t low = self.user_starts[user], high = self.user_starts[user + 1], middle
        while low < high:
            middle = (low + high) // 2
            if rated[middle].other == item:
                return middle
            if rated[middle].other < item:
                low = middle + 1
            else:
                high = middle
        return -1

    cdef void scan(self, Target *target, int32_t rater, double own) noexcept nogil:
        """Add one rater, whose centred rating of the target is `own`, to the overlaps."""
        cdef const Entry *rated = self.rated()
        cdef Overlap *sums
        cdef int64_t n, n_touched = target.n_touched
        for n in range(self.user_starts[rater], self.user_starts[rater + 1]):
            sums = target.overlaps + rated[n].other
            # Written always and kept only if new, since a branch here would often be missed.
            target.touched[n_touched] = rated[n].other
            n_touched += sums.users == 0
            add_rater(sums, own, rated[n].centred)
        target.n_touched = n_touched

    cdef void aim(self, Target *target, int32_t item, int32_t n_users) noexcept nogil:
        """Make `item` the target. Its busiest rater is deferred if their list is long."""
        cdef const Entry *raters = <const Entry *> &self.by_item[0, 0]
        cdef int64_t n, longest = LONG_LIST
        for n in range(target.n_touched):
            target.overlaps[target.touched[n]] = Overlap(0, 0, 0, 0)
        target.item, target.n_touched, target.deferred = item, 0, -1
        for n in range(self.item_starts[item], self.item_starts[item + 1]):
            if raters[n].other < n_users and self.n_rated(raters[n].other) > longest:
                target.deferred, longest = raters[n].other, self.n_rated(raters[n].other)
        for n in range(self.item_starts[item], self.item_starts[item + 1]):
            if raters[n].other < n_users and raters[n].other != target.deferred:
                self.scan(target, raters[n].other, raters[n].centred)

    cdef double deferred_rating(self, const Target *target) noexcept nogil:
        """The deferred rater's centred rating of the target."""
        if target.deferred < 0:
            return 0
        return self.rated()[self.find(target.deferred, target.item)].centred

    cdef void scan_deferred(self, Target *target) noexcept nogil:
        """They come last in the sums either way, so this changes no bit."""
        if target.deferred >= 0:
            self.scan(target, target.deferred, self.deferred_rating(target))
            target.deferred = -1

    cdef inline bint offer(
        self, Heap *heap, const Target *target, int32_t user, int64_t place, double deferred_own
    ) noexcept nogil:
        """Offer the heap the user's rating at `place`; return whether it can be a neighbour."""
        cdef const Entry *rated = self.rated()
        cdef Neighbour found = Neighbour(0, rated[place].other, self.ratings[place])
        cdef Overlap sums = target.overlaps[found.item]
        cdef int64_t theirs
        cdef Py_ssize_t at
        if target.deferred >= 0:
            theirs = place if user == target.deferred else self.find(target.deferred, found.item)
            if theirs >= 0:
                add_rater(&sums, deferred_own, rated[theirs].centred)
        if not sums.product > NOTHING or found.item == target.item or found.item >= target.n_items:
            return False
        found.similarity = (
            sums.product / sqrt(sums.own_square * sums.other_square)
            * (sums.users / (sums.users + self.shrinkage))
        )
        if heap.size < self.k:
            heap.neighbours[heap.size] = found
            heap.size += 1
            if heap.size == self.k:
                for at in range(heap.size // 2, -1, -1):
                    sift(heap.neighbours, heap.size, at)
        elif weaker(heap.neighbours[0], found):
            heap.neighbours[0] = found
            sift(heap.neighbours, heap.size, 0)
        return True

    cdef void choose(self, Heap *heap, const Target *target, int32_t user) noexcept nogil:
        """Fill the heap with the user's k items that are most like the target."""
        cdef int64_t n, place, first = self.user_starts[user], last = self.user_starts[user + 1]
        cdef Py_ssize_t n_alone = 0
        cdef double own = self.deferred_rating(target)
        heap.size = 0
        if last - first <= LONG_LIST or 0 <= target.deferred != user:
            for place in range(first, last):
                self.offer(heap, target, user, place, own)
            return
        if target.n_touched * STEPS_PER_SEARCH < last - first:
            for n in range(target.n_touched):
                place = self.find(user, target.touched[n])
                if place >= 0:
                    self.offer(heap, target, user, place, own)
        else:
            for place in range(first, last):
                if target.overlaps[self.rated()[place].other].users:
                    self.offer(heap, target, user, place, own)
        # Items that share only this user with the target are all equally like it. Ties go to the
        # lowest numbers, so the first k are enough.
        if max(own * self.extremes[0, user], own * self.extremes[1, user]) > NOTHING:
            for place in range(first, last):
                if not target.overlaps[self.rated()[place].other].users:
                    n_alone += self.offer(heap, target, user, place, own)
                    if n_alone == self.k:
                        return

    cdef check(self, users, items):
        require(len(users) == len(items), "columns are uneven")
        require_indexes(users, self.user_starts.shape[0] - 1, "users")
        require_indexes(items, self.item_starts.shape[0] - 1, "items")

    cdef _Scratch scratch(self, int32_t n_items):
        return _Scratch(self.item_starts.shape[0] - 1, n_items, self.k)

    cdef double average(self, Heap *heap, bint sort) noexcept nogil:
        """A long list's neighbours need `sort`, since the order of their offers can vary."""
        cdef double weight = 0, total = 0
        cdef Py_ssize_t at
        if sort:
            qsort(heap.neighbours, heap.size, sizeof(Neighbour), by_item)
        for at in range(heap.size):
            weight += heap.neighbours[at].similarity
            total += <double> heap.neighbours[at].similarity * heap.neighbours[at].rating
        return total / weight if weight else NAN

    def _averages(self, const int32_t[::1] users, const int32_t[::1] items, sizes):
        """For pairs in order of item."""
        cdef int32_t n_users = sizes[0]
        self.check(users, items)
        result = np.empty(users.shape[0])
        cdef double[::1] out = result
        cdef _Scratch scratch = self.scratch(sizes[1])
        cdef Target *target = &scratch.target
        cdef Py_ssize_t n
        cdef int64_t n_searches = 0
        with nogil:
            for n in range(users.shape[0]):
                if items[n] != target.item:
                    self.aim(target, items[n], n_users)
                    n_searches = 0
                if 0 <= target.deferred != users[n]:
                    n_searches += self.n_rated(users[n])
                    if n_searches * STEPS_PER_SEARCH > self.n_rated(target.deferred):
                        self.scan_deferred(target)
                self.choose(&scratch.heap, target, users[n])
                out[n] = self.average(&scratch.heap, self.n_rated(users[n]) > LONG_LIST)
        return result

    def averages(self, users, items, sizes, team):
        """Each pair's similarity-weighted rating over its neighbours, or NaN if it has none.

        Only the first sizes[0] users and sizes[1] items count.
        """
        self.check(users, items)
        order = grouped(items, len(self.item_costs))[0]
        users, items, starts = users[order], items[order], np.asarray(self.user_starts)
        opens = np.diff(items, prepend=-1) > 0
        costs = np.minimum(starts[users + 1] - starts[users], LONG_LIST) + self.item_costs[items] * opens
        before = np.r_[0, np.cumsum(costs + 1)]
        n_tasks = 1 + int(before[len(order)] // max(STEPS_PER_TASK, 20 * len(self.item_costs)))
        parts = [slice(*cut) for cut in even_cuts(before, n_tasks)]
        result = np.empty(len(order))
        result[order] = np.concatenate(team.map(lambda at: self._averages(users[at], items[at], sizes), parts))
        return result

    def similarities(self, int32_t item):
        """Of one item to every item."""
        self.check([0], [item])
        cdef _Scratch scratch = self.scratch(self.item_starts.shape[0])
        self.aim(&scratch.target, item, self.user_starts.shape[0])
        self.scan_deferred(&scratch.target)
        product, own, other, n = scratch.overlaps.T
        scale = np.sqrt(own * other) * (n + self.shrinkage)
        return np.divide(product * n, scale, out=np.zeros(len(n)), where=product > NOTHING)

    def nearest(self, int32_t user, int32_t item, sizes):
        """One pair's neighbours, strongest first: their items, similarities and ratings."""
        self.check([user], [item])
        cdef _Scratch scratch = self.scratch(sizes[1])
        self.aim(&scratch.target, item, sizes[0])
        self.choose(&scratch.heap, &scratch.target, user)
        found = scratch.neighbours[:scratch.heap.size]
        found = found[np.argsort(-found[:, 0], kind="stable")]
        return found.view(np.int32)[:, 1], found[:, 0], found[:, 2]
