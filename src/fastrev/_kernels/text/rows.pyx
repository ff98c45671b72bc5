"""Finds where the rows of delimited text start, which Arrow's parser does not tell."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr

import numpy as np

from fastrev._kernels.common.arrays import require

cdef enum:
    NEWLINE = 10
    SPACE = 32
    QUOTE = 34


cdef inline Py_ssize_t find(
    const uint8_t *text, Py_ssize_t start, Py_ssize_t stop, uint8_t byte
) noexcept nogil:
    """The first place of the byte in text[start:stop], or else `stop`."""
    cdef const uint8_t *found = <const uint8_t *> memchr(text + start, byte, stop - start)
    return found - text if found else stop


cdef inline bint opens_a_cell(const uint8_t *text, Py_ssize_t at, uint8_t separator) noexcept nogil:
    return at == 0 or text[at - 1] == separator or text[at - 1] == NEWLINE


cdef inline Py_ssize_t closing_quote(
    const uint8_t *text, Py_ssize_t opening, Py_ssize_t size
) noexcept nogil:
    """The first quote after the opening one that is not doubled, or else `size`."""
    cdef Py_ssize_t at = find(text, opening + 1, size, QUOTE)
    while at < size and text[at + 1] == QUOTE:
        at = find(text, at + 2, size, QUOTE)
    return at


def find_rows(const uint8_t[::1] block not None, uint8_t separator, bint quoted):
    """The lines on which the whole rows start, or None if the text is irregular."""
    cdef Py_ssize_t size = block.shape[0]
    require(0 < size < 2**31 and block[size - 1] == NEWLINE, "the block is not whole lines")
    cdef const uint8_t *text = &block[0]
    # A row that is not empty takes at least two bytes.
    first_lines_array = np.empty(size // 2, np.int32)
    cdef int32_t[::1] first_lines = first_lines_array
    cdef Py_ssize_t n_rows = 0
    cdef Py_ssize_t row_start = 0
    cdef Py_ssize_t row_line = 0
    cdef Py_ssize_t line = 0
    cdef Py_ssize_t at = 0
    cdef Py_ssize_t line_end = -1
    cdef Py_ssize_t quote = -1 if quoted else size
    cdef Py_ssize_t space = -1
    cdef bint is_regular = True
    cdef bint spans_lines = False
    with nogil:
        # `at` is outside any quotes, and jumps to the next line end, quote or space.
        while at < size and is_regular:
            if line_end < at:
                line_end = find(text, at, size, NEWLINE)
            if quote < at:
                quote = find(text, at, size, QUOTE)
            if quoted and space < at:
                space = find(text, at, size, SPACE)

            if quoted and space < min(line_end, quote):
                is_regular = not opens_a_cell(text, space, separator)
                at = space + 1
            elif line_end < quote:
                if line_end > row_start:
                    first_lines[n_rows] = row_line
                    n_rows += 1
                    spans_lines |= line > row_line
                line += 1
                at = line_end + 1
                row_start = at
                row_line = line
            elif opens_a_cell(text, quote, separator):
                at = closing_quote(text, quote, size)
                if at == size:
                    break
                while line_end < at:
                    line += 1
                    line_end = find(text, line_end + 1, size, NEWLINE)
                at += 1
                is_regular = text[at] == separator or text[at] == NEWLINE
            else:
                at = quote + 1
    if not is_regular:
        return None
    return first_lines_array[:n_rows].copy(), row_line, row_start, spans_lines
