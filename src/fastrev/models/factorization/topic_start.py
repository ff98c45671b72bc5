"""First topics from a spectral decomposition. From random ones, sampling takes some 60 sweeps."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._kernels.text.root_counts import RootCounts
from fastrev._utils.arrays import Float32s
from fastrev.core.training import Training
from fastrev.models.factorization.topics import softmax

# A larger corpus is represented by a sample of its documents, of about this many tokens.
_MOST_TOKENS = 16_000_000
_POWER_STEPS = 7
_SPARE_DIRECTIONS = 3
_WORD_PSEUDO_COUNT = 0.1


class FirstTopics(NamedTuple):
    """Where a topic sampler starts.

    Attributes
    ----------
    logits : ndarray of shape (n_documents, n_topics)
        Their softmax is theta.
    phi : ndarray of shape (n_words, n_topics)
        Each topic's distribution over the words.
    """

    logits: Float32s
    phi: Float32s


def first_topics(training: Training, bags: DocumentBags, n_topics: int) -> FirstTopics:
    """Give a topic to each of the main directions in which the documents' words differ.

    The counts' square roots are used, which keeps one much repeated word, such as a film's hero,
    from taking a direction. The caller keeps BLAS to one thread.
    """
    rng = training.rng("first topics")
    lengths = bags.document_lengths
    shuffled = rng.permutation(np.flatnonzero(lengths))
    n_within_limit = np.searchsorted(np.cumsum(lengths[shuffled]), _MOST_TOKENS)
    documents = np.sort(shuffled[: n_within_limit + 1])
    roots = RootCounts(bags, documents, training.team)

    logits = np.zeros((len(lengths), n_topics), np.float32)
    logits[documents] = _main_directions(roots, n_topics, rng)
    phi = roots.by_word(softmax(logits[documents])) + _WORD_PSEUDO_COUNT
    return FirstTopics(logits, phi / phi.sum(axis=0))


def _main_directions(roots: RootCounts, n_directions: int, rng: np.random.Generator) -> Float32s:
    """The documents' coordinates in a correspondence analysis, each scaled to a deviation of 1.

    If the documents span too few directions, the others are random.
    """
    n_documents, n_words = roots.shape
    # One more word for each document and word keeps the rarest from deciding a direction.
    document_totals = roots.by_document(np.ones((n_words, 1), np.float32)) + 1
    word_totals = roots.by_word(np.ones((n_documents, 1), np.float32)) + 1
    document_weights: NDArray[Any] = 1 / np.sqrt(document_totals)
    word_weights: NDArray[Any] = 1 / word_totals

    def power_step(basis: Float32s) -> Float32s:
        of_words = word_weights * roots.by_word(document_weights * basis)
        of_documents: Float32s = document_weights * roots.by_document(of_words)
        return of_documents

    width = 1 + n_directions + _SPARE_DIRECTIONS
    stepped = power_step(rng.standard_normal((n_documents, width), np.float32))
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(stepped).Q
        stepped = power_step(basis)
    variances, rotation = np.linalg.eigh(basis.T @ stepped)
    # By falling variance, without the first, which is what all the documents have in common.
    kept = np.flatnonzero(variances > 1e-5)[::-1][1 : 1 + n_directions]
    found = document_weights * (basis @ rotation[:, kept])
    # The end of a direction with the longer tail is the more distinctive one.
    found *= np.where(np.sum(found**3, axis=0) < 0, -1, 1) / (found.std(axis=0) + 1e-20)

    coordinates = rng.standard_normal((n_documents, n_directions), np.float32)
    coordinates[:, : len(kept)] = found
    return coordinates
