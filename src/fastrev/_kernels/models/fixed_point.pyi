"""The text convolution in 16-bit fixed point, for training.

It computes what `Documents.pool` and `Documents.filter_gradient` do. At a depth of 64, the rounding
error of a response is about 1 / 8,000 of the largest that its filter could give to any window of
the longest word vectors.
"""

from fastrev._kernels.models.textcnn import Documents
from fastrev._utils.arrays import Float32s

MAX_DEPTH: int
"""The length of the longest word vectors that leave room for the rounding errors."""
MAX_LENGTH: int
"""The tokens in the longest document whose positions fit in 16 bits."""
SLAB: int
"""The number of filters that one call of `Pooling.pool` takes."""

class FixedVectors:
    """A copy of the word vectors, rounded to 16 bits.

    Parameters
    ----------
    vectors : ndarray of shape (n_words, depth)
        They must be finite, and row 0 must be zeros.
    """

    n_words: int
    def __init__(self, vectors: Float32s) -> None: ...

class Pooling:
    """The convolution of one batch of documents, and its gradient, in parts for threads.

    Attributes
    ----------
    best : ndarray of shape (n_documents, n_filters)
        Each filter's largest response in each document, or -inf if the document is empty. A column
        has no meaning until `pool` has written it.
    """

    best: Float32s
    def __init__(self, vectors: FixedVectors, documents: Documents, n_filters: int) -> None: ...
    def pool(self, filters: Float32s, first: int) -> None:
        """Write the columns of `best` for the slab of filters that starts at `first`.

        `filters` has shape (n_filters, 3, depth). A filter that is not finite responds with NaN.
        """

    def filter_gradient(self, gradient: Float32s, first: int, end: int) -> Float32s:
        """The gradient of sum(gradient[first:end] * best[first:end]) in the filters."""
