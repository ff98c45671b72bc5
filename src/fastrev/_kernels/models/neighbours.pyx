"""Item neighbours by adjusted cosine, one target item at a time. No similarity is ever stored.

To predict a pair, `set_target` sums the overlaps of its item with all the others, and
`choose_neighbours` then keeps the k most similar of the items that its user rated.

Users with a large share of the ratings would make the work quadratic in two ways. Their long lists
would be read for every item in them, so they are deferred where that is cheaper: they are added
only to the overlaps of the few items that matter. A long list would also be read for each of its
user's own predictions, so those take the items that overlap the target, and then only the first
few of each kind (see long_lists.py). Neither changes a result.
"""

cimport cython
from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes
from fastrev._kernels.common.codes import grouped
from fastrev._kernels.models.long_lists import LONG_LIST as _LONG_LIST
from fastrev._kernels.models.long_lists import arrange_long_lists, list_entries

cdef extern from "grid.h":
    enum:
        USERS
        ITEMS

cdef extern from "neighbours.h" nogil:
    ctypedef struct Neighbour "HeapEntry":
        float similarity "score"
        int32_t item "index"
        float rating
    bint weaker(Neighbour a, Neighbour b)
    void heapify(Neighbour *heap, int64_t size)
    void replace_weakest(Neighbour *heap, int64_t size, Neighbour entry)

# Rounding leaves values this small where the truth is zero, and a cosine would magnify them.
cdef double EPSILON = 1e-5
cdef int64_t LONG_LIST = _LONG_LIST  # as a C number, for use without the GIL
# Work is counted in steps, each the reading of one entry of a list in order.
cdef int64_t STEPS_PER_SEARCH = 16
cdef int64_t STEPS_PER_MATCH = 3
cdef int64_t STEPS_PER_TASK = 500_000
# Each task allocates scratch space for every item, so it has at least this many steps for each.
cdef int64_t LEAST_STEPS_PER_ITEM = 20

# One rating in the list of a user or of an item.
cdef struct ListEntry:
    int32_t other  # the item in a user's list, and the user in an item's list
    float centred  # the rating minus the user's mean

# Sums over the users who rated both the target and another item, with centred ratings t and o.
cdef struct Overlap:
    double product  # of t * o
    double target_square  # of t * t
    double other_square  # of o * o
    double n_users  # of 1

# One item, and its overlaps with all the others.
cdef struct Target:
    int32_t item
    int32_t n_items  # only the items below this number may be neighbours
    Overlap *overlaps  # by item
    int32_t *touched  # (n_touched,): the items whose overlap is not zero
    Py_ssize_t n_touched
    const ListEntry *deferred  # (n_deferred,), by user: the raters who are left out of `overlaps`
    Py_ssize_t n_deferred

# The best neighbours so far. They are in heap order once there are k of them.
cdef struct Heap:
    Neighbour *neighbours
    Py_ssize_t size

# What becomes of an item that is offered to the heap.
cdef enum Outcome:
    NOT_ALIKE, TOO_WEAK, KEPT

# NumPy holds a Neighbour and an Overlap as rows, with a column for each field.
cdef enum:
    SIMILARITY, ITEM, RATING, NEIGHBOUR_COLUMNS
cdef enum:
    OVERLAP_COLUMNS = 4


cdef inline void add_to_overlap(Overlap *overlap, double target, double other) noexcept nogil:
    """Add one user's centred ratings of the two items."""
    overlap.product += target * other
    overlap.target_square += target * target
    overlap.other_square += other * other
    overlap.n_users += 1


cdef int compare_items(const void *a, const void *b) noexcept nogil:
    return (<const Neighbour *> a).item - (<const Neighbour *> b).item


cdef double weighted_rating(const Heap *heap) noexcept nogil:
    """sum(similarity * rating) / sum(similarity), or NaN without neighbours."""
    cdef double weight = 0
    cdef double total = 0
    cdef Py_ssize_t n
    for n in range(heap.size):
        weight += heap.neighbours[n].similarity
        total += <double> heap.neighbours[n].similarity * heap.neighbours[n].rating
    return total / weight if weight else NAN


