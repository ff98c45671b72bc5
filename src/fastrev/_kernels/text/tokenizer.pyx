"""Packs texts into bytes, and cuts those into numbered words without the GIL."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

import threading

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)

cdef extern from "tokenizer.h" nogil:
    enum:
        KEY_BYTES
    ctypedef struct Lexicon:
        void *slots
        int64_t n_words
        uint8_t *spellings
        int64_t spellings_size
    bint reserve_word(Lexicon *lexicon, int64_t length)
    bint is_plain(const uint8_t *text, int64_t size)
    uint64_t digest_text(const uint8_t *text, int64_t size)
    int64_t number_words(
        Lexicon *lexicon, const uint8_t *text, int64_t size, uint8_t *scratch, int32_t *numbers
    )


def pack(list texts not None):
    """The texts as UTF-8 end to end, and their offsets."""
    offsets_array = np.zeros(len(texts) + 1, np.int64)
    cdef int64_t[::1] offsets = offsets_array
    cdef list pieces = []  # an ASCII str already holds its UTF-8, and any other becomes bytes
    cdef Py_ssize_t n
    cdef str text
    for n, text in enumerate(tuple(texts)):
        if text is None:
            raise TypeError("texts must be str")
        piece = text if PyUnicode_IS_ASCII(text) else text.encode("utf-8", "surrogatepass")
        pieces.append(piece)
        offsets[n + 1] = offsets[n] + len(piece)

    packed = PyBytes_FromStringAndSize(NULL, offsets[len(pieces)])
    cdef char *out = PyBytes_AS_STRING(packed)
    cdef const void *source
    for n, piece in enumerate(pieces):
        if type(piece) is bytes:
            source = PyBytes_AS_STRING(piece)
        else:
            source = PyUnicode_DATA(piece)
        memcpy(out + offsets[n], source, offsets[n + 1] - offsets[n])
    return np.frombuffer(packed, np.uint8), offsets_array


def unpack(
    const uint8_t[::1] packed not None,
    const int64_t[::1] starts not None,
    const int64_t[::1] stops not None,
):
    """Some of the packed texts, as an array of strings."""
    require(starts.shape[0] == stops.shape[0], "offsets")
    texts_array = np.empty(starts.shape[0], object)
    cdef object[::1] texts = texts_array
    cdef const char *data = <const char *> &packed[0]
    cdef Py_ssize_t n
    for n in range(starts.shape[0]):
        if not 0 <= starts[n] <= stops[n] <= packed.shape[0]:
            require(False, "offsets")
        texts[n] = PyUnicode_DecodeUTF8(data + starts[n], stops[n] - starts[n], "surrogatepass")
    return texts_array


cdef Py_ssize_t check_offsets(const uint8_t[::1] packed, const int64_t[::1] offsets) except -1:
    """Require that the offsets rise and lie within the bytes; return the longest text's size."""
    cdef Py_ssize_t n_texts = offsets.shape[0] - 1
    cdef Py_ssize_t shortest = 0
    cdef Py_ssize_t longest = 0
    cdef Py_ssize_t n, size
    # A plain loop: NumPy would let go of the GIL, and wait milliseconds to get it back.
    for n in range(n_texts):
        size = offsets[n + 1] - offsets[n]
        shortest = min(shortest, size)
        longest = max(longest, size)
    cdef bint rising = n_texts >= 0 and shortest >= 0
    require(rising and 0 <= offsets[0] <= offsets[n_texts] <= packed.shape[0], "offsets")
    return longest


def cleaned(const uint8_t[::1] packed not None, const int64_t[::1] offsets not None, clean):
    """The packed texts, after `clean` has been applied to those that need it."""
    check_offsets(packed, offsets)
    cdef Py_ssize_t n_texts = offsets.shape[0] - 1
    cdef int64_t[::1] rows = np.empty(n_texts, np.int64)
    cdef Py_ssize_t n_rows = 0
    cdef Py_ssize_t n
    with nogil:
        for n in range(n_texts):
            rows[n_rows] = n
            n_rows += not is_plain(&packed[offsets[n]], offsets[n + 1] - offsets[n])
    if not n_rows:
        return np.asarray(packed), np.asarray(offsets)

    sizes_array = np.diff(offsets)
    cdef int64_t[::1] sizes = sizes_array
    cdef const char *data = <const char *> &packed[0]
    cdef list pieces = []
    cdef int64_t copied_up_to = offsets[0]
    for n in rows[:n_rows]:
        text = PyUnicode_DecodeUTF8(data + offsets[n], sizes[n], "surrogatepass")
        replacement = clean(text).encode("utf-8", "surrogatepass")
        pieces.append(data[copied_up_to : offsets[n]])
        pieces.append(replacement)
        sizes[n] = len(replacement)
        copied_up_to = offsets[n + 1]
    pieces.append(data[copied_up_to : offsets[n_texts]])
    return np.frombuffer(b"".join(pieces), np.uint8), np.r_[0, np.cumsum(sizes_array)]


def digests(const uint8_t[::1] packed not None, const int64_t[::1] offsets not None):
    """A hash of each packed text."""
    check_offsets(packed, offsets)
    hashes_array = np.empty(offsets.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] hashes = hashes_array
    cdef Py_ssize_t n
    with nogil:
        for n in range(hashes.shape[0]):
            hashes[n] = digest_text(&packed[offsets[n]], offsets[n + 1] - offsets[n])
    return hashes_array.view(np.int64)


@cython.final
cdef class Tokenizer:
    """Cuts texts into words, and numbers the words in order of first appearance."""

    cdef Lexicon lexicon
    cdef object lock  # guards the lexicon, which is used without the GIL

    def __cinit__(self):
        self.lock = threading.Lock()
        if not reserve_word(&self.lexicon, 0):  # allocates the empty table
            raise MemoryError

    def __dealloc__(self):
        free(self.lexicon.slots)
        free(self.lexicon.spellings)

    def words(self):
        """Every word seen so far, by number."""
        with self.lock:
            spellings = (<char *> self.lexicon.spellings)[:self.lexicon.spellings_size]
        return spellings.decode("utf-8", "replace").split(" ")[:self.lexicon.n_words]

    def encode(self, const uint8_t[::1] packed not None, const int64_t[::1] offsets not None):
        """The texts' word numbers end to end, and how many each text has."""
        cdef Py_ssize_t longest = check_offsets(packed, offsets)
        cdef uint8_t[::1] scratch = np.empty(longest + KEY_BYTES, np.uint8)
        cdef Py_ssize_t n_bytes = offsets[offsets.shape[0] - 1] - offsets[0]
        # But for the last of a text, every word takes two bytes or more with its separator.
        numbers_array = np.empty(n_bytes // 2 + offsets.shape[0], np.int32)
        lengths_array = np.empty(offsets.shape[0] - 1, np.int64)
        cdef int32_t[::1] numbers = numbers_array
        cdef int64_t[::1] lengths = lengths_array
        cdef Py_ssize_t n_found = 0
        cdef Py_ssize_t n, size
        with self.lock, nogil:
            for n in range(lengths.shape[0]):
                size = offsets[n + 1] - offsets[n]
                lengths[n] = number_words(
                    &self.lexicon, &packed[offsets[n]], size, &scratch[0], &numbers[n_found]
                )
                if lengths[n] < 0:
                    with gil:
                        raise MemoryError
                n_found += lengths[n]
        return numbers_array[:n_found], lengths_array
