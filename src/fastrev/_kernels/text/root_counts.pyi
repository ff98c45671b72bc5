"""Products with the sparse matrix X of the square roots of some documents' word counts."""

from fastrev._kernels.text.document_bags import DocumentBags
from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool

class RootCounts:
    """X, which has a row for each of some documents and a column for each word.

    Results are identical at any thread count.

    Parameters
    ----------
    bags : DocumentBags
    documents : ndarray of shape (n_rows,)
        The documents, in rising order.
    team : ThreadPool
    """

    shape: tuple[int, int]

    def __init__(self, bags: DocumentBags, documents: Int64s, team: ThreadPool) -> None: ...
    def by_word(self, of_documents: Float32s) -> Float32s:
        """X^T @ of_documents, for a table of shape (n_rows, width)."""

    def by_document(self, of_words: Float32s) -> Float32s:
        """X @ of_words, for a table of shape (n_words, width)."""
