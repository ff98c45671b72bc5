"""Item neighbours by adjusted cosine, one target item at a time. No similarity is ever stored.

To predict a pair, `set_target` sums the overlaps of its item with all the others, and
`choose_neighbours` then keeps the k most similar of the items that its user rated.

A user with a large share of the ratings would make the work quadratic in two ways. Their list
would be read for every item in it, so a target's busiest rater is deferred: their list is
searched for the few items that matter instead. It would also be read for each of their own
predictions, so those start from the items that overlap the target. Neither changes a result.
"""

cimport cython
from libc.math cimport NAN, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes
from fastrev._kernels.common.codes import grouped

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
# A user with more ratings than this has a long list, which is sorted by item and can be searched.
cdef int64_t LONG_LIST = 1024
# Work is counted in steps, each the reading of one entry of a list in order.
cdef int64_t STEPS_PER_SEARCH = 16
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
    int32_t deferred  # a rater who is left out of `overlaps` and looked up instead, or -1

# The best neighbours so far. They are in heap order once there are k of them.
cdef struct Heap:
    Neighbour *neighbours
    Py_ssize_t size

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


def _rating_lists(ids, other_ids, centred, n_ids, searchable):
    """Each id's list of ratings. If they must be `searchable`, long ones are sorted by other id.

    Returns the row of each entry, where each list starts, and the ListEntries as int32 pairs.
    """
    order, starts = grouped(ids, n_ids)
    if searchable:
        for long_id in np.flatnonzero(np.diff(starts) > LONG_LIST):
            rows = order[starts[long_id]:starts[long_id + 1]]
            rows[:] = rows[np.argsort(other_ids[rows], kind="stable")]
    entries = np.stack([other_ids[order], centred[order].view(np.int32)], axis=1)
    return order, starts, entries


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
            deferred=-1,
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
            return _rating_lists(users, items, centred, n_users, searchable=True)

        def list_by_item():
            return _rating_lists(items, users, centred, n_items, searchable=False)

        user_lists, item_lists = team.map(lambda make: make(), [list_by_user, list_by_item])
        order, user_starts, self.by_user = user_lists
        _, self.item_starts, self.by_item = item_lists
        self.user_starts = user_starts
        self.ratings = ratings[order]

        lowest = np.zeros(n_users, np.float32)
        highest = np.zeros(n_users, np.float32)
        np.minimum.at(lowest, users, centred)
        np.maximum.at(highest, users, centred)
        self.lowest = lowest
        self.highest = highest

        lengths = np.diff(user_starts)
        rater_costs = np.minimum(lengths, LONG_LIST)[users]
        self.item_costs = np.bincount(items, weights=rater_costs, minlength=n_items)
        self.k = min(k, lengths.max())
        self.shrinkage = shrinkage

    # The users' lists

    cdef inline const ListEntry *rated(self) noexcept nogil:
        return <const ListEntry *> &self.by_user[0, 0]

    cdef inline int64_t n_rated(self, int32_t user) noexcept nogil:
        return self.user_starts[user + 1] - self.user_starts[user]

    cdef inline int64_t find(self, int32_t user, int32_t item) noexcept nogil:
        """The place of the item in a long list, or -1, by binary search."""
        cdef const ListEntry *rated = self.rated()
        cdef int64_t low = self.user_starts[user]
        cdef int64_t high = self.user_starts[user + 1]
        cdef int64_t middle
        while low < high:
            middle = (low + high) // 2
            if rated[middle].other == item:
                return middle
            if rated[middle].other < item:
                low = middle + 1
            else:
                high = middle
        return -1

    # The overlaps of one target

    cdef void set_target(self, Target *target, int32_t item, int32_t n_users) noexcept nogil:
        """Sum the overlaps of `item`, over its raters below `n_users`.

        The busiest of them is deferred, if their list is long.
        """
        cdef const ListEntry *raters = <const ListEntry *> &self.by_item[0, 0]
        cdef int64_t longest = LONG_LIST
        cdef int64_t n
        cdef int32_t rater
        for n in range(target.n_touched):
            target.overlaps[target.touched[n]] = Overlap(0, 0, 0, 0)
        target.item = item
        target.n_touched = 0
        target.deferred = -1
        for n in range(self.item_starts[item], self.item_starts[item + 1]):
            rater = raters[n].other
            if rater < n_users and self.n_rated(rater) > longest:
                target.deferred = rater
                longest = self.n_rated(rater)
        for n in range(self.item_starts[item], self.item_starts[item + 1]):
            rater = raters[n].other
            if rater < n_users and rater != target.deferred:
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

    cdef double deferred_rating(self, const Target *target) noexcept nogil:
        """The deferred rater's centred rating of the target."""
        if target.deferred < 0:
            return 0
        return self.rated()[self.find(target.deferred, target.item)].centred

    cdef void add_deferred_rater(self, Target *target) noexcept nogil:
        """Stop deferring. That rater comes last in the sums either way, so they stay identical."""
        if target.deferred >= 0:
            self.add_rater(target, target.deferred, self.deferred_rating(target))
            target.deferred = -1

    # The neighbours of one pair

    cdef inline bint offer(
        self, Heap *heap, const Target *target, int32_t user, int64_t place, double deferred_rating
    ) noexcept nogil:
        """Offer the heap the user's rating at `place`; return whether it can be a neighbour."""
        cdef const ListEntry *rated = self.rated()
        cdef int32_t item = rated[place].other
        cdef Overlap overlap = target.overlaps[item]
        cdef int64_t deferred_place
        if target.deferred >= 0:
            deferred_place = place if user == target.deferred else self.find(target.deferred, item)
            if deferred_place >= 0:
                add_to_overlap(&overlap, deferred_rating, rated[deferred_place].centred)
        if not overlap.product > EPSILON or item == target.item or item >= target.n_items:
            return False

        cdef double cosine = overlap.product / sqrt(overlap.target_square * overlap.other_square)
        cdef double support = overlap.n_users / (overlap.n_users + self.shrinkage)
        cdef Neighbour candidate = Neighbour(
            similarity=cosine * support, item=item, rating=self.ratings[place]
        )
        if heap.size < self.k:
            heap.neighbours[heap.size] = candidate
            heap.size += 1
            if heap.size == self.k:
                heapify(heap.neighbours, heap.size)
        elif weaker(heap.neighbours[0], candidate):
            replace_weakest(heap.neighbours, heap.size, candidate)
        return True

    cdef void choose_neighbours(
        self, Heap *heap, const Target *target, int32_t user
    ) noexcept nogil:
        """Fill the heap with the user's k items that are most like the target."""
        cdef double deferred_rating = self.deferred_rating(target)
        cdef bint another_is_deferred = target.deferred >= 0 and target.deferred != user
        cdef int64_t place
        heap.size = 0
        if self.n_rated(user) > LONG_LIST and not another_is_deferred:
            self.offer_long_list(heap, target, user, deferred_rating)
            return
        for place in range(self.user_starts[user], self.user_starts[user + 1]):
            self.offer(heap, target, user, place, deferred_rating)

    cdef void offer_long_list(
        self, Heap *heap, const Target *target, int32_t user, double deferred_rating
    ) noexcept nogil:
        """Offer only those of the user's items that can matter. No one else may be deferred."""
        cdef const ListEntry *rated = self.rated()
        cdef const Overlap *overlaps = target.overlaps
        cdef int64_t first = self.user_starts[user]
        cdef int64_t stop = self.user_starts[user + 1]
        cdef int64_t n, place
        # First the items that have an overlap, found in the cheaper of two ways.
        if target.n_touched * STEPS_PER_SEARCH < stop - first:
            for n in range(target.n_touched):
                place = self.find(user, target.touched[n])
                if place >= 0:
                    self.offer(heap, target, user, place, deferred_rating)
        else:
            for place in range(first, stop):
                if overlaps[rated[place].other].n_users:
                    self.offer(heap, target, user, place, deferred_rating)

        # Items that share only this user with the target are all equally like it. Ties go to the
        # lowest numbers, so the first k are enough.
        cdef double largest_product = max(
            deferred_rating * self.lowest[user], deferred_rating * self.highest[user]
        )
        cdef Py_ssize_t n_offered = 0
        if largest_product > EPSILON:
            for place in range(first, stop):
                if not overlaps[rated[place].other].n_users:
                    n_offered += self.offer(heap, target, user, place, deferred_rating)
                    if n_offered == self.k:
                        return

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
        cdef int64_t n_searches = 0  # of the deferred rater's list, for this target
        cdef Py_ssize_t n
        with nogil:
            for n in range(users.shape[0]):
                if items[n] != target.item:
                    self.set_target(target, items[n], n_users)
                    n_searches = 0
                # Deferring ends once searching that rater's list would cost more than reading it.
                if target.deferred >= 0 and target.deferred != users[n]:
                    n_searches += self.n_rated(users[n])
                    if n_searches * STEPS_PER_SEARCH > self.n_rated(target.deferred):
                        self.add_deferred_rater(target)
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
        self.add_deferred_rater(&scratch.target)
        product, target_square, other_square, n_users = scratch.overlaps.T
        divisor = np.sqrt(target_square * other_square) * (n_users + self.shrinkage)
        similarities = np.zeros(len(product))
        return np.divide(product * n_users, divisor, out=similarities, where=product > EPSILON)

    def nearest(self, int32_t user, int32_t item, sizes):
        """One pair's neighbours, strongest first: their items, similarities and ratings."""
        self.check_pairs([user], [item])
        cdef _Scratch scratch = self.new_scratch(sizes[ITEMS])
        self.set_target(&scratch.target, item, sizes[USERS])
        self.choose_neighbours(&scratch.heap, &scratch.target, user)
        found = scratch.neighbours[:scratch.heap.size]
        found = found[np.argsort(-found[:, SIMILARITY], kind="stable")]
        return found.view(np.int32)[:, ITEM], found[:, SIMILARITY], found[:, RATING]
