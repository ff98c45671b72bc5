"""Streams a file of word vectors, keeping only the words that are wanted.

The private functions raise a `ValueError` whose message completes the sentence of `read_vectors`.
"""

import codecs
import functools
import itertools
from collections.abc import Iterator
from pathlib import PurePath
from typing import IO, NamedTuple

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.arrays import Float32s
from fastrev._utils.files import shows_damage
from fastrev.errors import DataError

_LONGEST_LINE = 1 << 16
_BINARY_FLOAT = np.dtype("<f4")
# Files that are mistaken for word vectors, by their first bytes.
_OTHER_FORMATS = {
    b"PK\x03\x04": "it is a zip archive. Unpack it, and name the file of vectors inside",
    b"\xba\x16\x4f\x2f": "it is a fastText model. Name the .vec file of its vectors instead",
    b"\x93NUMPY": "it is a NumPy array, which has no words. Save it in word2vec's format",
    b"\x80": "it is a pickle, such as gensim's own. Write it again with save_word2vec_format",
}

_Entries = Iterator[tuple[bytes, bytes]]
"""Each word of a file with its numbers. The numbers are parsed only if the word is wanted."""


class _Shape(NamedTuple):
    """What the first line of a file tells."""

    n_words: int | None
    """None if there is no header, as in GloVe's files, and the first line is already an entry."""
    width: int


def read_vectors(path: str, words: list[str]) -> Float32s:
    """Read the vectors of some words, as an array of shape (n_words, width).

    The file is GloVe or word2vec text, or word2vec binary if it is named `*.bin`. It may be
    compressed. A word that it lacks gets zeros.
    """
    from xopen import xopen

    is_binary = ".bin" in PurePath(path.lower()).suffixes[-2:]
    try:
        with xopen(path, "rb", threads=0) as stream:
            width, entries = _open_entries(stream, is_binary)
            return _wanted_vectors(entries, words, width, is_binary)
    except Exception as error:
        if not (isinstance(error, ValueError) or shows_damage(error)):
            raise
        explains_itself = isinstance(error, ValueError) or getattr(error, "errno", None)
        problem = error if explains_itself else f"it is cut off or damaged ({error})"
        raise DataError(
            f"word_vectors={path!r} is not 'word2vec', 'random' or a readable file of "
            f"vectors: {problem}."
        ) from None


def _shape(first_line: bytes) -> _Shape:
    for signature, problem in _OTHER_FORMATS.items():
        if first_line.startswith(signature):
            raise ValueError(problem)
    fields = first_line.split()
    if len(fields) == 2 and all(map(bytes.isdigit, fields)):
        shape = _Shape(n_words=int(fields[0]), width=int(fields[1]))
    else:
        shape = _Shape(n_words=None, width=len(fields) - 1)
    if not 0 < shape.width <= MAX_WIDTH:
        raise ValueError(f"its first line gives no width from 1 to {MAX_WIDTH}")
    return shape


def _open_entries(stream: IO[bytes], is_binary: bool) -> tuple[int, _Entries]:
    """Read the first line. Return the width of the vectors, and an iterator over the entries."""
    lines: Iterator[bytes] = iter(functools.partial(stream.readline, _LONGEST_LINE), b"")
    first_line = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    n_words, width = _shape(first_line)
    if is_binary:
        if n_words is None:
            raise ValueError("a binary file begins with its numbers of words and of columns")
        return width, _binary_entries(stream, n_words, width)
    if n_words is None:
        lines = itertools.chain([first_line], lines)
    return width, _text_entries(lines, width)


def _binary_entries(stream: IO[bytes], n_words: int, width: int) -> _Entries:
    """Each entry is a word, a space, and the bytes of `width` floats."""
    n_bytes = width * _BINARY_FLOAT.itemsize
    single_bytes = iter(functools.partial(stream.read, 1), b"")
    is_not_a_space = b" ".__ne__
    for _ in range(n_words):
        letters = itertools.takewhile(is_not_a_space, single_bytes)
        word = b"".join(itertools.islice(letters, _LONGEST_LINE))
        numbers = stream.read(n_bytes)
        if len(numbers) < n_bytes:
            raise EOFError("it ends before its last word")
        yield word.strip(), numbers


def _text_entries(lines: Iterator[bytes], width: int) -> _Entries:
    """Each entry is a line with a word and `width` numbers, separated by spaces."""
    for line in lines:
        if len(line) >= _LONGEST_LINE:
            raise ValueError(f"a line is past the limit of {_LONGEST_LINE:,} bytes")
        fields = line.split(maxsplit=1)
        if len(fields) < 2:
            continue
        word, numbers = fields
        # GloVe has a few entries whose word holds spaces. No token can match those.
        if numbers.strip().count(b" ") < width:
            yield word, numbers


def _wanted_vectors(entries: _Entries, words: list[str], width: int, is_binary: bool) -> Float32s:
    row_of_word = {word: row for row, word in enumerate(words)}
    vectors = np.zeros((len(words), width), np.float32)
    filled_rows = set()
    for encoded_word, numbers in entries:
        word = encoded_word.decode(errors="replace")
        row = row_of_word.get(word.casefold())
        if row is None:
            continue
        # "Good" stands in for "good", unless the file has that too.
        if row in filled_rows and word != words[row]:
            continue
        if is_binary:
            vector = np.frombuffer(numbers, _BINARY_FLOAT)
        else:
            vector = np.array(numbers.split(), np.float32)
        if len(vector) != width or not np.isfinite(vector).all():
            raise ValueError(f"{word!r} does not have {width} finite numbers")
        vectors[row] = vector
        filled_rows.add(row)
    if not vectors.any():
        raise ValueError("it has none of the training words")
    return vectors
