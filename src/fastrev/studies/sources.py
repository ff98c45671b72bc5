"""The `data` argument of `study` and `reproduce`, as named data sets."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastrev._utils.files import Pathlike
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.io.read import read

Data = Reviews | Pathlike | Sequence[Pathlike] | Mapping[str, Reviews]
"""One data set in memory, a path for each of some data sets, or data sets in memory by name."""


def _is_in_memory(data: Data) -> bool:
    if isinstance(data, Mapping):
        return len(data) > 0 and all(isinstance(value, Reviews) for value in data.values())
    return isinstance(data, Reviews)


def paths_of(data: Data) -> list[Pathlike]:
    """The data's paths; none if it is in memory. Raises a DataError if it is neither."""
    if _is_in_memory(data):
        return []
    paths: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        raise DataError("A study takes Reviews, paths, or a dict of names and Reviews.")
    return paths


def named_data_sets(data: Data, reading: Mapping[str, Any]) -> Mapping[str, Reviews]:
    """Each data set by its name in the report. Paths are read with the keywords in `reading`."""
    if isinstance(data, Reviews):
        name = "synthetic reviews" if data.is_synthetic else "reviews"
        return {name: data}
    if isinstance(data, Mapping):
        return data
    paths = paths_of(data)
    names = [Path(path).name for path in paths]
    if len(set(names)) < len(names):
        names = [os.fspath(path) for path in paths]
    return {name: read(path, **reading) for name, path in zip(names, paths, strict=True)}
