"""The model file: a safetensors archive of named arrays, with one JSON header and a checksum."""

import json
import math
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrev._kernels.common.names import NameTable
from fastrev._utils.arrays import Strings
from fastrev._utils.files import Pathlike, replacing
from fastrev._version import __version__
from fastrev.core.fitted import Fitted
from fastrev.core.training import ITEMS, USERS
from fastrev.errors import ModelFileError

FORMAT = 4
"""The newest format. A model is written in the earliest one that can hold it."""
VECTORS_PREFIX = "given_vectors"
"""Begins the entries that encode the reviews' own vectors. Weights with those need format 3."""
NEEDS_FORMAT = "needs_format"
"""An entry by which weights name the earliest format that can hold them, from format 4 on."""
_LARGEST_WEIGHT = 1e18
_SPARE_BYTES = 1 << 20


class ArrayReader:
    """A model file's arrays. Each is checked when it is read, so none reaches a kernel unchecked.

    Every method raises a `ModelFileError` if its entry is missing or is not as described.

    Attributes
    ----------
    format : int
        The file's format.
    """

    def __init__(
        self, arrays: Mapping[str, NDArray[Any]], prefix: str = "", format: int = FORMAT
    ) -> None:
        self.format = format
        self._arrays = arrays
        self._prefix = prefix

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def under(self, prefix: str) -> "ArrayReader":
        """A reader of the entries whose names start with this prefix and a dot."""
        return ArrayReader(self._arrays, f"{self._prefix}{prefix}.", self.format)

    def require(self, condition: object, name: str) -> None:
        """Refuse the file, naming this entry, unless the condition holds."""
        if not condition:
            raise ModelFileError(f"Its entry {self._prefix + name!r} is missing or inconsistent.")

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """An array of this type and shape, where None is any length. Floats must be finite."""
        array = self._arrays.get(self._prefix + name, np.empty(0, object))
        self.require(array.dtype == dtype and array.ndim == len(shape), name)
        for expected, found in zip(shape, array.shape, strict=True):
            self.require(expected is None or expected == found, name)
        if array.dtype.kind == "f" and array.size:
            self.require(-_LARGEST_WEIGHT < array.min() <= array.max() < _LARGEST_WEIGHT, name)
        return array

    def within(
        self,
        name: str,
        dtype: DTypeLike,
        *shape: int | None,
        low: float = 0,
        below: float = math.inf,
    ) -> NDArray[Any]:
        """Like `array`, for one whose values are at least `low` and less than `below`."""
        array = self.array(name, dtype, *shape)
        self.require(not array.size or low <= array.min() <= array.max() < below, name)
        return array

    def number(self, name: str) -> float:
        """A single float."""
        return float(self.array(name, np.float64))

    def strings(self, name: str) -> Strings:
        """One or more strings, all distinct."""
        values = json.loads(self.array(name, np.uint8, None).tobytes())
        self.require(isinstance(values, list) and set(map(type, values)) == {str}, name)
        self.require(NameTable(values).n_distinct == len(values), name)
        return np.array(values, object)


def prefixed(prefix: str, entries: Mapping[str, Any]) -> dict[str, Any]:
    """The entries under the names that `ArrayReader.under(prefix)` reads."""
    return {f"{prefix}.{name}": value for name, value in entries.items()}


def unknown_first(table: NDArray[Any]) -> NDArray[Any]:
    """A table in a file's order. The unknown id's row is last in memory, and first in a file."""
    return np.roll(table, 1, axis=0)


def unknown_last(table: NDArray[Any]) -> NDArray[Any]:
    """Undo `unknown_first`."""
    return np.roll(table, -1, axis=0)


def write_fit(path: Pathlike, model_name: str, settings: dict[str, Any], fitted: Fitted) -> None:
    """Write a fitted model. `loading.load` reads these same keys back."""
    header = {
        "model": model_name,
        "settings": settings,
        "history": fitted.history,
        "best_epoch": fitted.best_epoch,
        "seed": fitted.seed,
    }
    entries = {
        "users": fitted.users.ids,
        "items": fitted.items.ids,
        "rated_users": fitted.rated[USERS],
        "rated_items": fitted.rated[ITEMS],
        "scale": [fitted.scale.mean, fitted.scale.deviation, fitted.scale.low, fitted.scale.high],
        **prefixed("weights", fitted.weights.stored()),
    }
    header["format"] = 1
    if fitted.ratings is not None:
        header["format"] = 2
        entries["ratings"] = np.nan_to_num(fitted.ratings)
        entries["only_seen"] = np.flatnonzero(np.isnan(fitted.ratings))
    if any(name.startswith(f"weights.{VECTORS_PREFIX}.") for name in entries):
        header["format"] = 3
    header["format"] = int(entries.get(f"weights.{NEEDS_FORMAT}", header["format"]))
    write(path, header, entries)


def write(path: Pathlike, header: Mapping[str, Any], entries: Mapping[str, Any]) -> None:
    """Write an archive atomically. An array of strings is stored as the bytes of a JSON list."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {name: np.asarray(value, order="C") for name, value in entries.items()}
    for name, array in arrays.items():
        if array.dtype == object:
            arrays[name] = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
    header_text = json.dumps({"format": FORMAT, "version": __version__, **header})
    metadata = {"fastrev": header_text, "crc32": _checksum(header_text, arrays)}
    with replacing(path) as draft:
        try:
            # Straight to the file: building it in memory would double a large model's size.
            save_file(arrays, draft, metadata)
        except SafetensorError as error:
            raise OSError(f"{os.fspath(path)} could not be written: {error}") from None


def read(path: Pathlike) -> tuple[dict[str, Any], ArrayReader]:
    """An archive's header and arrays, once its format and its checksum are found to be right."""
    from safetensors import SafetensorError, safe_open

    path = os.path.expanduser(path)
    if not os.path.isfile(path):
        raise ModelFileError("There is no such file.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            header = _header_of(metadata)
            # Short of memory, safetensors panics, where this raises a plain MemoryError.
            np.empty(os.path.getsize(path) + _SPARE_BYTES, np.uint8)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModelFileError(f"It is cut off, or is not a fastrev model ({error}).") from None
    if metadata.get("crc32") != _checksum(metadata["fastrev"], arrays):
        raise ModelFileError("It is damaged or inconsistent: its checksum does not match.")
    return header, ArrayReader(arrays, format=header["format"])


def _header_of(metadata: Mapping[str, str]) -> dict[str, Any]:
    if "fastrev" not in metadata:
        raise ModelFileError("It is a safetensors file, but not a fastrev model.")
    header: dict[str, Any] = json.loads(metadata["fastrev"])
    if header["format"] not in range(1, FORMAT + 1):
        raise ModelFileError(
            f"It has format {header['format']!r} from a newer fastrev "
            f"({header.get('version')}), and this one reads up to {FORMAT}. Upgrade fastrev."
        )
    return header


def _checksum(header_text: str, arrays: Mapping[str, NDArray[Any]]) -> str:
    checksum = zlib.crc32(header_text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
