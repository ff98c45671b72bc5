"""Packs texts into bytes, and cuts those into numbered words without the GIL."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DATA
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memchr, memcpy

import threading

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef extern from "tokenizer.h" nogil:
    ctypedef struct Lexicon:
        void *slots
        int64_t n_words
        uint8_t *spellings
        int64_t spelled
    bint reserve_word(Lexicon *lexicon, int64_t size)
    uint64_t digest_text(const uint8_t *text, int64_t size)
    int64_t number_words(Lexicon *, const uint8_t *, int64_t, uint8_t *, int32_t *)


cdef inline bint is_plain(str text):
    cdef const void *data = PyUnicode_DATA(text)
    cdef Py_ssize_t size = len(text)
    return PyUnicode_IS_ASCII(text) and not (
        memchr(data, b"<", size) or memchr(data, b"&", size) or memchr(data, b"[", size)
    )


def pack(list texts not None, clean=None):
    """The texts as UTF-8 end to end, and their offsets.

    `clean` is applied first to each text that is not ASCII or has one of < & [ in it.
    """
    cdef list pieces = []
    offsets = np.zeros(len(texts) + 1, np.int64)
    cdef int64_t[::1] offset = offsets
    cdef Py_ssize_t n
    cdef str text
    for n, text in enumerate(tuple(texts)):
        if text is None:
            raise TypeError("texts must be str")
        if clean is not None and not is_plain(text):
            text = <str?> clean(text)
        piece = text if PyUnicode_IS_ASCII(text) else text.encode("utf-8", "surrogatepass")
        pieces.append(piece)
        offset[n + 1] = offset[n] + len(piece)
    packed = PyBytes_FromStringAndSize(NULL, offset[len(pieces)])
    cdef char *out = PyBytes_AS_STRING(packed)
    for n, piece in enumerate(pieces):
        if type(piece) is bytes:
            memcpy(out + offset[n], PyBytes_AS_STRING(piece), offset[n + 1] - offset[n])
        else:
            memcpy(out + offset[n], PyUnicode_DATA(piece), offset[n + 1] - offset[n])
    return packed, offsets


cdef Py_ssize_t longest_text(const uint8_t[::1] packed, const int64_t[::1] offsets) except -1:
    """A plain loop: NumPy would let go of the GIL, and wait milliseconds to get it back."""
    cdef Py_ssize_t n, last = offsets.shape[0] - 1, shortest = 0, longest = 0
    for n in range(last):
        shortest = min(shortest, offsets[n + 1] - offsets[n])
        longest = max(longest, offsets[n + 1] - offsets[n])
    require(last >= 0 and shortest == 0 <= offsets[0] <= offsets[last] <= packed.shape[0], "offsets")
    return longest


def digests(const uint8_t[::1] packed not None, const int64_t[::1] offsets not None):
    longest_text(packed, offsets)
    hashes = np.empty(offsets.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] out = hashes
    cdef Py_ssize_t n
    with nogil:
        for n in range(out.shape[0]):
            out[n] = digest_text(&packed[offsets[n]], offsets[n + 1] - offsets[n])
    return hashes.view(np.int64)


@cython.final
cdef class Tokenizer:
    """A word is a run of letters and digits with apostrophes inside it, its ASCII lower-cased."""

    cdef Lexicon lexicon
    cdef object lock

    def __cinit__(self):
        self.lock = threading.Lock()
        if not reserve_word(&self.lexicon, 0):
            raise MemoryError

    def __dealloc__(self):
        free(self.lexicon.slots)
        free(self.lexicon.spellings)

    def words(self):
        """Every word seen so far, by number."""
        with self.lock:
            spellings = (<char *> self.lexicon.spellings)[:self.lexicon.spelled]
        return spellings.decode("utf-8", "replace").split(" ")[:self.lexicon.n_words]

    def encode(self, const uint8_t[::1] packed not None, const int64_t[::1] offsets not None):
        """The texts' word numbers end to end, and how many each text has."""
        cdef uint8_t[::1] scratch = np.empty(longest_text(packed, offsets) + 16, np.uint8)
        numbers = np.empty(packed.shape[0] // 2 + offsets.shape[0], np.int32)
        lengths = np.empty(offsets.shape[0] - 1, np.int64)
        cdef int32_t[::1] out = numbers
        cdef int64_t[::1] length = lengths
        cdef Py_ssize_t n, size, found = 0
        with self.lock, nogil:
            for n in range(length.shape[0]):
                size = offsets[n + 1] - offsets[n]
                length[n] = number_words(
                    &self.lexicon, &packed[offsets[n]], size, &scratch[0], &out[found]
                )
                if length[n] < 0:
                    with gil:
                        raise MemoryError
                found += length[n]
        return numbers[:found], lengths
