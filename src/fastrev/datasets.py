"""Published data sets by name, such as `"amazon2014/musical_instruments_5"`.

A data set is downloaded from its publisher once, and then kept in a cache. The cache is the folder
that the environment variable `FASTREV_CACHE` names, or else the system's usual one.
"""

from typing import Any

from fastrev.data.reviews import Reviews
from fastrev.io.catalogue.download import fetch, info
from fastrev.io.catalogue.published import CATALOGUE
from fastrev.io.read import read

__all__ = ["fetch", "info", "load", "names"]


def names() -> list[str]:
    """List the data sets that can be loaded by name.

    These are the Amazon categories of 2014, 2018 and 2023, SNAP's Fine Foods and Movies,
    BeerAdvocate, RateBeer and MovieLens. An Amazon name that ends in `_5` is the category's 5-core,
    and one that ends in `_ratings` has no text.

    Returns
    -------
    list of str
        The names, in alphabetical order.
    """
    return list(CATALOGUE)


def load(name: str, *, progress: bool = True, **options: Any) -> Reviews:
    """Read a published data set, downloading it first unless it is in the cache.

    Parameters
    ----------
    name : str
        One of `names()`, in any letter case.
    progress : bool, default True
        Whether a download prints its address, the citation and a progress bar to standard error.
    **options
        Any of the keywords of `fastrev.read`, such as `text=False`.

    Returns
    -------
    Reviews
        The data set.

    Raises
    ------
    DataError
        If there is no such data set, or it cannot be downloaded or read.
    """
    path = fetch(name, progress=progress)
    return read(path, **options)
