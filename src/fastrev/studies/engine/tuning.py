"""Which settings to try for a model. Only validation losses ever come back here."""

import dataclasses
import functools
import itertools
import math
import random
from collections.abc import Collection, Generator
from typing import Any

import numpy as np

from fastrev._utils.settings import FloatRange, IntRange
from fastrev.core.model import Model, SearchSpace
from fastrev.core.training import Size
from fastrev.errors import SettingError

Budget = int | str
"""A number of trials, of which the first is the model as given, or "grid"."""

Proposals = Generator[list[Model], list[float | None], None]
"""Yields a batch of models to fit, and is sent their validation errors: None for a failure."""

_Values = tuple[float, float] | list[Any]
"""One setting's entry in a search space: a range on a log scale, or a list of choices."""

# Sachdeva & McAuley's grid.
_GRID_N_FACTORS = [1, 4, 8, 25, 50]
_GRID_WEIGHT_DECAY = [1e-4, 1e-5, 1e-6, 1e-7]
_GRID_DROPOUT = [0.2, 0.4, 0.6, 0.8]

# A value in this outer share of a range, on the log scale, lies at its edge.
_EDGE_SHARE = 0.05
# Optuna's first proposals are random, and later ones follow the errors so far.
_N_RANDOM_PROPOSALS = 5
# A small space may hold fewer distinct points than the budget, so the proposals need a limit.
_MAX_PROPOSALS_PER_TRIAL = 10


def check_budget(name: str, budget: Budget) -> None:
    """Raise a SettingError, which calls the option `name`, unless this is a budget."""
    if budget != "grid":
        IntRange(1, 10_000).check(f"{name}, unless it is 'grid',", budget)


def _is_valid_range(values: object) -> bool:
    if not (isinstance(values, tuple) and len(values) == 2):
        return False
    low, high = values
    positive = FloatRange(zero=False)
    return positive.allows(low) and positive.allows(high) and bool(low < high)


def check_search_space(model: Model) -> None:
    """Raise a SettingError unless each entry names a setting, and is a range or a list."""
    for name, values in model.search_space.items():
        where = f"{type(model).__name__}.search_space[{name!r}]"
        if name not in model.get_params():
            raise SettingError(
                f"{where} names no setting of the model. Its settings are the named arguments of "
                f"its constructor: {', '.join(model.get_params())}."
            )
        is_choice = isinstance(values, list) and len(values) > 0
        if not (is_choice or _is_valid_range(values)):
            raise SettingError(
                f"{where} must be a list of choices or a pair (low, high) above 0, not {values!r}."
            )


def _edge(value: Any, values: _Values) -> str | None:
    """Says "lowest" or "highest" if the value lies at that end of a range or a list of numbers."""
    if isinstance(values, tuple):
        low, high = values
        position = math.log(value / low) / math.log(high / low)
        is_lowest = position < _EDGE_SHARE
        is_highest = position > 1 - _EDGE_SHARE
    elif len(values) >= 2 and all(map(FloatRange().allows, values)):
        is_lowest = value == min(values)
        is_highest = value == max(values)
    else:
        return None
    if is_lowest:
        return "lowest"
    return "highest" if is_highest else None


def _is_whole(values: tuple[float, float], given: Any) -> bool:
    """Whether a range is of whole numbers: its ends are, and so is any value that is given."""
    numbers = values if given is None else (*values, given)
    return all(map(IntRange(-(2**63), 2**63).allows, numbers))


def _grid_values(values: _Values, given: Any) -> list[Any]:
    """The choices, or as many points over a range as the paper's grid has for L2."""
    if isinstance(values, list):
        return values
    points = np.geomspace(*values, num=len(_GRID_WEIGHT_DECAY)).tolist()
    return sorted(set(map(round, points))) if _is_whole(values, given) else points


