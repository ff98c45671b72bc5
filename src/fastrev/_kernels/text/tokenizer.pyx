"""Packs texts into bytes, and cuts those into numbered words without the GIL."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memchr, memcpy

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
    bint is_letter(uint8_t c)
    int64_t line_break_at(const uint8_t *text, const uint8_t *end)
    uint64_t digest_text(const uint8_t *text, int64_t size)
    int64_t number_words(
        Lexicon *lexicon, const uint8_t *text, int64_t size, uint8_t *scratch, int32_t *numbers
    )

# What of a text has to be cleaned.
cdef enum:
    NOTHING, SOME_WORDS, ALL

cdef enum:
    BEYOND_ASCII = 128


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

    packed_array = np.empty(offsets[len(pieces)], np.uint8)
    cdef uint8_t[::1] packed = packed_array
    cdef uint8_t *out = &packed[0]
    cdef const void *source
    for n, piece in enumerate(pieces):
        if type(piece) is bytes:
            source = PyBytes_AS_STRING(piece)
        else:
            source = PyUnicode_DATA(piece)
        memcpy(out + offsets[n], source, offsets[n + 1] - offsets[n])
    return packed_array, offsets_array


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


cdef inline const uint8_t *find(const uint8_t *start, const uint8_t *end, char c) noexcept nogil:
    return <const uint8_t *> memchr(start, c, end - start)


cdef bint may_have_markup(const uint8_t *text, const uint8_t *end) noexcept nogil:
    """Whether anything in the text could be a tag but a line break, an entity or a marker."""
    cdef const uint8_t *at = find(text, end, b"<")
    while at:
        if not line_break_at(at, end):
            return True
        at = find(at + 1, end, b"<")
    at = find(text, end, b"&")
    while at:
        at += 1
        while at < end and (is_letter(at[0]) or at[0] == b"#"):
            at += 1
        if at < end and at[0] == b";":
            return True
        at = find(at, end, b"&")
    at = find(text, end, b"[")
    while at:
        if at + 1 < end and at[1] == b"[":
            return True
        at = find(at + 1, end, b"[")
    return False


cdef uint8_t need_of_cleaning(const uint8_t *text, int64_t size) noexcept nogil:
    if may_have_markup(text, text + size):
        return ALL
    cdef uint8_t bits = 0
    cdef int64_t n
    for n in range(size):
        bits |= text[n]
    return SOME_WORDS if bits & BEYOND_ASCII else NOTHING


cdef inline bint is_gap(const uint8_t *data, int64_t at, int64_t end) noexcept:
    """Whether this is a space, and not the one in a line break's tag."""
    return data[at] == b" " and not (at + 1 < end and data[at + 1] == b"/")


cdef list stretches_beyond_ascii(const uint8_t *data, int64_t start, int64_t end):
    """The (start, stop) of each stretch between gaps that has a character beyond ASCII."""
    cdef list stretches = []
    cdef int64_t at = start
    cdef int64_t first
    while True:
        while at < end and data[at] < BEYOND_ASCII:
            at += 1
        if at == end:
            return stretches
        first = at
        while first > start and not is_gap(data, first - 1, end):
            first -= 1
        while at < end and not is_gap(data, at, end):
            at += 1
        stretches.append((first, at))


cdef spliced(const uint8_t *data, int64_t start, int64_t end, list changes, int64_t size):
    """The `size` bytes that data[start:end] becomes under changes of (first, stop, new bytes)."""
    result_array = np.empty(size, np.uint8)
    cdef uint8_t[::1] result = result_array
    cdef uint8_t *out = &result[0]
    cdef int64_t first, stop
    cdef bytes new
    for first, stop, new in changes:
        memcpy(out, data + start, first - start)
        out += first - start
        memcpy(out, PyBytes_AS_STRING(new), len(new))
        out += len(new)
        start = stop
    memcpy(out, data + start, end - start)
    return result_array


def cleaned(const uint8_t[::1] packed not None, const int64_t[::1] offsets not None, clean):
    """The packed texts, after `clean` has been applied to the parts that need it."""
    check_offsets(packed, offsets)
    cdef Py_ssize_t n_texts = offsets.shape[0] - 1
    cdef const uint8_t *data = &packed[0]
    cdef uint8_t[::1] needs = np.empty(n_texts, np.uint8)
    cdef Py_ssize_t n
    with nogil:
        for n in range(n_texts):
            needs[n] = need_of_cleaning(data + offsets[n], offsets[n + 1] - offsets[n])

    cdef int64_t[::1] new_offsets = np.zeros(n_texts + 1, np.int64)
    cdef list changes = []
    cdef dict already_cleaned = {}
    cdef int64_t first, stop
    cdef bytes old, new
    for n in range(n_texts):
        new_offsets[n + 1] = new_offsets[n] + offsets[n + 1] - offsets[n]
        if needs[n] == NOTHING:
            continue
        if needs[n] == ALL:
            stretches = [(offsets[n], offsets[n + 1])]
        else:
            stretches = stretches_beyond_ascii(data, offsets[n], offsets[n + 1])
        for first, stop in stretches:
            old = (<const char *> data)[first:stop]
            new = already_cleaned.get(old)
            if new is None:
                new = clean(old.decode("utf-8", "surrogatepass")).encode("utf-8", "surrogatepass")
                already_cleaned[old] = new
            changes.append((first, stop, new))
            new_offsets[n + 1] += len(new) - len(old)
    if not changes:
        return np.asarray(packed), np.asarray(offsets)
    result = spliced(data, offsets[0], offsets[n_texts], changes, new_offsets[n_texts])
    return result, np.asarray(new_offsets)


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
