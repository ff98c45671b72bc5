"""A paper's recipe for a model: a subclass with that paper's defaults and way of training."""

from typing import Any, ClassVar

from fastrev._utils.settings import OneOf
from fastrev.core.estimator import Estimator
from fastrev.errors import SettingError

PAPER_AUTHORS = {"sachdeva2020": "Sachdeva & McAuley", "zhang2016": "Zhang et al."}
"""The papers that have recipes. A model that is in both follows the first by default."""

RECIPES: dict[str, type["PaperRecipe"]] = {}
"""Every recipe by its name, such as "hft-sachdeva2020"."""


class PaperRecipe(Estimator):
    """The first base of a recipe, as in `class SachdevaHFT(PaperRecipe, HFT, paper="...")`.

    A recipe is a class of its own so that the paper's values are its defaults, which tuning may
    change, and so that a model file names the recipe that made it.

    Attributes
    ----------
    paper : str
        The paper, as `reproduce` names it.
    recipe_of : type
        The model that the recipe trains, which is its last base.
    """

    paper: ClassVar[str]
    recipe_of: ClassVar[type[Estimator]]

    def __init_subclass__(cls, paper: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if paper is not None:
            cls.paper = paper
            cls.recipe_of = cls.__bases__[-1]
            RECIPES[cls.name()] = cls

    def __repr__(self) -> str:
        if not self._is_published():
            return super().__repr__()
        arguments = ", ".join([repr(self.paper), *self._changed_settings()])
        return f"{self.recipe_of.__name__}.from_paper({arguments})"

    @classmethod
    def name(cls) -> str:
        """The model's name and the paper's, such as "hft-sachdeva2020"."""
        return f"{cls.recipe_of.name()}-{cls.paper}" if cls._is_published() else super().name()

    @classmethod
    def title(cls) -> str:
        """The model's title and the paper's authors, such as "HFT (Zhang et al.)"."""
        if not cls._is_published():
            return super().title()
        return f"{cls.recipe_of.title()} ({PAPER_AUTHORS[cls.paper]})"

    @classmethod
    def _is_published(cls) -> bool:
        """False for a user's subclass of a recipe, which goes by its own name."""
        return "paper" in vars(cls)


def with_recipe(label: str, *, by_paper: bool) -> str:
    """A model's label or title in a report that may show it under both recipes."""
    return f"{label} (paper)" if by_paper else label


def recipes_of(kind: type) -> dict[str, type[PaperRecipe]]:
    """The recipes for this very class, or for the model that it is a recipe of, by paper."""
    model = vars(kind).get("recipe_of", kind)
    found = {recipe.paper: recipe for recipe in RECIPES.values() if recipe.recipe_of is model}
    return {paper: found[paper] for paper in PAPER_AUTHORS if paper in found}


def recipe_class(kind: type[Estimator], paper: str | None) -> type[Estimator]:
    """What `kind.from_paper(paper)` makes. A model that has no recipe is its own."""
    OneOf(*PAPER_AUTHORS).check("The paper", paper, optional=True)
    recipes = recipes_of(kind)
    if not recipes:
        parent = next(filter(recipes_of, kind.__mro__), None)
        if parent is not None:
            raise SettingError(
                f"{kind.__name__} is a subclass of {parent.__name__}, and a paper's recipe would "
                f"leave out what it adds. Subclass type({parent.__name__}.from_paper()) instead."
            )
        return kind
    if paper is None:
        return kind if issubclass(kind, PaperRecipe) else next(iter(recipes.values()))
    if paper not in recipes:
        raise SettingError(
            f"{kind.title()} is not one of the models of {paper!r}. It has a recipe from "
            f"{' and '.join(map(repr, recipes))}."
        )
    return recipes[paper]
