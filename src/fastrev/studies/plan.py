"""What a study asks for on one data set, and the summaries of what comes back."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.core.training import Size
from fastrev.data.reviews import Reviews
from fastrev.studies.compare import on_device
from fastrev.studies.designs import Design
from fastrev.studies.notes import core_taken
from fastrev.studies.report.table import Table
from fastrev.studies.schedule import Cell
from fastrev.studies.trials import Outcome
from fastrev.studies.tuning import Budget, Tuner

Finish = Callable[[], list[Table]]
"""A study returns this, to be called once its cells have run."""


@dataclasses.dataclass(frozen=True)
class Runs:
    """One model and design on each seed's split. Empty if it needs text and there is none."""

    cells: list[Cell]

    @property
    def problem(self) -> str | None:
        if not self.cells:
            return "not run"
        return "failed" if any(outcome.failure for outcome in self.outcomes) else None

    @property
    def outcomes(self) -> list[Outcome]:
        return [cell.outcome for cell in self.cells]

    def mean(self, field: str = "mse") -> float | str:
        return self.problem or statistics.fmean(getattr(o, field) for o in self.outcomes)

    def minus(self, other: "Runs") -> list[float]:
        return [a.mse - b.mse for a, b in zip(self.outcomes, other.outcomes, strict=True)]

    def percent_above(self, other: "Runs") -> float | str:
        ours, theirs = self.mean(), other.mean()
        if isinstance(ours, str) or isinstance(theirs, str):
            return self.problem or "failed"
        return 100 * (ours - theirs) / theirs if theirs else "undefined"


@dataclasses.dataclass
class Plan:
    name: str
    reviews: Reviews
    seeds: list[int]
    chosen: dict[str, Model] | None
    """The models that the caller named in place of a study's own."""
    min_training_rows: int
    budget: Budget
    device: str | None
    cells: list[Cell] = dataclasses.field(default_factory=list)
    _sizes: dict[Design, Size] = dataclasses.field(default_factory=dict)

    def models(self, usual: Iterable[str]) -> dict[str, Model]:
        return self.chosen or {name: model_class(name)() for name in usual}

    def core_name(self, k: int) -> str:
        """What the k-core of these rows is of their source, which may have been cut already."""
        return f"{max(k, core_taken(self.reviews))}-core"

    def _training_size(self, design: Design) -> Size:
        """Making the split here refuses a design that cannot be run before anything is fitted."""
        design = design._replace(masked=0.0, shuffled=False)
        if design not in self._sizes:
            self._sizes[design] = Size.of(design.parts(self.reviews)[0])
        return self._sizes[design]

    def runs(
        self,
        label: str,
        model: Model,
        design: Design,
        seeds: Sequence[int] = (),
        *,
        protocol: Mapping[str, Any] = {},
        varied: Mapping[str, Any] = {},
    ) -> Runs:
        """Ask for a model's fits. Neither the `protocol`'s nor the `varied` settings are tuned.

        The protocol's go to a model that has them at their defaults. The varied ones are what the
        figure is said to be of, so they always apply.
        """
        if not self.reviews.has_text:
            if model.needs_text or design.shuffled:
                return Runs([])
            design = design._replace(masked=0.0)  # there is nothing to blank
        if not self.reviews.n_twins:  # then both kinds of split are one, and can share trials
            design = design._replace(group_twins=True)
        unchanged = model.unchanged_settings()
        fixed = {k: v for k, v in protocol.items() if k in unchanged} | {**varied}
        model = on_device(dataclasses.replace(model, **fixed), self.device)
        model.check(self.reviews)
        cells = []
        for seed in seeds or self.seeds:
            split = design._replace(seed=seed)
            seeded = dataclasses.replace(model, random_state=seed)
            tuner = Tuner(seeded, self.budget, self._training_size(split), tuple(fixed))
            cells.append(Cell(label, self.reviews, split, tuner))
        self.cells += cells
        return Runs(cells)


def splits_note(runs: Iterable[Runs]) -> str:
    """The size of the splits, and how many of their test rows have a twin in training."""
    outcomes = next((each.outcomes for each in runs if not each.problem), [])
    if not outcomes:
        return "No fit succeeded."
    train, validation, test = (
        statistics.fmean(o.rows[part] for o in outcomes) for part in range(3)
    )
    twins = statistics.fmean(outcome.test_twins for outcome in outcomes)
    return (
        f"{train:,.0f} training, {validation:,.0f} validation and {test:,.0f} test rows a split; "
        f"{twins:,.0f} test rows ({twins / test:.1%}) have a twin in training."
    )


def means_note(plan: Plan, runs: Iterable[Runs]) -> str:
    """How many splits a table's means are over, and their size."""
    return f"Means over {counted(len(plan.seeds), 'split')}. {splits_note(runs)}"


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
