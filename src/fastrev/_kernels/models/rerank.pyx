"""Ranker's two stages for one user at a time: the shortlist, its features and their scores."""

from libc.stdint cimport int32_t, int64_t, uint8_t

from fastrev._kernels.common.cpu cimport use_avx2
from fastrev._kernels.models.tables cimport (
    HISTORY_COLUMNS, KEYWORD_COLUMNS, NEIGHBOUR_COLUMNS, Links, LinksView, Vectors, VectorsView,
)

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

cdef extern from "rerank.h" nogil:
    enum:
        PLACES, LINK_SIGNALS, N_ITEM_FACTS, FEATURES, HIDDEN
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
    ctypedef struct Query:
        pass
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

N_PLACES = PLACES
N_FEATURES = FEATURES
N_HIDDEN = HIDDEN
NETWORK_SIZE = sizeof(Network) // sizeof(float)


cdef class _Scratch:
    """What one thread writes to while it serves a user."""

    cdef Walk walk
    cdef Query query
    cdef object arrays

    def __cinit__(self, n_items, n_words):
        cdef int32_t[::1] slots = np.zeros(n_items, np.int32)
        cdef int32_t[::1] items = np.empty(n_items + 1, np.int32)
        cdef float[:, ::1] signals = np.empty((n_items + 1, LINK_SIGNALS), np.float32)
        cdef float[::1] word_weights = np.zeros(n_words, np.float32)
        cdef int32_t[::1] words = np.empty(n_words + 1, np.int32)
        self.arrays = slots, items, signals, word_weights, words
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
        require_indexes(users, self.n_users, "users")
        require(with_features or self.network != NULL, "there is no network")
        n_users = len(users)
        items = np.full((n_users, PLACES), -1, np.int32)
        scores = np.full((n_users, PLACES), -np.inf)
        features = np.zeros((n_users if with_features else 0, PLACES, FEATURES), np.float32)
        cdef int32_t[:, ::1] c_items = items
        cdef double[:, ::1] c_scores = scores
        cdef float[:, :, ::1] c_features = features
        cdef _Scratch scratch = self._take_scratch()
        cdef UserJob job = self._job(scratch)
        cdef Py_ssize_t n
        with nogil:
            for n in range(users.shape[0]):
                job.user = users[n]
                job.listed = &c_items[n, 0]
                job.listed_scores = &c_scores[n, 0]
                if with_features:
                    job.listed_features = &c_features[n, 0, 0]
                serve_user(&job, use_avx2())
        self.idle_scratch.append(scratch)
        return items, features if with_features else scores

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
