"""Sorts test rows by how many training rows their user or their item has, in bands that double."""

import numpy as np

from fastrev._utils.arrays import Int32s, Int64s

# A slice's interval covers too seldom with fewer users than this, so none is given.
FEWEST_USERS = 10


def coldness_bands(n_training_rows: Int64s) -> Int32s:
    """The band of each count: 0, 1, 2, 3... for 0, 1, 2-3, 4-7... training rows."""
    # The exponent that `frexp` gives a whole number is its count of binary digits.
    bands: Int32s
    _, bands = np.frexp(n_training_rows)
    return bands


def band_name(band: int) -> str:
    """The numbers of training rows in a band: "0", "1", "2-3", "4-7" and so on."""
    if band < 2:
        return str(band)
    return f"{2 ** (band - 1)}-{2**band - 1}"
