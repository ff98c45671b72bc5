"""An array that grows at its end."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class GrowingArray:
    """A one-dimensional array that grows in place.

    Joining pieces at the end would hold everything twice, and the allocator seldom gives the memory
    of many small pieces back to the system.
    """

    def __init__(self, dtype: DTypeLike, start: ArrayLike = ()) -> None:
        self._dtype = np.dtype(dtype)
        self._bytes = bytearray()
        self.extend(start)

    def __len__(self) -> int:
        return len(self._bytes) // self._dtype.itemsize

    def extend(self, values: ArrayLike) -> None:
        """Add values at the end."""
        self._bytes += np.ascontiguousarray(values, self._dtype).data

    def finish(self) -> NDArray[Any]:
        """The values, without a copy. This object is then empty again."""
        values = np.frombuffer(self._bytes, self._dtype)
        self._bytes = bytearray()
        return values
