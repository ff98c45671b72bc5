"""Names for the array types that pass between the layers, and a convention for signs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Strings = NDArray[np.object_]


def fix_signs(columns: NDArray[Any]) -> None:
    """Make each column's largest entry positive, in place.

    LAPACK gives an eigenvector either sign, and not the same one on every processor.
    """
    is_negative = columns.max(axis=0, initial=0) < -columns.min(axis=0, initial=0)
    columns *= np.where(is_negative, -1, 1).astype(columns.dtype)
