"""Parses what strict JSON refuses, and refuses nesting that is too deep to parse safely."""

import ast
import json
import re
import warnings
from typing import Any

from fastrev.errors import DataError

DEEPEST_NESTING = 100
NOT_AN_OBJECT = "not a JSON object"

_OPENING_BRACKETS = "[{("
_CLOSING_BRACKETS = "]})"
# Strings are matched too, so that the brackets inside them are not counted.
_STRING_OR_BRACKET = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?'  # a string in double quotes
    r"|'(?:[^'\\]++|\\.)*+'?"  # a string in single quotes
    r"|[\[\]{}()]"
)


def parse_loosely(text: str, where: str) -> Any:
    """Parse what strict JSON refuses: NaN, lone surrogates, raw tabs, and Python literals.

    Returns None if the text is none of those. `where` is what an error calls the text.
    """
    refuse_deep_nesting(text, where)
    try:
        return json.loads(text, strict=False)
    except ValueError:
        pass
    try:
        # Python would warn of every unknown escape in a review.
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def refuse_deep_nesting(text: str, where: str) -> None:
    """Raise a `DataError` if the text's brackets are nested past the limit."""
    n_opening = sum(map(text.count, _OPENING_BRACKETS))
    if n_opening <= DEEPEST_NESTING:
        return
    depth = 0
    for match in _STRING_OR_BRACKET.finditer(text):
        token = match[0]
        if token in _OPENING_BRACKETS:
            depth += 1
        elif token in _CLOSING_BRACKETS:
            depth -= 1
        if depth > DEEPEST_NESTING:
            raise too_deep_error(where)


def too_deep_error(where: str) -> DataError:
    """The error for a text, called `where`, that is nested past the limit."""
    return DataError(f"{where} is nested past the limit of {DEEPEST_NESTING} levels.")
