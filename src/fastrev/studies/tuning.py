"""Which settings to try for a model. Only validation errors ever come back here."""

import dataclasses
import functools
import itertools
import math
import random
from collections.abc import Collection, Generator
from typing import Any

from fastrev._utils.settings import FloatRange, IntRange
from fastrev.core.model import Model, SearchSpace
from fastrev.core.training import Size
from fastrev.errors import SettingError

Budget = int | str
"""A number of trials, of which the first is the model as given, or "grid"."""
Search = Generator[list[Model], list[float | None], None]
"""Yields models to fit, and is sent their validation errors: None for a failure."""

# Sachdeva & McAuley's. Its L2 is weight decay on a mean.
_GRID: dict[str, list[float]] = {
    "n_factors": [1, 4, 8, 25, 50],
    "l2": [1e-4, 1e-5, 1e-6, 1e-7],
    "dropout": [0.2, 0.4, 0.6, 0.8],
}
_EDGE_SHARE = 0.05
_MOST_PROPOSALS_A_TRIAL = 10


def check_budget(name: str, budget: Budget) -> None:
    if budget != "grid":
        IntRange(1, 10_000).check(f"{name}, unless it is 'grid',", budget)


def _check_space(model: Model) -> None:
    for name, values in model.search_space.items():
        where = f"{type(model).__name__}.search_space[{name!r}]"
        if name not in model.get_params():
            raise SettingError(f"{where} names no setting of the model.")
        is_pair = isinstance(values, tuple) and len(values) == 2
        is_range = (
            is_pair and all(map(FloatRange(zero=False).allows, values)) and values[0] < values[1]
        )
        if not (is_range or (isinstance(values, list) and values)):
            raise SettingError(
                f"{where} must be a list of choices or a pair (low, high) above 0, not {values!r}."
            )


def _edge(value: Any, values: tuple[float, float] | list[Any]) -> str | None:
    """Says "lowest" or "highest" if the value lies at that end of a range or a list of numbers."""
    if isinstance(values, tuple):
        place = math.log(value / values[0]) / math.log(values[1] / values[0])
        return "lowest" if place < _EDGE_SHARE else "highest" if place > 1 - _EDGE_SHARE else None
    if len(values) < 2 or not all(map(FloatRange().allows, values)):
        return None
    return "lowest" if value == min(values) else "highest" if value == max(values) else None


@dataclasses.dataclass(frozen=True, eq=False)
class Tuner:
    """One model's search on one split. Its first trial is always the model as it was given."""

    model: Model
    budget: Budget
    size: Size
    """Of the training rows."""
    fixed: Collection[str] = ()
    """Settings that a protocol has chosen."""

    def _grid(self) -> SearchSpace:
        scales = {"weight decay": 1, "once": self.size.rows / 2, "per visit": self.size.ids / 4}
        return _GRID | {"l2": [scales[self.model.l2_form] * decay for decay in _GRID["l2"]]}

    @functools.cached_property
    def space(self) -> SearchSpace:
        """Without the settings that the user or a protocol has chosen."""
        if self.budget == 1:
            return {}
        _check_space(self.model)
        whole = self._grid() if self.budget == "grid" else self.model.search_space
        free = self.model.tunable_settings().difference(self.fixed)
        return {name: values for name, values in whole.items() if name in free}

    @property
    def _has_a_range(self) -> bool:
        return any(isinstance(values, tuple) for values in self.space.values())

    @functools.cached_property
    def _points(self) -> list[dict[str, Any]]:
        """For a space of choices alone: the grid's other points, or a sample of them."""
        given = tuple(getattr(self.model, name) for name in self.space)
        points = [point for point in itertools.product(*self.space.values()) if point != given]
        if isinstance(self.budget, int) and self.budget <= len(points):
            points = random.Random(self.model.random_state or 0).sample(points, self.budget - 1)
        return [dict(zip(self.space, point, strict=True)) for point in points]

    @property
    def n_fits(self) -> int:
        """The most trials that the search can have."""
        return int(self.budget) if self._has_a_range else 1 + len(self._points)

    def search(self) -> Search:
        """The same errors always lead to the same proposals, which is what lets a study resume."""
        if not self._has_a_range:
            yield [self.model, *(dataclasses.replace(self.model, **x) for x in self._points)]
            return
        [error] = yield [self.model]
        yield from self._proposals(error)

    def _distributions(self) -> dict[str, Any]:
        from optuna import distributions

        found: dict[str, Any] = {}
        for name, values in self.space.items():
            if isinstance(values, list):  # by place, since Optuna takes only plain choices
                found[name] = distributions.CategoricalDistribution(range(len(values)))
            elif all(type(x) is int for x in (*values, getattr(self.model, name))):
                found[name] = distributions.IntDistribution(
                    int(values[0]), int(values[1]), log=True
                )
            else:
                found[name] = distributions.FloatDistribution(*values, log=True)
        return found

    def _proposals(self, first_error: float | None) -> Search:
        import optuna

        seed = (self.model.random_state or 0) % 2**32
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed)
            study = optuna.create_study(sampler=sampler)
        finally:
            optuna.logging.set_verbosity(verbosity)
        distributions = self._distributions()
        errors = {repr([getattr(self.model, name) for name in self.space]): first_error}
        for _ in range(_MOST_PROPOSALS_A_TRIAL * self.n_fits):
            trial = study.ask(distributions)
            point = {
                name: values[trial.params[name]] if isinstance(values, list) else trial.params[name]
                for name, values in self.space.items()
            }
            # A repeated proposal is no new trial.
            if (key := repr(list(point.values()))) not in errors:
                [errors[key]] = yield [dataclasses.replace(self.model, **point)]
            if len(errors) == self.n_fits:
                return
            study.tell(trial, math.inf if errors[key] is None else errors[key])

    def edges(self, best: Model) -> dict[str, str]:
        """The settings that tuning took to the "lowest" or "highest" end of what it could try."""
        if all(getattr(best, name) == getattr(self.model, name) for name in self.space):
            return {}
        found = {name: _edge(getattr(best, name), values) for name, values in self.space.items()}
        return {name: edge for name, edge in found.items() if edge}


def next_models(searching: Search, errors: list[float | None]) -> list[Model]:
    """Empty once the budget is spent."""
    try:
        return searching.send(errors)
    except StopIteration:
        return []
