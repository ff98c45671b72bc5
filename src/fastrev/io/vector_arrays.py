"""Vectors that come apart from the reviews, in an array or a .npy file, with one for each row."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.arrays import row_slices
from fastrev._utils.memory import require_memory
from fastrev.data.vectors import number_table
from fastrev.errors import DataError
from fastrev.io.collector import Collector
from fastrev.io.records import BrokenRows

_OTHER_ARRAY_FILES = (".npz", ".pt", ".pth", ".pkl", ".pickle", ".safetensors", ".h5")
# Windows' code for "not enough memory", which it also gives for a map longer than its file.
_MAP_PAST_THE_END = 8
_HOW_TO_SAVE = (
    "Save an array of numbers, with a row for each review, by numpy.save('NAME.npy', ...)."
)


def names_a_file(vectors: object) -> bool:
    """Whether the caller's `vectors` is the path of an array, and not the name of a column."""
    if isinstance(vectors, str):
        return vectors.lower().endswith((".npy", *_OTHER_ARRAY_FILES))
    return isinstance(vectors, os.PathLike)


def open_array(vectors: Any) -> NDArray[Any]:
    """The caller's array, or the one in the file that it names. Nothing is copied yet."""
    if not names_a_file(vectors):
        return number_table(vectors)
    path = os.path.expanduser(vectors)
    try:
        # Unlike numpy.load, this opens nothing but a plain array, and so never a pickle.
        return number_table(np.lib.format.open_memmap(path, "r"))
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except OSError as error:
        if getattr(error, "winerror", None) == _MAP_PAST_THE_END:
            raise DataError(f"{path}: It is cut off, or memory is short. {_HOW_TO_SAVE}") from None
        raise DataError(f"{path}: {error.strerror or error}.") from None
    except (ValueError, EOFError) as error:
        problem = f"It is cut off, or is not a .npy file of numbers ({str(error)[:100]})"
        raise DataError(f"{path}: {problem}. {_HOW_TO_SAVE}") from None


def collect_array(array: NDArray[Any], collector: Collector, broken: BrokenRows) -> None:
    """Give each collected row the array's row that has the same place in the source.

    The rows that could not be parsed may have vectors or not, as the array's length shows.
    """
    n_parsed = collector.n_rows + collector.dropped.total()
    n_rows = n_parsed + len(broken.unparsed)
    if len(array) not in (n_parsed, n_rows):
        raise DataError(
            f"There are {len(array):,} vectors for the {n_rows:,} rows of the source. Each row "
            "needs one, in the same order, even a row that reading drops, such as a repeated "
            "pair. Vectors that were made from the `texts` of Reviews go to its with_vectors."
        )
    rows = collector.rows_in_source(broken.unparsed if len(array) == n_rows else [])
    require_memory(4 * len(rows) * array.shape[1], "Reading the vectors", "Use shorter ones.")
    for part in row_slices(array[: len(rows)]):
        with np.errstate(over="ignore"):  # The collector refuses what is not finite.
            collector.vectors.add_table(array[rows[part]].astype(np.float32))
