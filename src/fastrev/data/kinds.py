"""Tells from a sample of a column whether it holds numbers, dates, prose or something else."""

import datetime
import enum
import numbers
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice

import numpy as np

from fastrev.data.times import looks_like_an_epoch_time
from fastrev.data.values import as_text, is_missing, is_vector

_CELLS_JUDGED = 40
_SHARE_OF_A_KIND = 0.8
# Names and titles seldom have this many words on average, and reviews seldom have fewer.
_WORDS_OF_PROSE = 6

_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"""
    (?: [a-z]{{3,9}},?\s )?                                         # a day of the week
    (?: \d{{1,4}} (?P<mark>[-/.]) \d\d? (?P=mark) \d{{1,4}}         # 2024-01-02 or 2.1.24
      | \d\d? \s \d\d? ,\s \d{{4}}                                  # 01 2, 2024
      | (?: \d\d? \w{{0,2}} [-.\s]+ )? {_MONTH} [-,\s]+ \d{{1,4}}   # 2 Jan 2024 or Jan 2, 2024
    )
    (?: st|nd|rd|th )? (?: [-+,:.\s\dTZ] | [ap]m | utc | gmt | at )*+
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST_DATE = 64
# How a vector starts as text: two numbers after a bracket, or several fractions without one.
_ENTRY = r"(?:[a-z][\w.]*\()?[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\)?"
_VECTOR = re.compile(
    rf"""
    (?: [a-z]+\( )? [\[({{]+ \s* {_ENTRY} [\s,;]+ {_ENTRY}
        (?: \s* [\])}}]+ (?:$|,) | [\s,;]+ {_ENTRY} )
    | (?: [-+]? \d*\.\d+ (?:[eE][-+]?\d+)? (?: [\s,;]+ | $ ) ){{3}}
    """,
    re.VERBOSE,
)


class Kind(enum.Enum):
    """What a cell or a column holds."""

    BLANK = enum.auto()
    NUMBER = enum.auto()
    EPOCH_TIME = enum.auto()
    """A number that would be a recent time. It may also be a long id."""
    DATE = enum.auto()
    WORDS = enum.auto()
    """Text with a space in it."""
    VECTOR = enum.auto()
    """A list of numbers, or text that spells one."""
    OTHER = enum.auto()


NUMERIC = (Kind.NUMBER, Kind.EPOCH_TIME)
TIMES = (Kind.DATE, Kind.EPOCH_TIME)


def is_blank(value: object) -> bool:
    """Whether a cell is missing, or holds nothing but white space."""
    if isinstance(value, str):
        return not value.strip()
    return is_missing(value)


def kind_of_cell(value: object) -> Kind:
    """What one cell holds."""
    if is_blank(value):
        return Kind.BLANK
    if isinstance(value, datetime.date | np.datetime64):
        return Kind.DATE
    if isinstance(value, bool | dict):
        return Kind.OTHER
    if is_vector(value):
        return Kind.VECTOR
    text = as_text(value).strip()
    if isinstance(value, numbers.Number) or _NUMBER.fullmatch(text):
        digits = re.split(r"[.,]", text)[0]
        is_time = digits.isdecimal() and looks_like_an_epoch_time(float(digits))
        return Kind.EPOCH_TIME if is_time else Kind.NUMBER
    if len(text) < _LONGEST_DATE and _DATE.fullmatch(text):
        return Kind.DATE
    if _VECTOR.match(text):
        return Kind.VECTOR
    return Kind.WORDS if " " in text else Kind.OTHER


def _first_filled(sample: Iterable[object]) -> list[object]:
    return list(islice((cell for cell in sample if not is_blank(cell)), _CELLS_JUDGED))


def kind_of_column(sample: Iterable[object]) -> Kind:
    """What most of a column's first filled cells hold."""
    counts = Counter(map(kind_of_cell, _first_filled(sample)))
    if not counts:
        return Kind.BLANK
    enough = _SHARE_OF_A_KIND * counts.total()
    for kind in (*TIMES, Kind.VECTOR):
        if counts[kind] >= enough:
            return kind
    if counts[Kind.NUMBER] + counts[Kind.EPOCH_TIME] >= enough:
        return Kind.NUMBER
    # Some reviews are a single word.
    return Kind.WORDS if counts[Kind.WORDS] >= counts.total() - enough else Kind.OTHER


def mean_words(sample: Iterable[object]) -> float:
    """How many words a column's first filled strings have on average."""
    texts = [cell for cell in _first_filled(sample) if isinstance(cell, str)]
    return sum(len(text.split()) for text in texts) / max(1, len(texts))


def is_prose(sample: Iterable[object]) -> bool:
    """Whether a column holds sentences, rather than names or labels."""
    cells = _first_filled(sample)
    if kind_of_column(cells) is not Kind.WORDS:
        return False
    if mean_words(cells) >= _WORDS_OF_PROSE:
        return True
    # Names and titles have capitals, and labels recur. Short reviews do neither.
    texts = list(map(as_text, cells))
    n_sentences = sum(_is_a_sentence(text) for text in set(texts))
    return n_sentences > len(texts) / 2


def _is_a_sentence(text: str) -> bool:
    later_words = text.split()[1:]
    return sum(word.islower() for word in later_words) > len(later_words) / 2
