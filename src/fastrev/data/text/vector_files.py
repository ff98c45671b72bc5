"""Streams a file of word vectors, keeping only the words that are wanted."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import PurePath
from typing import IO

import numpy as np

from fastrev._kernels.common.arrays import MAX_WIDTH
from fastrev._utils.arrays import Float32s
from fastrev._utils.files import shows_damage
from fastrev.errors import DataError

_LONGEST_LINE = 1 << 16
# Files that are mistaken for word vectors, by their first bytes.
_OTHER_FORMATS = {
    b"PK\x03\x04": "it is a zip archive. Unpack it, and name the file of vectors inside",
    b"\xba\x16\x4f\x2f": "it is a fastText model. Name the .vec file of its vectors instead",
    b"\x93NUMPY": "it is a NumPy array, which has no words. Save it in word2vec's format",
    b"\x80": "it is a pickle, such as gensim's own. Write it again with save_word2vec_format",
}


def _binary_entries(stream: IO[bytes], count: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    for _ in range(count):
        letters = itertools.takewhile(b" ".__ne__, iter(functools.partial(stream.read, 1), b""))
        word, numbers = b"".join(itertools.islice(letters, _LONGEST_LINE)), stream.read(4 * size)
        if len(numbers) < 4 * size:
            raise EOFError("it ends before its last word")
        yield word.strip(), numbers


def _text_entries(lines: Iterator[bytes], size: int) -> Iterator[tuple[bytes, bytes]]:
    for line in lines:
        if len(line) >= _LONGEST_LINE:
            raise ValueError(f"a line is past the limit of {_LONGEST_LINE:,} bytes")
        # GloVe has a few entries whose word holds spaces; no token can match one.
        if len(parts := line.split(maxsplit=1)) == 2 and parts[1].strip().count(b" ") < size:
            yield parts[0], parts[1]


def _read(stream: IO[bytes], words: list[str], binary: bool) -> Float32s:
    lines = iter(functools.partial(stream.readline, _LONGEST_LINE), b"")
    first = next(lines, b"").removeprefix(b"\xef\xbb\xbf")
    for signature, problem in _OTHER_FORMATS.items():
        if first.startswith(signature):
            raise ValueError(problem)
    fields = first.split()
    has_header = len(fields) == 2 and all(map(bytes.isdigit, fields))
    size = int(fields[1]) if has_header else len(fields) - 1
    if not 0 < size <= MAX_WIDTH:
        raise ValueError(f"its first line gives no width from 1 to {MAX_WIDTH}")
    if binary and not has_header:
        raise ValueError("a binary file begins with its numbers of words and of columns")
    if binary:
        entries = _binary_entries(stream, int(fields[0]), size)
    else:
        entries = _text_entries(lines if has_header else itertools.chain([first], lines), size)
    rows = {word: row for row, word in enumerate(words)}
    vectors, filled = np.zeros((len(words), size), np.float32), set()
    for spelling, numbers in entries:
        word = spelling.decode(errors="replace")
        row = rows.get(word.casefold())
        # "Good" stands in for "good" unless the file has that too.
        if row is not None and (row not in filled or word == words[row]):
            values = (
                np.frombuffer(numbers, "<f4") if binary else np.array(numbers.split(), np.float32)
            )
            if len(values) != size or not np.isfinite(values).all():
                raise ValueError(f"{word!r} does not have {size} finite numbers")
            vectors[row] = values
            filled.add(row)
    if not vectors.any():
        raise ValueError("it has none of the training words")
    return vectors


def read_vectors(path: str, words: list[str]) -> Float32s:
    """From GloVe or word2vec text, or word2vec binary named *.bin*. Absent words get zeros."""
    from xopen import xopen

    try:
        with xopen(path, "rb", threads=0) as stream:
            return _read(stream, words, binary=".bin" in PurePath(path.lower()).suffixes[-2:])
    except Exception as error:
        if not (isinstance(error, ValueError) or shows_damage(error)):
            raise
        is_explained = isinstance(error, ValueError) or getattr(error, "errno", None)
        problem = error if is_explained else f"it is cut off or damaged ({error})"
        raise DataError(
            f"word_vectors={path!r} is not 'word2vec', 'random' or a readable file of "
            f"vectors: {problem}."
        ) from None
