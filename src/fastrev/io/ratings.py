"""Parses ratings as people and spreadsheets spell them."""

import re
import unicodedata
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.errors import DataError

_RATING = re.compile(
    r"""
    (?P<number> [-+]?\d*[.,]?\d+ ) \s*
    (?: (?:/|out\ of) \s* (?P<out_of>\d+) )? \s*
    (?: stars? )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
# In "1,234" the comma may mark thousands. In "4,500" or "4,250" it is taken to mark decimals.
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},(?!000|[27]50|500)\d{3}")
_LONGEST_SPELLING = 64


def spelled_ratings(cells: list[Any]) -> tuple[Float64s, int | None]:
    """Parse ratings such as "4,5", "4 stars" or "13/20".

    Returns the ratings, with NaN for any other cell, and the denominator if they have one.
    """
    ratings = np.full(len(cells), np.nan)
    denominators = set()
    for index, cell in enumerate(cells):
        if not isinstance(cell, str):
            continue
        match = _RATING.fullmatch(_tidy_rating(cell))
        if match is None:
            continue
        if _AMBIGUOUS_COMMA.fullmatch(match["number"]):
            raise DataError(
                f"The comma in the rating {cell!r} could mark decimals or thousands. "
                "Write it with a decimal point or with no separator."
            )
        ratings[index] = float(match["number"].replace(",", "."))
        if match["out_of"] is not None:
            denominators.add(match["out_of"])
    if len(denominators) > 1:
        scales = " and ".join(sorted(denominators))
        raise DataError(f"The ratings are on different scales: out of {scales}.")
    out_of = int(denominators.pop()) if denominators else None
    return ratings, out_of


def _tidy_rating(cell: str) -> str:
    """The cell with plain digits and signs, and without a spreadsheet's leading apostrophe."""
    text = unicodedata.normalize("NFKC", cell[:_LONGEST_SPELLING])
    return text.strip().lstrip("'").replace("\N{MINUS SIGN}", "-")