def _optuna_study(seed: int) -> Any:
    """A new study with the TPE sampler, made without Optuna's announcement of it."""
    import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=_N_RANDOM_PROPOSALS, seed=seed)
        return optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _optuna_distribution(values: _Values, given: Any) -> Any:
    """What Optuna draws one setting from. `given` is the model's own value of it."""
    from optuna import distributions

    if isinstance(values, list):
        # Optuna takes only plain choices, so it draws a position in the list.
        return distributions.CategoricalDistribution(range(len(values)))
    low, high = values
    if _is_whole(values, given):
        return distributions.IntDistribution(int(low), int(high), log=True)
    return distributions.FloatDistribution(low, high, log=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Tuner:
    """Proposes settings for one model on one split. The first are always the model's own.

    Attributes
    ----------
    model : Model
        The model as it was given. Its `random_state` seeds the proposals.
    budget : int or "grid"
        The most trials, or Sachdeva & McAuley's grid in place of the model's search space.
    size : Size
        The size of the training rows.
    fixed : collection of str
        The settings that a study's protocol has chosen.
    """

    model: Model
    budget: Budget
    size: Size
    fixed: Collection[str] = ()

    @functools.cached_property
    def space(self) -> SearchSpace:
        """What may be tried, which leaves out the settings that the user or a protocol chose."""
        if self.budget == 1:
            return {}
        check_search_space(self.model)
        whole_space = self._grid() if self.budget == "grid" else self.model.search_space
        free = self.model.tunable_settings().difference(self.fixed)
        return {name: values for name, values in whole_space.items() if name in free}

    @property
    def max_trials(self) -> int:
        """The most trials that the search can have."""
        if self._has_a_range:
            return int(self.budget)
        return 1 + len(self._other_choices)

    def proposals(self) -> Proposals:
        """The same errors always lead to the same proposals, which is what lets a study resume.

        A space of choices alone comes as one batch. With a range in it, Optuna proposes one model
        at a time.
        """
        if self._has_a_range:
            yield from self._optuna_proposals()
        else:
            others = [dataclasses.replace(self.model, **point) for point in self._other_choices]
            yield [self.model, *others]

    def edges(self, best: Model) -> dict[str, str]:
        """The settings that tuning took to the "lowest" or "highest" end of what it could try."""
        chosen = self._point_of(best)
        if chosen == self._given_point():
            return {}
        edges = {name: _edge(chosen[name], values) for name, values in self.space.items()}
        return {name: edge for name, edge in edges.items() if edge}

    @property
    def _seed(self) -> int:
        return self.model.random_state or 0

    @property
    def _has_a_range(self) -> bool:
        return any(isinstance(values, tuple) for values in self.space.values())

    def _given_point(self) -> dict[str, Any]:
        """The model's own values of the settings that are tuned."""
        return self._point_of(self.model)

    def _point_of(self, model: Model) -> dict[str, Any]:
        settings = model.get_params()
        return {name: settings[name] for name in self.space}

    def _grid(self) -> SearchSpace:
        """The paper's L2 is weight decay on a mean loss, so it is rescaled for a summed loss."""
        if not self.model.predicts_ratings:
            return {}  # the paper's grid is for rating models
        if self.model.l2_form is None:
            given = self.model.get_params()
            space = self.model.search_space
            return {name: _grid_values(values, given[name]) for name, values in space.items()}
        scales = {"weight decay": 1, "once": self.size.rows / 2, "per visit": self.size.ids / 4}
        scale = scales[self.model.l2_form]
        return {
            "n_factors": _GRID_N_FACTORS,
            "l2": [scale * decay for decay in _GRID_WEIGHT_DECAY],
            "dropout": _GRID_DROPOUT,
        }

    @functools.cached_property
    def _other_choices(self) -> list[dict[str, Any]]:
        """For a space of choices alone: every point but the given one, or a sample of them."""
        given = tuple(self._given_point().values())
        points = [point for point in itertools.product(*self.space.values()) if point != given]
        if isinstance(self.budget, int) and self.budget <= len(points):
            points = random.Random(self._seed).sample(points, self.budget - 1)
        return [dict(zip(self.space, point, strict=True)) for point in points]

    def _point_from(self, drawn: dict[str, Any]) -> dict[str, Any]:
        """The settings that Optuna's draws stand for: a choice is drawn as its position."""
        return {
            name: values[drawn[name]] if isinstance(values, list) else drawn[name]
            for name, values in self.space.items()
        }

    def _optuna_proposals(self) -> Proposals:
        given = self._given_point()
        errors = yield [self.model]
        # Points go by their `repr`, since a choice need not be hashable.
        error_by_point = {repr(given): errors[0]}

        study = _optuna_study(self._seed % 2**32)
        distributions = {
            name: _optuna_distribution(values, given[name]) for name, values in self.space.items()
        }
        for _ in range(_MAX_PROPOSALS_PER_TRIAL * self.max_trials):
            asked = study.ask(distributions)
            point = self._point_from(asked.params)
            key = repr(point)
            if key not in error_by_point:  # a repeated proposal is no new trial
                errors = yield [dataclasses.replace(self.model, **point)]
                error_by_point[key] = errors[0]
            if len(error_by_point) == self.max_trials:
                return
            error = error_by_point[key]
            study.tell(asked, math.inf if error is None else error)
