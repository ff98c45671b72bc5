"""Turns cells or a stored array into predictions. None is skipped, which would flatter a model."""

import io
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrev._utils.arrays import Bools, Float64s
from fastrev._utils.files import shows_damage
from fastrev.core.predictions import checked_predictions
from fastrev.data.reading import quoted
from fastrev.data.values import LARGEST_RATING
from fastrev.errors import DataError
from fastrev.io.number_cells import NumberCells
from fastrev.io.parts import Part
from fastrev.io.ratings import spelled_ratings

_NUMPY_SIGNATURE = b"\x93NUMPY"
_JSON_NUMBERS = re.compile(rb"\s*\[[\s\[]*(?:-?[\d.]+(?:[eE][-+]?\d+)?|NaN|null)\s*[,\]]")
_HEAD_BYTES = 512
# No separator of thousands stands like this.
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,(?:\d\d?|\d{4,})\s*")


def parsed_predictions(
    cells: NumberCells, usable: Bools, column: str, place: Callable[[int], str]
) -> Float64s:
    """The usable rows' numbers. Raises a `DataError` if any of them is not a finite one."""
    spellings = cells.spellings
    if any(_DECIMAL_COMMA.fullmatch(str(cell)) for cell in spellings):
        spellings = [str(cell).replace(",", ".") for cell in spellings]
    numbers = cells.numbers.copy()
    numbers[cells.spelled_rows] = spelled_ratings(spellings)[0][cells.codes]
    is_bad = usable & ~(np.abs(numbers) <= LARGEST_RATING)
    if is_bad.any():
        first = int(np.argmax(is_bad))
        cell = cells.cell(first).replace("None", "an empty cell")
        raise DataError(
            f"{is_bad.sum():,} of {usable.sum():,} predictions in column {quoted(column)} are not "
            f"finite numbers (first: {cell}, {place(first)}). Every row needs one: where a model "
            "has none, give the mean training rating."
        )
    return numbers[usable]


def stored_array(part: Part) -> Float64s | None:
    """The predictions in a .npy file or in a JSON list of numbers, or None for any other file."""
    array = _loaded(part)
    if array is None:
        return None
    if array.size not in array.shape:
        raise DataError(
            f"{part.name} has the shape {array.shape}. Save one number for each test row, in order."
        )
    return checked_predictions(array.ravel(), array.size, part.name)


def _loaded(part: Part) -> Any:
    try:
        with part.open() as stream:
            head = stream.read(_HEAD_BYTES)
            if head.startswith(_NUMPY_SIGNATURE):
                return np.load(io.BytesIO(head + stream.read()), allow_pickle=False)
            if _JSON_NUMBERS.match(head):
                return np.array(json.loads(head + stream.read()), np.float64)
    except Exception as error:
        if not isinstance(error, ValueError | TypeError) and not shows_damage(error):
            raise
        raise DataError(f"{part.name} is damaged, or holds no plain numbers ({error}).") from None
    return None
