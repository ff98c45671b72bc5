"""Finds where the rows of delimited text start, which Arrow's parser does not tell."""

from fastrev._utils.arrays import Int32s

def find_rows(block: bytes, separator: int, quoted: bool) -> tuple[Int32s, int, int, bool] | None:
    """Find the whole rows in a block of lines. A last row whose quote is still open is left out.

    Parameters
    ----------
    block : bytes
        It starts at a row, and ends in a newline.
    separator : int
        The byte between cells.
    quoted : bool
        Whether a quote at the start of a cell encloses it.

    Returns
    -------
    first_lines : ndarray of shape (n_rows,)
        The line on which each row starts, counted from 0. An empty line is no row.
    n_lines, n_bytes : int
        How much of the block the whole rows take.
    spans_lines : bool
        Whether any row has several lines.

    With `quoted`, the result is None if a cell starts with a space, or goes on after its closing
    quote. Arrow would take such cells as they are, without a word.
    """
