"""The model file: a safetensors archive of named arrays, with one JSON header and a checksum."""

import json
import math
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrev._utils.arrays import Strings
from fastrev._utils.files import Pathlike, replacing
from fastrev._version import __version__
from fastrev.errors import ModelFileError

FORMAT = 1
_LARGEST_WEIGHT = 1e18
_SPARE_BYTES = 1 << 20


def _checksum(header: str, arrays: Mapping[str, NDArray[Any]]) -> str:
    total = zlib.crc32(header.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, zlib.crc32(name.encode(), total))
    return f"{total:08x}"


def write(path: Pathlike, header: Mapping[str, Any], contents: Mapping[str, Any]) -> None:
    """An array of strings is stored as the bytes of a JSON list."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {name: np.asarray(value, order="C") for name, value in contents.items()}
    for name, array in arrays.items():
        if array.dtype == object:
            arrays[name] = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
    text = json.dumps({"format": FORMAT, "version": __version__, **header})
    with replacing(path) as draft:
        try:
            # Straight to the file: building it in memory would double a large model's size.
            save_file(arrays, draft, {"fastrev": text, "crc32": _checksum(text, arrays)})
        except SafetensorError as error:
            raise OSError(f"{os.fspath(path)} could not be written: {error}") from None


class ArrayReader:
    """A file's arrays. Each is checked as it is asked for, so none reaches a kernel unchecked."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], prefix: str = "") -> None:
        self._arrays, self._prefix = arrays, prefix

    def under(self, prefix: str) -> "ArrayReader":
        return ArrayReader(self._arrays, f"{self._prefix}{prefix}.")

    def require(self, condition: object, name: str) -> None:
        if not condition:
            raise ModelFileError(f"Its entry {self._prefix + name!r} is missing or inconsistent.")

    def array(self, name: str, dtype: DTypeLike, *shape: int | None) -> NDArray[Any]:
        """None stands for any length."""
        array = self._arrays.get(self._prefix + name, np.empty(0, object))
        self.require(array.dtype == dtype and array.ndim == len(shape), name)
        self.require(all(n in (None, m) for n, m in zip(shape, array.shape, strict=True)), name)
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
        array = self.array(name, dtype, *shape)
        self.require(not array.size or low <= array.min() <= array.max() < below, name)
        return array

    def number(self, name: str) -> float:
        return float(self.array(name, np.float64))

    def strings(self, name: str) -> Strings:
        """One or more, all distinct."""
        values = json.loads(self.array(name, np.uint8, None).tobytes())
        self.require(isinstance(values, list) and set(map(type, values)) == {str}, name)
        self.require(len(set(values)) == len(values), name)
        return np.array(values, object)


def read(path: Pathlike) -> tuple[dict[str, Any], ArrayReader]:
    from safetensors import SafetensorError, safe_open

    if not os.path.isfile(path := os.path.expanduser(path)):
        raise ModelFileError("There is no such file.")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if "fastrev" not in metadata:
                raise ModelFileError("It is a safetensors file, but not a fastrev model.")
            header = json.loads(metadata["fastrev"])
            if header["format"] != FORMAT:
                raise ModelFileError(
                    f"It has format {header['format']!r} from a newer fastrev "
                    f"({header.get('version')}), and this one reads {FORMAT}. Upgrade fastrev."
                )
            # Short of memory, safetensors panics, where this raises a plain MemoryError.
            np.empty(os.path.getsize(path) + _SPARE_BYTES, np.uint8)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModelFileError(f"It is cut off, or is not a fastrev model ({error}).") from None
    if metadata.get("crc32") != _checksum(metadata["fastrev"], arrays):
        raise ModelFileError("It is damaged or inconsistent: its checksum does not match.")
    return header, ArrayReader(arrays)


def prefixed(prefix: str, contents: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in contents.items()}
