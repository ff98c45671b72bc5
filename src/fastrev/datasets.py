"""Published data sets by name, such as "amazon2014/musical_instruments_5"."""

from typing import Any

from fastrev.data.reviews import Reviews
from fastrev.io.catalogue.download import fetch, info
from fastrev.io.catalogue.published import CATALOGUE
from fastrev.io.read import read

__all__ = ["fetch", "info", "load", "names"]


def names() -> list[str]:
    return list(CATALOGUE)


def load(name: str, *, progress: bool = True, **options: Any) -> Reviews:
    """Download the set unless it is in the cache, and read it. `options` are `fastrev.read`'s."""
    return read(fetch(name, progress=progress), **options)
