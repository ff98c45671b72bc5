"""The models by name, for the command line, the studies and model files."""

from typing import TypeVar, cast

from fastrev.core.model import Model
from fastrev.core.recipes import RECIPES
from fastrev.errors import SettingError

AnyModel = TypeVar("AnyModel", bound=Model)

MODELS: dict[str, type[Model]] = {}
"""Every registered class by its name. `fastrev.models` registers fastrev's own."""


def register(kind: type[AnyModel]) -> type[AnyModel]:
    """Make a model of your own known by name to `compare`, the studies and `load`.

    The name is the class's own in lower case, with "++" in place of "plus".

    Parameters
    ----------
    kind : type
        A subclass of `Model`.

    Returns
    -------
    type
        The same class, so that `register` can be used as a decorator.
    """
    MODELS[kind.name()] = kind
    return kind


def registered(name: str) -> type[Model] | None:
    """The model or the paper's recipe that has exactly this name, if there is one."""
    return MODELS.get(name) or cast(type[Model] | None, RECIPES.get(name))


def model_class(name: object) -> type[Model]:
    """The class that has this name, whatever its case. Raises a SettingError if there is none."""
    kind = registered(str(name).strip().lower())
    if kind is None:
        recipes = [each for each in RECIPES if each.split("-")[0] == str(name).split("-")[0]]
        choices = ", ".join([*MODELS, *recipes])
        raise SettingError(f"There is no model {name!r}. Choose from: {choices}.")
    return kind
