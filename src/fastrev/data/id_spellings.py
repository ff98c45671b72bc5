"""Which values are spellings of one id.

An id is a string. 196, 196.0, "196" and "196.0" are one id, and "007" is not 7. An e-mail address
is the same in any letter case.
"""

import numbers
import re
import uuid

import numpy as np

from fastrev.data.values import is_missing
from fastrev.errors import DataError

# In "2.000" the point may mark thousands.
_WHOLE_FLOAT = re.compile(r"(?P<integer>0|-?[1-9][0-9]*)\.(?:00?|0{4,})")
# NumPy's savetxt writes 17 as 1.700000000000000000e+01.
_SAVED_FLOAT = re.compile(r"[0-9]\.[0-9]{18}e\+(?:0[0-9]|1[0-4])")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+\.[^@\s]+")
_UUID_BYTES = 16


def canonical_id(value: object) -> str:
    """The id as a string, which is empty if the id is missing."""
    if isinstance(value, bytes):
        value = _binary_id(value)
    if isinstance(value, str):
        name = str(value).strip()
        return _without_zero_decimals(name) if "." in name else name
    if is_missing(value):
        return ""
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, float | np.floating) and float(value).is_integer():
        largest_exact_integer = 2 ** (np.finfo(type(value)).nmant + 1)
        if abs(value) > largest_exact_integer:
            raise DataError(
                f"The id {value} is a float too large to hold all its digits. "
                "Load the ids as strings or integers."
            )
        return str(int(value))
    return canonical_id(str(value))


def _without_zero_decimals(name: str) -> str:
    if whole := _WHOLE_FLOAT.fullmatch(name):
        return whole["integer"]
    if _SAVED_FLOAT.fullmatch(name) and float(name).is_integer():
        return str(int(float(name)))
    return name


def _binary_id(value: bytes) -> str:
    """Bytes as the text that they hold, or else as a UUID or in hexadecimal, so that none merge."""
    text = value.decode(errors="surrogateescape")
    if text.isprintable() and not text.startswith(" "):
        return text
    if len(value) == _UUID_BYTES:
        return str(uuid.UUID(bytes=value))
    return f"0x{value.hex()}"


def is_address(name: str) -> bool:
    """Whether the id is an e-mail address."""
    return "@" in name and _ADDRESS.fullmatch(name) is not None


def matching_key(name: str) -> str:
    """A string that is equal for any two spellings of one id."""
    return name.lower() if is_address(name) else canonical_id(name)


def as_integer(name: str) -> int | None:
    """The 64-bit integer whose id this is, or None if there is none."""
    if _INTEGER.fullmatch(name) and -(2**63) <= int(name) < 2**63:
        return int(name)
    return None
