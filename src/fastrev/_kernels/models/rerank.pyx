"""Ranker's two stages for one user at a time: the shortlist, its features and their scores."""

from libc.math cimport INFINITY, logf
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from fastrev._kernels.common.cpu cimport use_avx2
from fastrev._kernels.models.tables cimport (
    HISTORY_COLUMNS, KEYWORD_COLUMNS, NEIGHBOUR_COLUMNS, HeapEntry, Links, LinksView, Vectors,
    VectorsView,
)

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes

cdef extern from "rerank.h" nogil:
    enum:
        PLACES, LINK_SIGNALS, N_ITEM_FACTS, FEATURES, HIDDEN, FIRST_STAGE
    ctypedef struct Graph:
        int64_t n_items
        int64_t n_ranked
        LinksView histories, neighbours, keywords, postings
        const float *degrees
        const float *priors
        const int32_t *by_prior
        const float *signal_weights
    ctypedef struct Tables:
        Graph graph
        VectorsView spectral, periods, item_texts, audiences, user_texts
        const float *item_facts
    ctypedef struct Walk:
        int32_t *slots
        int32_t *items
        void *signals
        float *word_weights
        int32_t *words
        float *scores
        HeapEntry[PLACES] shortlist
        int64_t n_shortlisted
    ctypedef struct Query:
        float[PLACES][FEATURES] rows
    ctypedef struct Network:
        pass
    ctypedef struct UserJob:
        const Tables *tables
        const Network *network
        float future_weight
        Walk *walk
        Query *query
        int32_t user
        int32_t *listed
        float *listed_features
        double *listed_scores
        int64_t n_further
        const int32_t *items
        float *features
        double *scores
        uint8_t *is_listed
    double serve_user(UserJob *job, bint avx2)
    void start_walk(const Graph *graph, Walk *walk, int32_t user)
    void end_walk(const Graph *graph, Walk *walk, int32_t user)
    void describe_user(const Tables *tables, const Walk *walk, int32_t user, Query *query)
    void describe_shortlist(const Tables *tables, const Walk *walk, Query *query)

cdef extern from * nogil:
    "DISPATCH_CYTHON(run_sampling)"
    double run_sampling(void *job, bint avx2)

cdef enum:
    # The item at rank r is sampled in proportion to 1 / (r + this), since the first are the rivals.
    RANK_OFFSET = 15
    ABSENT = -10000

ABSENT_OFFSET = ABSENT
N_PLACES = PLACES
N_FEATURES = FEATURES
N_HIDDEN = HIDDEN
NETWORK_SIZE = sizeof(Network) // sizeof(float)


# One user's sampled shortlist. `Scorer.sample_lists` describes the arrays.
ctypedef struct SamplingJob:
    const Tables *tables
    Walk *walk
    Query *query
    LinksView answers
    int32_t user
    int64_t length
    const double *draws  # (PLACES,)
    float *features  # (length, FEATURES)
    float *gains  # (length,)
    float *offsets  # (length,)


cdef inline bint find_gains(SamplingJob job, float *gains) noexcept nogil:
    """Write the gain of each place in the shortlist, and return whether any has one."""
    cdef bint has_gain = False
    cdef int64_t at, place
    memset(gains, 0, PLACES * sizeof(float))
    for at in range(job.answers.starts[job.user], job.answers.starts[job.user + 1]):
        for place in range(job.walk.n_shortlisted):
            if job.walk.shortlist[place].index == job.answers.targets[at]:
                gains[place] = job.answers.values[at]
                has_gain = True
    return has_gain


cdef inline int32_t rank_of(const float *values, int32_t size, int32_t place) noexcept nogil:
    """Its position in a stable sort by falling value. For so few, counting is quicker."""
    cdef int32_t rank = 0
    cdef int32_t n
    for n in range(size):
        rank += (values[n] > values[place]) | ((values[n] == values[place]) & (n < place))
    return rank


cdef inline void write_sample(SamplingJob job, const float *gains) noexcept nogil:
    """Priority sampling (Duffield, Lund and Thorup, 2007), in which the answers always win."""
    cdef int32_t size = job.walk.n_shortlisted
    cdef float[PLACES] scores, weights, priorities
    cdef int32_t[PLACES] ranks
    cdef float threshold = 0
    cdef int32_t place, rank
    for place in range(size):
        scores[place] = job.query.rows[place][<int>FIRST_STAGE]
    for place in range(size):
        rank = rank_of(scores, size, place)
        weights[place] = 1e20 if gains[place] > 0 else 1.0 / (rank + RANK_OFFSET)
        priorities[place] = weights[place] / (1 - job.draws[place])
    for place in range(size):
        ranks[place] = rank_of(priorities, size, place)
        if ranks[place] == job.length:
            threshold = priorities[place]

    for place in range(size):
        rank = ranks[place]
        if rank < job.length:
            memcpy(job.features + rank * FEATURES, job.query.rows[place], FEATURES * sizeof(float))
            job.gains[rank] = gains[place]
            job.offsets[rank] = 0 if gains[place] > 0 else logf(max(threshold / weights[place], 1))
    for rank in range(size, job.length):
        memset(job.features + rank * FEATURES, 0, FEATURES * sizeof(float))
        job.gains[rank] = 0
        job.offsets[rank] = ABSENT


