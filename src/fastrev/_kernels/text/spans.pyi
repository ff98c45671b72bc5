"""Texts as spans of one shared token array, read through a vocabulary."""

from fastrev._utils.arrays import Int32s, Int64s

class Spans:
    """Texts whose indexes have been checked, so that kernels can read them without checks.

    Text n is `tokens[starts[n]:stops[n]]`. No array is copied.

    Parameters
    ----------
    tokens : ndarray of shape (n_tokens,)
        The tokenizer's number for each token.
    starts, stops : ndarray of shape (n_texts,)
    word_of : ndarray of shape (n_distinct_tokens,)
        For each of the tokenizer's numbers, its word in the vocabulary, or -1 if it has none.
    n_words : int
        The size of the vocabulary.
    """

    n_texts: int
    n_words: int
    longest: int
    """The largest of `lengths`."""
    lengths: Int64s
    """Each text's number of tokens, in the vocabulary or not, of shape (n_texts,)."""

    def __init__(
        self, tokens: Int32s, starts: Int64s, stops: Int64s, word_of: Int32s, n_words: int
    ) -> None: ...
    def count_words(self, first: int, last: int, out: Int64s) -> None:
        """Count how often each word occurs in the texts `range(first, last)`.

        `out` has shape (n_words,) and is written: the counts are added to it.
        """

    def bags(self, texts: Int64s, offsets: Int64s) -> tuple[Int64s, Int32s]:
        """Bags of words, where document d joins `texts[offsets[d]:offsets[d + 1]]`.

        Parameters
        ----------
        texts : ndarray of shape (n_chosen,)
        offsets : ndarray of shape (n_documents + 1,)

        Returns
        -------
        sizes : ndarray of shape (n_documents,)
            Each document's number of distinct words.
        entries : ndarray of shape (sizes.sum(), 2)
            The documents' (word, count) rows end to end, each in order of first appearance.
        """

    def gather(self, texts: Int64s, longest: int) -> Int32s:
        """The words of the first `longest` tokens of each of the texts, end to end.

        `texts` has shape (n_chosen,). A token outside the vocabulary stays in the result, as -1.
        """
