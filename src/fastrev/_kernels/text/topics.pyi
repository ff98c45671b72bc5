"""Topic sampling for documents whose topic proportions and word distributions are given."""

from typing import Any

from numpy.typing import NDArray

from fastrev._kernels.common.crew import Job
from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._utils.arrays import Int32s
from fastrev._utils.threads import ThreadPool

class TopicDraws(Job):
    """The job of drawing each token's topic k in proportion to `theta[document, k] * phi[word, k]`.

    No topic is stored per token. Results are identical at any thread count.

    Parameters
    ----------
    bags : DocumentBags
    theta : ndarray of shape (n_documents, n_topics)
    phi : ndarray of shape (n_words, n_topics)
    seed : int
    n_threads : int
        The size of the crew that will run it.
    """

    def __init__(
        self, bags: DocumentBags, theta: NDArray[Any], phi: NDArray[Any], seed: int, n_threads: int
    ) -> None: ...
    def counts(self) -> tuple[Int32s, Int32s]:
        """What was drawn, once the job has run.

        Returns
        -------
        by_document : ndarray of shape (n_documents, n_topics)
            How many of each document's tokens drew each topic.
        by_word : ndarray of shape (n_words, n_topics)
            How many of each word's tokens drew each topic.
        """

def sample_topics(
    bags: DocumentBags, theta: NDArray[Any], phi: NDArray[Any], seed: int, team: ThreadPool
) -> tuple[Int32s, Int32s]:
    """Run a `TopicDraws` on the pool's threads, and return its counts."""
