"""Turns whatever a user lists as a model into a `Model`."""

import functools
import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.core.tasks import RatingPrediction, TopN
from fastrev.errors import FastrevWarning, SettingError
from fastrev.studies.external.adapter import Adapter, shown_name
from fastrev.studies.external.blueprints import Blueprint, blueprint_from, blueprint_of, is_model
from fastrev.studies.external.references import imported, is_reference, name_in
from fastrev.studies.external.signatures import Unreadable, changed_by_hand


def default_label(entry: Any, model: Model) -> str:
    """The label of an entry that was given none. `model` is what `as_model` made of it."""
    return name_in(entry).lower() if is_reference(entry) else model.name()


def as_model(entry: Any, label: str | None = None) -> Model:
    """The model that an entry stands for.

    Parameters
    ----------
    entry : object
        A registered name or "module:name"; a `Model` or an object with `fit` and `predict`; or a
        class, a `functools.partial` or a function that makes either without arguments.
    label : str, optional
        What to call a plain object in error messages.
    """
    if is_reference(entry):
        return _from_object(imported(entry), label, name_in(entry))
    if isinstance(entry, str):
        return model_class(entry)()
    return _from_object(entry, label, entry.__name__ if _is_named_function(entry) else None)


def _is_named_function(entry: Any) -> bool:
    return inspect.isfunction(entry) and entry.__name__.isidentifier()


def _from_object(entry: Any, label: str | None, title: str | None) -> Model:
    is_maker = isinstance(entry, type | functools.partial) or inspect.isroutine(entry)
    model = _made_by(entry) if is_maker else entry
    if isinstance(model, Model):
        return model
    if not is_model(model):
        found = f"What {title} gives" if title and is_maker else title or repr(model)[:60]
        raise SettingError(
            f"{found} is not a model: a {type(model).__name__} does not have both of the methods "
            "fit(X, y) and predict(X)."
        )
    _require_signatures(model)
    return _adapted(model, _blueprint(entry, model), label, title or type(model).__name__)


def _made_by(maker: Any) -> Any:
    try:
        inspect.signature(maker).bind()
    except TypeError as error:
        name = getattr(maker, "func", maker).__name__
        raise SettingError(
            f"{name} cannot be called as it is ({error}). Give each argument a default, or name "
            "an object in its place."
        ) from None
    except ValueError:  # compiled code need not have a signature
        pass
    return maker()


def _require_signatures(model: Any) -> None:
    """Catches another library's model, which has methods of these names for other arguments."""
    for method, arguments in ("fit", ["X", "y"]), ("predict", ["X"]):
        try:
            inspect.signature(getattr(model, method)).bind(*arguments)
        except TypeError as error:
            raise SettingError(
                f"{type(model).__name__}.{method} cannot be called as "
                f"{method}({', '.join(arguments)}): {error}. X is a pandas frame of users and "
                "items. Another library's model needs a small class around it that takes one."
            ) from None
        except ValueError:  # compiled code need not have a signature
            pass


def _blueprint(entry: Any, model: Any) -> Blueprint:
    """`model` is the entry itself, or what it has made."""
    if entry is type(model):
        return blueprint_from(model, (), {})
    if isinstance(entry, functools.partial) and entry.func is type(model):
        return blueprint_from(model, entry.args, entry.keywords)
    name = type(model).__name__
    try:
        blueprint = blueprint_of(model)
    except Unreadable as reason:
        raise SettingError(
            f"Each fit needs a new {name} with the settings of this one, but {reason}. Have its "
            "constructor store each argument under its own name, as in self.l2 = l2. Or pass the "
            f"class itself, or functools.partial({name}, ...) with the arguments."
        ) from None
    lost = changed_by_hand(model, blueprint.build({}))
    if lost:
        warnings.warn(
            f"Each fit gets a new {name} from its constructor, without what was set on this one "
            f"since: {', '.join(lost)}. To keep a setting, make it an argument of the constructor.",
            FastrevWarning,
            stacklevel=2,
        )
    return blueprint


def _adapted(model: Any, blueprint: Blueprint, label: str | None, title: str) -> Adapter:
    """An adapter of a class of its own, which passes for one of the user's module."""
    search_space = getattr(model, "search_space", {})
    if not isinstance(search_space, Mapping):
        raise SettingError(
            f"{title}.search_space must be a dict such as {{'l2': (0.5, 500), 'k': [4, 8]}}, not "
            f"{search_space!r}."
        )
    predicts_ratings = bool(getattr(model, "predicts_ratings", True))
    needs_text = bool(getattr(model, "needs_text", False))
    members = {
        "__module__": type(model).__module__,
        "search_space": {shown_name(name): values for name, values in search_space.items()},
        "predicts_ratings": predicts_ratings,
        "needs_text": needs_text,
        "_reads_text": needs_text or bool(getattr(model, "reads_text", True)),
        "_task": RatingPrediction() if predicts_ratings else TopN(),
        "_blueprint": blueprint,
    }
    kind: type[Adapter] = type(title, (Adapter,), members)
    clip = getattr(model, "clip", True) is not False
    return kind(_label=label or kind.name(), _changes={}, clip=clip)
