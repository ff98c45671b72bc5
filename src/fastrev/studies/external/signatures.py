"""Reads back from an object the arguments that its constructor was given."""

import contextlib
import copy
import dataclasses
import inspect
import itertools
import random
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrev.studies.engine.user_code import digest_of

NO_DEFAULT = inspect.Parameter.empty
SEED_NAMES = "random_state", "seed"

_NAMED = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
_OPEN_ENDED = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
_RANDOM_STREAMS = np.random.Generator, np.random.RandomState, random.Random
_SCALARS = bool, int, float, str, np.generic
_DATA = (*_SCALARS, list, tuple, dict, set, np.ndarray)


class Unreadable(Exception):
    """An object's settings cannot be read from it. The message says why."""


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled code need not have a signature
        return [inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD)]


def _named_defaults(kind: type) -> dict[str, Any]:
    return {each.name: each.default for each in _parameters(kind) if each.kind in _NAMED}


def passed_on(kind: type) -> dict[str, Any]:
    """The settings to tune or seed that a class's `**keywords` hand to a base, with defaults."""
    space = getattr(kind, "search_space", None)
    tuned = space if isinstance(space, Mapping) else {}
    wanted = {*SEED_NAMES, *tuned} - _named_defaults(kind).keys()
    defaults: dict[str, Any] = {}
    for child, base in itertools.pairwise(kind.__mro__):
        if not _takes_any_argument(child):
            break
        defaults = _named_defaults(base) | defaults
    return {name: default for name, default in defaults.items() if name in wanted}


def defaults_of(kind: type) -> dict[str, Any]:
    """Each argument that a class takes by name, with its default or else NO_DEFAULT."""
    defaults = _named_defaults(kind) | passed_on(kind)
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            if field.name in defaults and callable(field.default_factory):
                defaults[field.name] = field.default_factory()
    return defaults


def is_same(ours: Any, theirs: Any) -> bool:
    """Whether two values are equal, be they numbers, arrays or any other objects."""
    if isinstance(ours, _SCALARS) and isinstance(theirs, _SCALARS) and ours == theirs:
        return True
    return ours is theirs or (type(ours) is type(theirs) and digest_of(ours) == digest_of(theirs))


def is_empty(value: Any) -> bool:
    """Whether this is a list, a dict or a set with nothing in it."""
    return isinstance(value, list | dict | set) and not value


def _state(model: Any) -> dict[str, Any]:
    """An object's attributes, but for its random streams, since every fit is seeded anew."""
    slots = [name for kind in type(model).__mro__ for name in vars(kind).get("__slots__", ())]
    state = {name: getattr(model, name) for name in slots if hasattr(model, name)}
    state.pop("__dict__", None)
    state.update(getattr(model, "__dict__", {}))
    return {
        name: value
        for name, value in state.items()
        if name != "search_space" and not isinstance(value, _RANDOM_STREAMS)
    }


def _attribute_for(name: str, kind: type, others: dict[str, Any]) -> str | None:
    """The attribute in which a constructor puts an argument, found by passing it a marker."""
    marker = float("1.0")  # a new object, which most checks of a number let pass
    with contextlib.suppress(Exception):
        for attribute, value in _state(kind(**others | {name: marker})).items():
            if value is marker:
                return attribute
    return None


def _stored_arguments(model: Any, names: list[str]) -> dict[str, Any]:
    """Those of the arguments that the object reports, or holds under their own names."""
    get_params = getattr(model, "get_params", None)
    if callable(get_params):
        takes_deep = any(each.name == "deep" for each in _parameters(get_params))
        reported = get_params(deep=False) if takes_deep else get_params()
        if _takes_any_argument(type(model)):
            return dict(reported)
        return {name: reported[name] for name in names if name in reported}
    state = _state(model)
    properties = [name for name in names if isinstance(getattr(type(model), name, None), property)]
    return {name: getattr(model, name) for name in names if name in state or name in properties}


def _takes_any_argument(kind: type) -> bool:
    return any(each.kind in _OPEN_ENDED for each in _parameters(kind))


def _found_arguments(model: Any) -> dict[str, Any]:
    """The arguments that the object holds, under whatever names."""
    kind = type(model)
    # By scikit-learn's custom, a name that ends in an underscore is for what a fit has learned.
    names = [name for name in defaults_of(kind) if not name.endswith("_")]
    found = _stored_arguments(model, names)
    for name in names:
        attribute = None if name in found else _attribute_for(name, kind, copy.copy(found))
        if attribute is not None and hasattr(model, attribute):
            found[name] = getattr(model, attribute)
    return found


def _made_again(model: Any, arguments: dict[str, Any]) -> Any:
    try:
        return type(model)(**{name: _copy_of(value) for name, value in arguments.items()})
    except Exception as error:
        raise Unreadable(f"its constructor does not take back what it holds ({error})") from None


def _copy_of(value: Any) -> Any:
    """A constructor may change its arguments, which are the user's."""
    with contextlib.suppress(TypeError, RuntimeError, copy.Error):
        return copy.deepcopy(value)
    return value


def _differences(model: Any, new: Any) -> list[str]:
    """The attributes in which an object differs from a new one."""
    ours = _state(model)
    theirs = _state(new)
    return [name for name in ours if name not in theirs or not is_same(ours[name], theirs[name])]


def arguments_of(model: Any) -> dict[str, Any]:
    """The arguments with which the constructor makes this object as it was before any fit.

    Raises Unreadable unless that is sure. It is sure if the object holds every argument
    unchanged, or if it equals a new object for which the others were left at their defaults.
    """
    kind = type(model)
    found = _found_arguments(model)
    new = _made_again(model, found)
    found_again = _found_arguments(new)
    altered = [
        name
        for name, value in found.items()
        if isinstance(value, _DATA) and not is_same(value, found_again.get(name))
    ]
    defaults = {name: value for name, value in defaults_of(kind).items() if value is not NO_DEFAULT}
    hidden = [
        name
        for name in defaults
        if name not in found and name not in SEED_NAMES and not name.endswith("_")
    ]
    if _takes_any_argument(kind) and not hasattr(model, "get_params"):
        hidden.append("its further arguments")
    if altered:
        found = {name: value for name, value in found.items() if name not in altered}
        new = _made_again(model, found)
    unsure = [name for name in altered if name not in SEED_NAMES] + hidden
    if unsure and _differences(model, new):
        raise Unreadable(f"it does not keep {', '.join(unsure)} as given")
    return defaults | found


def _has_learned(name: str, model: Any, new: Any) -> bool:
    """Whether an attribute is one that a new object lacks, or has empty."""
    at_first = getattr(new, name, None)
    was_empty = at_first is None or is_empty(at_first)
    return was_empty and not isinstance(getattr(model, name), _SCALARS)


def looks_fitted(model: Any) -> bool:
    """Whether an object whose settings are hidden holds data that a new one does not."""
    try:
        new = _made_again(model, _found_arguments(model))
    except Unreadable:
        return False
    return any(_has_learned(name, model, new) for name in _differences(model, new))


def changed_by_hand(model: Any, new: Any) -> list[str]:
    """The numbers and strings that were set on an unfitted object after its constructor ran."""
    differences = _differences(model, new)
    are_settings = [
        isinstance(getattr(model, name), _SCALARS)
        and type(getattr(model, name)) is type(getattr(new, name, None))
        for name in differences
    ]
    if not all(are_settings):  # a fit has left its results
        return []
    return [name for name in differences if not name.endswith("_") and name not in SEED_NAMES]
