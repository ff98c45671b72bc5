"""Passes over the rows of a sparse matrix of words, which threads can share."""

from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s

def add_by_word(words: Int32s, values: Float32s | None, out: Float64s) -> None:
    """Add `values[n]` to `out[words[n]]`, for every n. None stands for ones."""

def weight_rows(
    starts: Int64s, words: Int32s, values: Float32s, word_weights: Float32s, to_sum: bool
) -> None:
    """Multiply some rows' values by their words' weights, and normalise each row.

    Parameters
    ----------
    starts : ndarray of shape (n_rows + 1,)
        Where each of these rows starts among the matrix's entries.
    words : ndarray of shape (n_entries,)
    values : ndarray of shape (n_entries,)
        Written.
    word_weights : ndarray of shape (n_words,)
    to_sum : bool
        Whether a row is scaled to a sum of one, and not to a Euclidean length of one.
    """
