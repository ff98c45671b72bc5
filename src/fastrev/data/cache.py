"""Keeps costly results of a set of reviews for as long as that set lives."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from fastrev.data.reviews import Reviews

Result = TypeVar("Result")

_RESULTS: weakref.WeakKeyDictionary[Reviews, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def cached(reviews: Reviews, key: Hashable, compute: Callable[[], Result]) -> Result:
    """Call `compute` once for these reviews and this key, so that many fits can share its result.

    The key must say what is computed, and hold every setting on which the result depends.
    """
    results = _RESULTS.setdefault(reviews, {})
    if key not in results:
        results[key] = compute()
    result: Result = results[key]
    return result
