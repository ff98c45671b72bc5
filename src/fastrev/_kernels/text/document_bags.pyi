"""Documents as bags of words, in which the words that occur equally often lie together."""

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Int32s, Int64s
from fastrev._utils.threads import ThreadPool

class DocumentBags:
    """Each document's distinct words, with their counts, in batches that the data alone decides.

    A document's words are in the order of their counts, up to 16, and then of first appearance.

    Parameters
    ----------
    spans : Spans
        The texts.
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