cdef inline double sampling_body "run_sampling_body"(void *task) noexcept nogil:
    """Return 1 if the shortlist holds an answer. Only then are its features worked out."""
    cdef SamplingJob job = (<SamplingJob *>task)[0]
    cdef float[PLACES] gains
    start_walk(&job.tables.graph, job.walk, job.user)
    cdef bint is_useful = find_gains(job, gains)
    if is_useful:
        describe_user(job.tables, job.walk, job.user, job.query)
        describe_shortlist(job.tables, job.walk, job.query)
        write_sample(job, gains)
    end_walk(&job.tables.graph, job.walk, job.user)
    return is_useful


cdef class _Scratch:
    """What one thread writes to while it serves a user."""

    cdef Walk walk
    cdef Query query
    cdef object arrays

    def __cinit__(self, n_items, n_words):
        cdef int32_t[::1] slots = np.zeros(n_items, np.int32)
        cdef int32_t[::1] items = np.empty(n_items + 2, np.int32)
        cdef float[:, ::1] signals = aligned_zeros(n_items + 1, LINK_SIGNALS)
        cdef float[::1] word_weights = np.zeros(n_words, np.float32)
        cdef int32_t[::1] words = np.empty(n_words + 1, np.int32)
        cdef float[::1] scores = np.empty(max(n_items, n_words) + 1, np.float32)
        self.arrays = slots, items, signals, word_weights, words, scores
        self.walk.scores = &scores[0]
        self.walk.slots = &slots[0]
        self.walk.items = &items[0]
        self.walk.signals = <void *>&signals[0, 0]
        self.walk.word_weights = &word_weights[0]
        self.walk.words = &words[0]


