"""What the caller asked of a reading, checked."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from numpy.typing import NDArray

from fastrev._utils.settings import Flag, OneOf
from fastrev.data.columns import ID_ROLES, Choice
from fastrev.errors import SettingError


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords of `fastrev.read`, which describes them."""

    choices: Mapping[str, Choice]
    """The roles to look for, such as "user", each with what the caller said about its column."""
    required: Sequence[str]
    """The roles that must have a column."""
    finds_vectors: bool = False
    """Whether a column that is called "vector" is taken, though the caller did not name it."""
    vector_array: NDArray[Any] | None = None
    """A vector for each row of the source, if the caller gave them apart from it."""
    encoding: str | None = None
    sheet: str | None = None
    quoting: bool | None = None
    day_first: bool | None = None
    year_first: bool | None = None
    unrated: float | Literal[False] | None = None
    drop_rules: bool | None = None
    on_bad_rows: str = "auto"
    allow_outliers: bool = False

    def __post_init__(self) -> None:
        OneOf("auto", "skip", "error").check("on_bad_rows", self.on_bad_rows)
        for name in ("quoting", "day_first", "year_first", "drop_rules"):
            Flag().check(name, getattr(self, name), optional=True)
        Flag().check("allow_outliers", self.allow_outliers)
        for role in ID_ROLES:
            if self.choices.get(role) is False:
                raise SettingError(f"The {role} column cannot be left out.")
        if self.year_first and self.day_first is not None:
            raise SettingError("Give either year_first or day_first (--day-first, --month-first).")

        is_a_number = isinstance(self.unrated, numbers.Real) and math.isfinite(self.unrated)
        if self.unrated is True or not (is_a_number or self.unrated is None):
            raise SettingError(f"unrated must be a number or False, not {self.unrated!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise SettingError(f"There is no encoding {self.encoding!r}.") from None
