"""Topic sampling for documents whose topic proportions and word distributions are given."""

from typing import Any

from numpy.typing import NDArray

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Int32s, Int64s
from fastrev._utils.threads import ThreadPool

class TopicSampler:
    """Holds each document as its distinct words with counts; no topic is stored per token.

    Parameters
    ----------
    spans : Spans
        The texts, with a vocabulary of at most 2^24 words.
    row_ids : ndarray of shape (n_texts,)
        The document that each text belongs to.
    n_documents : int
    team : ThreadPool
    """

    document_lengths: Int64s
    """Each document's number of tokens in the vocabulary, of shape (n_documents,)."""
    word_counts: Int64s
    """Each word's number of tokens, of shape (n_words,)."""

    def __init__(
        self, spans: Spans, row_ids: Int32s, n_documents: int, team: ThreadPool
    ) -> None: ...
    def sample(
        self, theta: NDArray[Any], phi: NDArray[Any], seed: int, team: ThreadPool
    ) -> tuple[Int32s, Int32s]:
        """Draw each token's topic k in proportion to `theta[document, k] * phi[word, k]`.

        Results are identical at any thread count.

        Parameters
        ----------
        theta : ndarray of shape (n_documents, n_topics)
        phi : ndarray of shape (n_words, n_topics)
        seed : int
        team : ThreadPool

        Returns
        -------
        by_document : ndarray of shape (n_documents, n_topics)
            How many of each document's tokens drew each topic.
        by_word : ndarray of shape (n_words, n_topics)
            How many of each word's tokens drew each topic.
        """