cdef class Scorer:
    """Checked tables, from which any number of threads may shortlist and score at once."""

    cdef Tables tables
    cdef const Network *network
    cdef float future_weight
    cdef Py_ssize_t n_users, n_words
    cdef object borrowed  # keeps alive all that the pointers point into
    cdef list idle_scratch

    def __cinit__(
        self,
        *,
        Links histories not None,
        Links neighbours not None,
        Links keywords not None,
        Links postings not None,
        Vectors spectral not None,
        Vectors periods not None,
        Vectors item_texts not None,
        Vectors audiences not None,
        Vectors user_texts not None,
        const float[:, ::1] item_facts not None,
        const float[::1] degrees not None,
        const float[::1] priors not None,
        const int32_t[::1] by_prior not None,
        const float[::1] signal_weights not None,
        const float[::1] network,
        float future_weight,
    ):
        n_items = len(degrees)
        self.n_users = histories.n_sources
        self.n_words = postings.n_sources
        require(len(priors) == len(item_facts) == n_items >= len(by_prior), "the items' arrays")
        require(item_facts.shape[1] == N_ITEM_FACTS, "the number of facts")
        require(len(signal_weights) == LINK_SIGNALS, "the number of weights")
        require_indexes(by_prior, len(by_prior), "by_prior")
        require(network is None or len(network) == NETWORK_SIZE, "the network's size")
        self.tables.graph = Graph(
            n_items=n_items,
            n_ranked=len(by_prior),
            histories=histories.view_of_shape(self.n_users, n_items, HISTORY_COLUMNS),
            neighbours=neighbours.view_of_shape(n_items, n_items, NEIGHBOUR_COLUMNS),
            keywords=keywords.view_of_shape(n_items, self.n_words, KEYWORD_COLUMNS),
            postings=postings.view_of_shape(self.n_words, n_items, 1),
            degrees=&degrees[0],
            priors=&priors[0],
            by_prior=&by_prior[0],
            signal_weights=&signal_weights[0],
        )
        self.tables.spectral = spectral.view_of_length(n_items)
        self.tables.periods = periods.view_of_length(n_items)
        self.tables.item_texts = item_texts.view_of_length(n_items)
        self.tables.audiences = audiences.view_of_length(n_items)
        self.tables.user_texts = user_texts.view_of_length(self.n_users)
        self.tables.item_facts = &item_facts[0, 0]
        if network is not None:
            self.network = <const Network *>&network[0]
        self.future_weight = future_weight
        self.borrowed = (
            (histories, neighbours, keywords, postings),
            (spectral, periods, item_texts, audiences, user_texts),
            (item_facts, degrees, priors, by_prior, signal_weights, network),
        )
        self.idle_scratch = []

    cdef _Scratch _take_scratch(self):
        try:
            return self.idle_scratch.pop()
        except IndexError:
            return _Scratch(self.tables.graph.n_items, self.n_words)

    cdef UserJob _job(self, _Scratch scratch):
        """A job that writes nothing yet."""
        return UserJob(
            tables=&self.tables,
            network=self.network,
            future_weight=self.future_weight,
            walk=&scratch.walk,
            query=&scratch.query,
            user=0,
            listed=NULL,
            listed_features=NULL,
            listed_scores=NULL,
            n_further=0,
            items=NULL,
            features=NULL,
            scores=NULL,
            is_listed=NULL,
        )

    def shortlists(self, const int32_t[::1] users not None, *, bint with_features=False):
        """Each user's shortlist, with its scores or else its features."""
        cdef Py_ssize_t n_users = users.shape[0]
        cdef Py_ssize_t n, place
        # Checked and filled here, since NumPy's calls would cost a fifth of one user's list.
        for n in range(n_users):
            if not 0 <= users[n] < self.n_users:
                require(False, "users are out of range")
        require(with_features or self.network != NULL, "there is no network")
        items = np.empty((n_users, PLACES), np.int32)
        scores = np.empty((n_users, PLACES))
        features = np.zeros((n_users, PLACES, FEATURES), np.float32) if with_features else None
        cdef int32_t[:, ::1] c_items = items
        cdef double[:, ::1] c_scores = scores
        cdef float[:, :, ::1] c_features = features
        cdef _Scratch scratch = self._take_scratch()
        cdef UserJob job = self._job(scratch)
        with nogil:
            for n in range(n_users):
                for place in range(PLACES):
                    c_items[n, place] = -1
                    c_scores[n, place] = -INFINITY
                job.user = users[n]
                job.listed = &c_items[n, 0]
                job.listed_scores = &c_scores[n, 0]
                if with_features:
                    job.listed_features = &c_features[n, 0, 0]
                serve_user(&job, use_avx2())
        self.idle_scratch.append(scratch)
        return items, features if with_features else scores

    def sample_lists(
        self,
        const int32_t[::1] users not None,
        Links answers not None,
        const double[:, ::1] draws not None,
        float[:, :, ::1] features not None,
        float[:, ::1] gains not None,
        float[:, ::1] offsets not None,
    ):
        """Write a sample of each shortlist that holds an answer, and return how many do."""
        shape = len(users), gains.shape[1]
        require_indexes(users, self.n_users, "users")
        require(np.shape(draws) == (len(users), PLACES), "each place needs a draw")
        require(np.shape(gains) == np.shape(offsets) == shape, "the lists' shapes")
        require(np.shape(features) == (*shape, FEATURES), "features")
        cdef _Scratch scratch = self._take_scratch()
        cdef SamplingJob job
        job.tables = &self.tables
        job.walk = &scratch.walk
        job.query = &scratch.query
        job.answers = answers.view_of_shape(self.n_users, self.tables.graph.n_items, 1)
        job.length = gains.shape[1]
        cdef Py_ssize_t n_lists = 0
        cdef Py_ssize_t n
        with nogil:
            for n in range(users.shape[0]):
                job.user = users[n]
                job.draws = &draws[n_lists, 0]
                job.features = &features[n_lists, 0, 0]
                job.gains = &gains[n_lists, 0]
                job.offsets = &offsets[n_lists, 0]
                n_lists += run_sampling(&job, use_avx2()) > 0
        self.idle_scratch.append(scratch)
        return n_lists

    def score_pairs(
        self,
        const int32_t[::1] users not None,
        const int32_t[::1] items not None,
        float[:, ::1] features=None,
    ):
        """The score of each pair, and whether the item is shortlisted or is the user's own."""
        cdef Py_ssize_t n_pairs = len(users)
        require(len(items) == n_pairs and self.network != NULL, "pairs, or the network")
        require(features is None or np.shape(features) == (n_pairs, FEATURES), "features")
        require_indexes(users, self.n_users, "users")
        require_indexes(items, self.tables.graph.n_items, "items")
        scores = np.empty(n_pairs)
        is_listed = np.empty(n_pairs, np.uint8)
        cdef double[::1] c_scores = scores
        cdef uint8_t[::1] c_is_listed = is_listed
        cdef _Scratch scratch = self._take_scratch()
        cdef UserJob job = self._job(scratch)
        cdef Py_ssize_t first = 0
        with nogil:
            while first < n_pairs:
                job.user = users[first]
                job.n_further = 1
                while first + job.n_further < n_pairs and users[first + job.n_further] == job.user:
                    job.n_further += 1
                job.items = &items[first]
                job.scores = &c_scores[first]
                job.is_listed = &c_is_listed[first]
                if features is not None:
                    job.features = &features[first, 0]
                serve_user(&job, use_avx2())
                first += job.n_further
        self.idle_scratch.append(scratch)
        return scores, is_listed.view(bool)

    def score_features(self, int32_t user, float[:, ::1] features not None):
        """The scores that items with these features would have for the user."""
        require(0 <= user < self.n_users and self.network != NULL, "the user, or the network")
        require(features.shape[1] == FEATURES, "features")
        scores = np.empty(len(features))
        cdef double[::1] c_scores = scores
        cdef _Scratch scratch = self._take_scratch()
        cdef UserJob job = self._job(scratch)
        job.user = user
        job.n_further = len(features)
        job.features = &features[0, 0]
        job.scores = &c_scores[0]
        serve_user(&job, use_avx2())
        self.idle_scratch.append(scratch)
        return scores
