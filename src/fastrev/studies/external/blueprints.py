"""Makes new, unfitted objects that have the settings of a user's object.

A copy of the object would not do. If it was fitted, the copy would know ratings that a split then
holds out. So its constructor's arguments are read back from it, and the constructor is run again.
"""

import abc
import copy
import dataclasses
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fastrev.errors import SettingError
from fastrev.studies.external.signatures import (
    NO_DEFAULT,
    Unreadable,
    arguments_of,
    defaults_of,
    looks_fitted,
    passed_on,
)

NESTING = "__"
"""Joins the name of a part to that of its setting, as in scikit-learn's "ridge__alpha"."""


class Setting(NamedTuple):
    """A setting's value, and its default in the constructor or else NO_DEFAULT."""

    value: Any
    default: Any


class Blueprint(abc.ABC):
    """All that is needed to make an object again. It shares nothing with the original."""

    @abc.abstractmethod
    def settings(self) -> dict[str, Setting]:
        """The object's settings by name, with those of its parts under nested names."""

    @abc.abstractmethod
    def build(self, changes: Mapping[str, Any]) -> Any:
        """A new object, with these settings changed, that shares nothing with any other."""


@dataclasses.dataclass(frozen=True, eq=False)
class _Construction(Blueprint):
    """A class and its arguments. An argument that is itself a model is held as a blueprint."""

    kind: type
    arguments: dict[str, Any]

    def settings(self) -> dict[str, Setting]:
        defaults = defaults_of(self.kind)
        settings = {}
        for name, value in self.arguments.items():
            settings[name] = Setting(value, defaults.get(name, NO_DEFAULT))
            if isinstance(value, Blueprint):
                for inner_name, setting in value.settings().items():
                    settings[f"{name}{NESTING}{inner_name}"] = setting
        return settings

    def build(self, changes: Mapping[str, Any]) -> Any:
        arguments = {}
        for name, given in self.arguments.items():
            value = _described(changes[name]) if name in changes else given
            if isinstance(value, Blueprint):
                arguments[name] = value.build(_changes_to_part(name, changes))
            else:
                arguments[name] = _built(value)
        return self.kind(**arguments)


@dataclasses.dataclass(frozen=True, eq=False)
class _Clone(Blueprint):
    """An unfitted scikit-learn estimator, whose own `clone` also keeps `set_output`'s choice."""

    prototype: Any

    def settings(self) -> dict[str, Setting]:
        values = self.prototype.get_params(deep=True)
        settings = {}
        for name, value in values.items():
            part_name, _, own_name = name.rpartition(NESTING)
            owner = values.get(part_name, self.prototype)
            settings[name] = Setting(value, defaults_of(type(owner)).get(own_name, NO_DEFAULT))
        return settings

    def build(self, changes: Mapping[str, Any]) -> Any:
        # A clone would share any frozen part with the prototype.
        model = copy.deepcopy(self.prototype)
        model.set_params(**_built(_described(dict(changes))))
        return model


def is_model(value: object) -> bool:
    """Whether this is an object, and not a class, that has the methods `fit` and `predict`."""
    return not isinstance(value, type) and all(
        callable(getattr(value, name, None)) for name in ("fit", "predict")
    )


def blueprint_of(model: Any) -> Blueprint:
    """The blueprint of an object, fitted or not. Raises Unreadable if its settings are hidden."""
    if _is_frozen(model):
        raise SettingError("A frozen estimator cannot be fitted on a split. Pass the one inside.")
    if not hasattr(model, "__sklearn_clone__"):
        return _Construction(type(model), _described(arguments_of(model)))
    try:
        prototype = model.__sklearn_clone__()
    except (AttributeError, RuntimeError, TypeError) as error:
        raise Unreadable(f"scikit-learn cannot clone it ({error})") from None
    # `clone` copies whole, and so fitted, any part that is not scikit-learn's own.
    parts = _built(_described(prototype.get_params(deep=False)))
    prototype.set_params(**parts)
    return _Clone(prototype)


def blueprint_from(model: Any, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Blueprint:
    """The blueprint of a new object whose arguments are known, however it stores them."""
    kind = type(model)
    defaults = {name: value for name, value in defaults_of(kind).items() if value is not NO_DEFAULT}
    # The class may hand its base another value than the base's default.
    defaults |= {name: getattr(model, name) for name in passed_on(kind) if hasattr(model, name)}
    by_position = inspect.signature(kind).bind_partial(*args).arguments if args else {}
    return _Construction(kind, _described(defaults | by_position | dict(keywords)))


def _is_frozen(estimator: Any) -> bool:
    """Whether this is scikit-learn's wrapper for a fit that must be kept."""
    frozen = sys.modules.get("sklearn.frozen")
    return frozen is not None and isinstance(estimator, frozen.FrozenEstimator)


def _changes_to_part(part: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    prefix = part + NESTING
    return {
        name.removeprefix(prefix): value
        for name, value in changes.items()
        if name.startswith(prefix)
    }


def _with_each(value: Any, convert: Callable[[Any], Any]) -> Any:
    """The value converted or, if it is a list, a tuple or a dict, each value inside it."""
    if type(value) in (list, tuple):
        return type(value)(_with_each(each, convert) for each in value)
    if type(value) is dict:
        return {key: _with_each(each, convert) for key, each in value.items()}
    return convert(value)


def _described(value: Any) -> Any:
    """A copy of an argument, in which each model has become its blueprint."""
    return _with_each(value, _described_part)


def _is_learner(part: Any) -> bool:
    """Whether a part learns from the rows. A pretrained encoder has a `fit` too, but is kept."""
    if isinstance(part, type | types.ModuleType) or _is_frozen(part):
        return False
    is_encoder = hasattr(part, "state_dict") and not is_model(part)
    return callable(getattr(part, "fit", None)) and not is_encoder


def _described_part(part: Any) -> Any:
    if not _is_learner(part):
        return _copied(part)
    try:
        return blueprint_of(part)
    except Unreadable:
        # Another library's model cannot be mended by the user, and a copy of a new one is as good.
        if looks_fitted(part):
            raise SettingError(
                f"A model holds a {type(part).__name__} that has been fitted, and may know rows "
                "that are to be held out. Give it one that has not."
            ) from None
        return _copied(part)


def _built(value: Any) -> Any:
    """A copy of what `_described` gave, in which each blueprint has become a new model."""
    return _with_each(value, lambda x: x.build({}) if isinstance(x, Blueprint) else _copied(x))


def _copied(value: Any) -> Any:
    if isinstance(value, types.ModuleType):
        return value
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise SettingError(
            f"Each fit gets its own copy of a model's settings, and a {type(value).__name__} "
            f"cannot be copied ({error}). Make it inside fit instead."
        ) from None
