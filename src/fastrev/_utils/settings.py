"""Rules for the values that settings may take.

A dataclass lists its fields' rules in `_setting_rules`, which keeps them out of its signature. A
field may be None if its annotation says so.
"""

import dataclasses
import functools
import inspect
import math
import numbers
import os
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrev.errors import SettingError

# The plain type comes first because it is much quicker to test for.
_INTEGERS = int, numbers.Integral


class Rule:
    """A condition on a value. Its `str` completes the sentence "x must be ..."."""

    def allows(self, value: Any) -> bool:
        """Whether the value meets the condition."""
        raise NotImplementedError

    def check(self, name: str, value: Any, *, optional: bool = False) -> None:
        """Raise a SettingError unless the value is allowed. None is allowed only if `optional`."""
        allowed = optional if value is None else self.allows(value)
        if not allowed:
            or_none = " or None" if optional else ""
            raise SettingError(f"{name} must be {self}{or_none}, not {value!r}.")


Rules = Mapping[str, Rule]


@dataclasses.dataclass(frozen=True)
class IntRange(Rule):
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int = 2**31 - 1

    def allows(self, value: Any) -> bool:
        """Whether the value is in the range. True and False are not numbers here."""
        is_integer = isinstance(value, _INTEGERS) and not isinstance(value, bool)
        return is_integer and bool(self.low <= value <= self.high)

    def __str__(self) -> str:
        return f"a whole number from {self.low:,} to {self.high:,}"


@dataclasses.dataclass(frozen=True)
class FloatRange(Rule):
    """A number that is not negative and lies below `high`. `zero` says whether it may be zero."""

    zero: bool = True
    high: float = math.inf

    def allows(self, value: Any) -> bool:
        """Whether the value is in the range, which NaN never is."""
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        return is_number and bool(0 <= value < self.high and (self.zero or value > 0))

    def __str__(self) -> str:
        lower = "of at least 0" if self.zero else "above 0"
        upper = f" and below {self.high:g}" if self.high < math.inf else ""
        return f"a finite number {lower}{upper}"


class OneOf(Rule):
    """One of some strings."""

    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def allows(self, value: Any) -> bool:
        """Whether the value is one of the choices."""
        return isinstance(value, str) and value in self.choices

    def __str__(self) -> str:
        return " or ".join(map(repr, self.choices))


class Flag(Rule):
    """True or False."""

    def allows(self, value: Any) -> bool:
        """Whether the value is a Boolean of Python or NumPy."""
        return isinstance(value, bool | np.bool_)

    def __str__(self) -> str:
        return "True or False"


class Text(Rule):
    """A string or a path."""

    def allows(self, value: Any) -> bool:
        """Whether the value is a string or a path."""
        return isinstance(value, str | os.PathLike)

    def __str__(self) -> str:
        return "a string"


SEED = IntRange(0, 2**64 - 1)


@functools.cache
def _rules_of(cls: type) -> list[tuple[str, Rule, bool]]:
    """Each field that has a rule, with that rule and whether the field may be None.

    Rules are inherited. But a user's class that declares a field again drops fastrev's rule for
    it, since it may give the setting another meaning.
    """
    annotations = typing.get_type_hints(cls)
    rules: dict[str, Rule] = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("fastrev."):
            for name in inspect.get_annotations(base):
                rules.pop(name, None)
        rules.update(vars(base).get("_setting_rules", {}))

    found = []
    for field in dataclasses.fields(cls):
        rule = rules.get(field.name)
        if rule is not None:
            may_be_none = type(None) in typing.get_args(annotations[field.name])
            found.append((field.name, rule, may_be_none))
    return found


def check_fields(settings: object) -> None:
    """Raise a SettingError for the first field of a dataclass that breaks its rule."""
    cls: type = type(settings)
    for name, rule, optional in _rules_of(cls):
        rule.check(f"{cls.__name__}: {name}", getattr(settings, name), optional=optional)