cdef class _Scratch:
    """What one thread needs to work on one target at a time."""

    cdef Target target
    cdef Heap heap
    # The arrays that those two point into.
    cdef object overlaps
    cdef object touched
    cdef object neighbours

    def __cinit__(self, Py_ssize_t all_items, int32_t counted_items, Py_ssize_t k):
        self.overlaps = np.zeros((all_items, OVERLAP_COLUMNS))
        self.touched = np.empty(all_items + 1, np.int32)  # add_rater writes one place ahead
        self.neighbours = np.empty((k, NEIGHBOUR_COLUMNS), np.float32)
        cdef double[:, ::1] overlaps = self.overlaps
        cdef int32_t[::1] touched = self.touched
        cdef float[:, ::1] neighbours = self.neighbours
        self.target = Target(
            item=-1,
            n_items=counted_items,
            overlaps=<Overlap *> &overlaps[0, 0],
            touched=&touched[0],
            n_touched=0,
            deferred=NULL,
            n_deferred=0,
        )
        self.heap = Heap(neighbours=<Neighbour *> &neighbours[0, 0], size=0)


@cython.final
cdef class Neighbours:
    """The ratings, listed by user and by item, from which neighbours are found on demand."""

    # User u's list is by_user[user_starts[u]:user_starts[u + 1]]. A `place` indexes by_user.
    cdef const int64_t[::1] user_starts
    cdef const int32_t[:, ::1] by_user  # (n_ratings,) ListEntries
    cdef const float[::1] ratings  # (n_ratings,), by place and not centred
    cdef const int64_t[::1] item_starts
    cdef const int32_t[:, ::1] by_item  # (n_ratings,) ListEntries
    # Each item's raters with long lists once more, in order of user.
    cdef const int64_t[::1] long_starts
    cdef const int32_t[:, ::1] long_by_item  # (n_long_ratings,) ListEntries
    cdef const float[::1] long_ratings  # (n_long_ratings,), not centred
    cdef double usual_long_raters  # of the item of a random rating
    cdef const int64_t[::1] run_lengths  # by place
    cdef const int64_t[::1] n_runs  # (n_users,)
    # (n_users,): bounds on each user's centred ratings
    cdef const float[::1] lowest
    cdef const float[::1] highest
    cdef object item_costs  # (n_items,): about how many steps it takes to make each the target
    cdef Py_ssize_t k
    cdef double shrinkage

    def __cinit__(
        self, users, items, ratings, user_means, n_items, Py_ssize_t k, double shrinkage, team
    ):
        n_users = len(user_means)
        require(len(users) == len(items) == len(ratings) > 0 and k > 0, "columns or k")
        require_indexes(users, n_users, "users")
        require_indexes(items, n_items, "items")
        centred = (ratings - user_means[users]).astype(np.float32)
        centred[np.abs(centred) < EPSILON] = 0

        def list_by_user():
            order, starts = grouped(users, n_users)
            long = arrange_long_lists((users, items), centred, n_items, order, starts)
            self.user_starts = starts
            self.by_user = list_entries(items, centred, order)
            self.ratings = ratings[order]
            self.long_starts = long.starts
            self.long_by_item = list_entries(users, centred, long.rows)
            self.long_ratings = ratings[long.rows]
            self.run_lengths = long.run_lengths
            self.n_runs = long.n_runs

        def list_by_item():
            order, self.item_starts = grouped(items, n_items)
            self.by_item = list_entries(users, centred, order)

        team.map(lambda make: make(), [list_by_user, list_by_item])
        self.usual_long_raters = np.diff(self.long_starts) @ np.diff(self.item_starts) / len(items)

        lowest = np.zeros(n_users, np.float32)
        highest = np.zeros(n_users, np.float32)
        np.minimum.at(lowest, users, centred)
        np.maximum.at(highest, users, centred)
        self.lowest = lowest
        self.highest = highest

        lengths = np.diff(self.user_starts)
        rater_costs = np.minimum(lengths, LONG_LIST)[users]
        self.item_costs = np.bincount(items, weights=rater_costs, minlength=n_items)
        self.k = min(k, lengths.max())
        self.shrinkage = shrinkage

    # The users' lists

    cdef inline const ListEntry *rated(self) noexcept nogil:
        return <const ListEntry *> &self.by_user[0, 0]

    cdef inline int64_t n_rated(self, int32_t user) noexcept nogil:
        return self.user_starts[user + 1] - self.user_starts[user]

    cdef inline const ListEntry *long_raters(self) noexcept nogil:
        return <const ListEntry *> &self.long_by_item[0, 0]

    cdef inline int64_t first_long_rater(self, int32_t item, int32_t user) noexcept nogil:
        """Where the item's raters with long lists reach this user, by binary search."""
        cdef const ListEntry *raters = self.long_raters()
        cdef int64_t low = self.long_starts[item]
        cdef int64_t high = self.long_starts[item + 1]
        cdef int64_t middle
        while low < high:
            middle = (low + high) // 2
            if raters[middle].other < user:
                low = middle + 1
            else:
                high = middle
        return low

    # The overlaps of one target

    cdef void set_target(self, Target *target, int32_t item, int32_t n_users) noexcept nogil:
        """Sum the overlaps of `item`, over its raters below `n_users`.

        Those with long lists are deferred.
        """
        cdef const ListEntry *raters = <const ListEntry *> &self.by_item[0, 0]
        cdef int64_t n
        cdef int32_t rater
        for n in range(target.n_touched):
            target.overlaps[target.touched[n]] = Overlap(0, 0, 0, 0)
        target.item = item
        target.n_touched = 0
        target.deferred = self.long_raters() + self.long_starts[item]
        target.n_deferred = self.first_long_rater(item, n_users) - self.long_starts[item]
        for n in range(self.item_starts[item], self.item_starts[item + 1]):
            rater = raters[n].other
            if rater < n_users and self.n_rated(rater) <= LONG_LIST:
                self.add_rater(target, rater, raters[n].centred)

    cdef void add_rater(self, Target *target, int32_t rater, double centred) noexcept nogil:
        """Add one rater, given their centred rating of the target, to the overlaps."""
        cdef const ListEntry *rated = self.rated()
        cdef int64_t n_touched = target.n_touched
        cdef int64_t place
        cdef Overlap *overlap
        for place in range(self.user_starts[rater], self.user_starts[rater + 1]):
            overlap = target.overlaps + rated[place].other
            # Written always and kept only if new, since a branch here would often be missed.
            target.touched[n_touched] = rated[place].other
            n_touched += overlap.n_users == 0
            add_to_overlap(overlap, centred, rated[place].centred)
        target.n_touched = n_touched

    cdef void stop_deferring(self, Target *target) noexcept nogil:
        """Those raters come last in the sums either way, so the sums stay identical."""
        cdef Py_ssize_t n
        for n in range(target.n_deferred):
            self.add_rater(target, target.deferred[n].other, target.deferred[n].centred)
        target.n_deferred = 0

    cdef bint pays_to_defer(
        self, const Target *target, const int32_t *users, Py_ssize_t n_users
    ) noexcept nogil:
        """Whether these users' predictions take fewer steps than reading the deferred lists."""
        cdef int64_t steps_to_read = 0
        cdef int64_t n_offers = 0
        cdef int64_t n_rated
        cdef Py_ssize_t n
        for n in range(target.n_deferred):
            steps_to_read += self.n_rated(target.deferred[n].other)
        for n in range(n_users):
            n_rated = self.n_rated(users[n])
            if n_rated > LONG_LIST:
                n_offers += min(n_rated, target.n_touched + self.n_runs[users[n]] + self.k)
            else:
                n_offers += n_rated
        cdef double matches_per_offer = target.n_deferred + self.usual_long_raters
        return n_offers * matches_per_offer * STEPS_PER_MATCH < steps_to_read

    cdef inline void add_deferred_raters(
        self, Overlap *overlap, const Target *target, int32_t item
    ) noexcept nogil:
        """Complete one item's overlap, by merging its raters with the deferred ones."""
        cdef const ListEntry *raters = self.long_raters()
        cdef int64_t first = self.long_starts[item]
        cdef int64_t stop = self.long_starts[item + 1]
        cdef int64_t n, match
        for n in range(target.n_deferred):
            while first < stop and raters[first].other < target.deferred[n].other:
                first += 1
            match = first  # a user may have rated an item more than once
            while match < stop and raters[match].other == target.deferred[n].other:
                add_to_overlap(overlap, target.deferred[n].centred, raters[match].centred)
                match += 1

    # The neighbours of one pair

    cdef inline Outcome offer(
        self, Heap *heap, const Target *target, int32_t item, const float *rating
    ) noexcept nogil:
        """Offer the heap an item and the user's rating of it, which is read only if need be."""
        cdef Overlap overlap = target.overlaps[item]
        if target.n_deferred:
            self.add_deferred_raters(&overlap, target, item)
        if not overlap.product > EPSILON or item == target.item or item >= target.n_items:
            return NOT_ALIKE

        cdef double cosine = overlap.product / sqrt(overlap.target_square * overlap.other_square)
        cdef double support = overlap.n_users / (overlap.n_users + self.shrinkage)
        cdef Neighbour candidate = Neighbour(
            similarity=cosine * support, item=item, rating=rating[0]
        )
        if heap.size < self.k:
            heap.neighbours[heap.size] = candidate
            heap.size += 1
            if heap.size == self.k:
                heapify(heap.neighbours, heap.size)
        elif weaker(heap.neighbours[0], candidate):
            replace_weakest(heap.neighbours, heap.size, candidate)
        else:
            return TOO_WEAK
        return KEPT

    cdef void choose_neighbours(
        self, Heap *heap, const Target *target, int32_t user
    ) noexcept nogil:
        """Fill the heap with the user's k items that are most like the target."""
        cdef const ListEntry *rated = self.rated()
        cdef int64_t place
        heap.size = 0
        if self.n_rated(user) > LONG_LIST:
            self.offer_touched(heap, target, user)
            if target.n_deferred:
                self.offer_untouched(heap, target, user)
            return
        for place in range(self.user_starts[user], self.user_starts[user + 1]):
            self.offer(heap, target, rated[place].other, &self.ratings[place])

    cdef void offer_touched(self, Heap *heap, const Target *target, int32_t user) noexcept nogil:
        """Offer the items of a long list that have an overlap, found in the cheaper of two ways."""
        cdef const ListEntry *rated = self.rated()
        cdef const ListEntry *raters = self.long_raters()
        cdef int64_t n, place, match
        cdef int32_t item
        if target.n_touched * STEPS_PER_SEARCH >= self.n_rated(user):
            for place in range(self.user_starts[user], self.user_starts[user + 1]):
                if target.overlaps[rated[place].other].n_users:
                    self.offer(heap, target, rated[place].other, &self.ratings[place])
            return
        for n in range(target.n_touched):
            item = target.touched[n]
            match = self.first_long_rater(item, user)
            while match < self.long_starts[item + 1] and raters[match].other == user:
                self.offer(heap, target, item, &self.long_ratings[match])
                match += 1

    cdef void offer_untouched(self, Heap *heap, const Target *target, int32_t user) noexcept nogil:
        """Offer the items of a long list that share only deferred raters with the target.

        Those of one run are equally like it, and ties go to the lowest numbers. So once one is
        refused, the rest would be. Only a run of sole items mixes likes with unlikes.
        """
        cdef const ListEntry *rated = self.rated()
        cdef int64_t stop = self.user_starts[user]
        cdef int64_t first, place
        cdef int32_t item
        cdef bint is_sole
        cdef Outcome outcome
        while stop < self.user_starts[user + 1]:
            first = stop
            stop += self.run_lengths[first]
            item = rated[first].other
            is_sole = self.long_starts[item + 1] - self.long_starts[item] == 1
            if is_sole and not self.may_have_sole_neighbour(target, user):
                continue
            for place in range(first, stop):
                item = rated[place].other
                if target.overlaps[item].n_users or item == target.item:
                    continue
                outcome = self.offer(heap, target, item, &self.ratings[place])
                if outcome == TOO_WEAK or (outcome == NOT_ALIKE and not is_sole):
                    break

    cdef bint may_have_sole_neighbour(self, const Target *target, int32_t user) noexcept nogil:
        """Whether this one user's ratings could make an item like the target."""
        cdef double centred = 0
        cdef Py_ssize_t n
        for n in range(target.n_deferred):
            if target.deferred[n].other == user:
                centred += target.deferred[n].centred
        return max(centred * self.lowest[user], centred * self.highest[user]) > EPSILON

    # Calls from Python

    cdef check_pairs(self, users, items):
        require(len(users) == len(items), "columns are uneven")
        require_indexes(users, self.user_starts.shape[0] - 1, "users")
        require_indexes(items, self.item_starts.shape[0] - 1, "items")

    cdef _Scratch new_scratch(self, int32_t counted_items):
        return _Scratch(self.item_starts.shape[0] - 1, counted_items, self.k)

    def averages(self, users, items, sizes, team):
        """Each pair's similarity-weighted rating over its neighbours, or NaN if it has none."""
        self.check_pairs(users, items)
        # In order of item, each item is made the target once.
        order, _ = grouped(items, len(self.item_costs))
        users = users[order]
        items = items[order]

        def average(task):
            return self._sorted_averages(users[task], items[task], sizes)

        tasks = self.cut_into_tasks(users, items)
        averages = np.empty(len(order))
        averages[order] = np.concatenate(team.map(average, tasks))
        return averages

    cdef list cut_into_tasks(self, users, items):
        """Slices of about equal work, for pairs in order of item."""
        starts = np.asarray(self.user_starts)
        is_new_target = np.diff(items, prepend=-1) > 0
        costs = np.minimum(starts[users + 1] - starts[users], LONG_LIST)
        costs = costs + self.item_costs[items] * is_new_target
        cost_before = np.r_[0, np.cumsum(costs + 1)]
        task_cost = max(STEPS_PER_TASK, LEAST_STEPS_PER_ITEM * len(self.item_costs))
        n_tasks = 1 + int(cost_before[len(users)] // task_cost)
        return [slice(start, stop) for start, stop in even_cuts(cost_before, n_tasks)]

    def _sorted_averages(self, const int32_t[::1] users, const int32_t[::1] items, sizes):
        """One task of `averages`, whose pairs are in order of item."""
        cdef int32_t n_users = sizes[USERS]
        self.check_pairs(users, items)
        averages_array = np.empty(users.shape[0])
        cdef double[::1] averages = averages_array
        cdef _Scratch scratch = self.new_scratch(sizes[ITEMS])
        cdef Target *target = &scratch.target
        cdef Heap *heap = &scratch.heap
        cdef Py_ssize_t stop = 0  # of the target's pairs
        cdef Py_ssize_t n
        with nogil:
            for n in range(users.shape[0]):
                if n == stop:
                    while stop < items.shape[0] and items[stop] == items[n]:
                        stop += 1
                    self.set_target(target, items[n], n_users)
                    if not self.pays_to_defer(target, &users[n], stop - n):
                        self.stop_deferring(target)
                self.choose_neighbours(heap, target, users[n])
                # The order of a long list's offers can vary, and that of the sum must not.
                if self.n_rated(users[n]) > LONG_LIST:
                    qsort(heap.neighbours, heap.size, sizeof(Neighbour), compare_items)
                averages[n] = weighted_rating(heap)
        return averages_array

    def similarities(self, int32_t item):
        """The similarity of one item to every item."""
        self.check_pairs([0], [item])
        cdef _Scratch scratch = self.new_scratch(self.item_starts.shape[0] - 1)
        self.set_target(&scratch.target, item, self.user_starts.shape[0] - 1)
        self.stop_deferring(&scratch.target)
        product, target_square, other_square, n_users = scratch.overlaps.T
        divisor = np.sqrt(target_square * other_square) * (n_users + self.shrinkage)
        similarities = np.zeros(len(product))
        return np.divide(product * n_users, divisor, out=similarities, where=product > EPSILON)

    def nearest(self, int32_t user, int32_t item, sizes):
        """One pair's neighbours, strongest first: their items, similarities and ratings."""
        self.check_pairs([user], [item])
        cdef _Scratch scratch = self.new_scratch(sizes[ITEMS])
        self.set_target(&scratch.target, item, sizes[USERS])
        if not self.pays_to_defer(&scratch.target, &user, 1):
            self.stop_deferring(&scratch.target)
        self.choose_neighbours(&scratch.heap, &scratch.target, user)
        found = scratch.neighbours[:scratch.heap.size]
        found = found[np.argsort(-found[:, SIMILARITY], kind="stable")]
        return found.view(np.int32)[:, ITEM], found[:, SIMILARITY], found[:, RATING]
