"""A batch of documents packed for the neural models' text layers, with no padding."""

from fastrev._utils.arrays import Float32s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

class Documents:
    """A copy of some documents, in which the distinct words are numbered afresh.

    Every method takes `vectors`, of shape (n_distinct, depth). Its row n is the vector of the
    token `distinct[n]`, and its row 0 must be zeros. No method writes to an argument.

    Parameters
    ----------
    tokens : ndarray of shape (n_tokens,)
        The text. The tokens that the documents hold must be above 0 and below `n_words`.
    spans : ndarray of shape (n_documents, 4)
        The columns are start, length, skip_at and n_skipped. A document is `length` tokens from
        `start` on, and after its first `skip_at` tokens it jumps over `n_skipped`.
    n_words : int
        The number of rows in the table of word vectors.

    Attributes
    ----------
    distinct : ndarray of shape (n_distinct,)
        0, and then the documents' tokens in the order in which they first occur.
    words : memoryview
        The documents end to end, as places in `distinct`, with two zeros before and after each.
    starts : memoryview of shape (n_documents + 1,)
        Where each document starts in `words`.
    """

    distinct: Int64s
    words: memoryview
    starts: memoryview
    def __init__(self, tokens: Int32s, spans: Int64s, n_words: int) -> None: ...
    def pool(
        self, vectors: Float32s, filters: Float32s, team: ThreadPool
    ) -> tuple[Float32s, Int32s]:
        """Convolve with `filters`, of shape (n_filters, 3, depth), and take the maxima.

        Windows run over a document's edges as if it had two zero vectors at each end.

        Returns
        -------
        best : ndarray of shape (n_documents, n_filters)
            Each filter's largest response in each document, or -inf if the document is empty.
        winners : ndarray of shape (n_documents, n_filters)
            The window that gave it, in the form that the two gradients take.
        """

    def filter_gradient(
        self, vectors: Float32s, gradient: Float32s, winners: Int32s, team: ThreadPool
    ) -> Float32s:
        """The gradient of sum(gradient * best) in the filters, of shape (n_filters, 3, depth).

        `gradient` and `winners` have shape (n_documents, n_filters).
        """

    def vector_gradient(
        self, vectors: Float32s, filters: Float32s, gradient: Float32s, winners: Int32s
    ) -> Float32s:
        """The gradient of the same sum in `vectors`, with zeros in row 0.

        `filters` has shape (n_filters, 3, depth), and `gradient` and `winners` have shape
        (n_documents, n_filters).
        """

    def sums(self, vectors: Float32s) -> Float32s:
        """Each document's sum of word vectors, of shape (n_documents, depth)."""

    def sums_gradient(self, vectors: Float32s, gradient: Float32s) -> Float32s:
        """The gradient of sum(gradient * sums) in `vectors`.

        `gradient` has shape (n_documents, depth).
        """

    def align(
        self, vectors: Float32s, slots: Int64s, probes: Float32s, team: ThreadPool
    ) -> Float32s:
        """Multiply documents with probes, position by position.

            out[r, s] = sum over t of probes[r, t] . the vector of word t in document slots[r, s]

        Parameters
        ----------
        slots : ndarray of shape (n_rows, n_slots)
            Documents. A slot of -1 gives 0.
        probes : ndarray of shape (n_rows, length, depth)

        Returns
        -------
        ndarray of shape (n_rows, n_slots)
        """
