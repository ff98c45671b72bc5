"""The fits that studies ask for on one data set, and the summaries of what comes back."""

import dataclasses
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.core.training import Size
from fastrev.data.reviews import Reviews
from fastrev.errors import SettingError
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.engine.devices import on_device
from fastrev.studies.engine.schedule import Experiment
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import Outcome
from fastrev.studies.engine.tuning import Budget, Tuner
from fastrev.studies.report.notes import core_taken, counted
from fastrev.studies.report.table import Table

MakeTables = Callable[[], list[Table]]
"""Makes a study's tables. It may be called only once the study's experiments have run."""

Study = Callable[["Plan"], MakeTables]
"""Asks a plan for the fits that it needs."""


@dataclasses.dataclass(frozen=True)
class Runs:
    """One model under one protocol, with an experiment for each seed.

    There are none if the model or the protocol needs text and the data has none. Where there is no
    figure, a method gives the word that a table shows in its place.
    """

    experiments: list[Experiment]

    @property
    def outcomes(self) -> list[Outcome]:
        """The best trial's outcome for each seed."""
        return [experiment.outcome for experiment in self.experiments]

    @property
    def problem(self) -> str | None:
        """Either "not run" or "failed", unless every seed has a result."""
        if not self.experiments:
            return "not run"
        if any(outcome.failure for outcome in self.outcomes):
            return "failed"
        return None

    def mean_mse(self) -> float | str:
        """The mean test MSE."""
        return self.problem or statistics.fmean(outcome.mse for outcome in self.outcomes)

    def mean_mae(self) -> float | str:
        """The mean test MAE."""
        return self.problem or statistics.fmean(outcome.mae for outcome in self.outcomes)

    def mse_minus(self, other: "Runs") -> list[float]:
        """For each seed, this test MSE less the other's. Neither may have a `problem`."""
        pairs = zip(self.outcomes, other.outcomes, strict=True)
        return [ours.mse - theirs.mse for ours, theirs in pairs]

    def percent_above(self, other: "Runs") -> float | str:
        """How far this mean test MSE lies above the other's, in percent of the other's."""
        ours = self.mean_mse()
        theirs = other.mean_mse()
        if isinstance(ours, str):
            return ours
        if isinstance(theirs, str):
            return "failed"
        if theirs == 0:
            return "undefined"
        return 100 * (ours - theirs) / theirs


@dataclasses.dataclass(kw_only=True)
class Plan:
    """One data set with the caller's options, and the experiments that studies ask for on it.

    Attributes
    ----------
    name : str
        The data set's name in the report.
    reviews : Reviews
        The data set.
    seeds : list of int
        The seed of each split.
    callers_models : dict of str to Model, or None
        The models, by label, that the caller named in place of a study's own.
    scoring : Scoring
        The ranking metrics, for a study that judges lists.
    min_training_rows : int
        Zhang et al.'s protocol drops the ids that have fewer training rows.
    budget : int or "grid"
        The trials for each experiment.
    device : str or None
        The device for the models that take one and have not been given their own.
    experiments : list of Experiment
        All that has been asked for so far.
    """

    name: str
    reviews: Reviews
    seeds: list[int]
    callers_models: dict[str, Model] | None
    scoring: Scoring
    min_training_rows: int
    budget: Budget
    device: str | None
    experiments: list[Experiment] = dataclasses.field(default_factory=list)
    _table_makers: list[MakeTables] = dataclasses.field(default_factory=list)
    _training_sizes: dict[SplitSpec, Size] = dataclasses.field(default_factory=dict)

    def add_study(self, study: Study) -> None:
        """Let a study ask for its fits."""
        self._table_makers.append(study(self))

    def tables(self) -> list[Table]:
        """Every study's tables, marked with the data set's name, once the experiments have run."""
        tables = [table for make_tables in self._table_makers for table in make_tables()]
        return [dataclasses.replace(table, data=self.name) for table in tables]

    def models(self, default_names: Iterable[str]) -> dict[str, Model]:
        """The caller's models by label, or else the named ones with their default settings."""
        return self.callers_models or {name: model_class(name)() for name in default_names}

    def core_name(self, k: int) -> str:
        """What the k-core of these rows is of their source, which may have been cut already."""
        return f"{max(k, core_taken(self.reviews))}-core"

    def add_runs(
        self,
        label: str,
        model: Model,
        spec: SplitSpec,
        *,
        seeds: Sequence[int] | None = None,
        protocol: Mapping[str, Any] = {},
        varied: Mapping[str, Any] = {},
        with_lists: bool = False,
    ) -> Runs:
        """Ask for a model to be tuned and fitted on each seed's split.

        Parameters
        ----------
        label : str
            The model's name in the report.
        model : Model
            The unfitted model.
        spec : SplitSpec
            How to split the data. Its seed is replaced by each of `seeds`.
        seeds : sequence of int, optional
            By default, all of the plan's.
        protocol : mapping, optional
            The settings that a paper fixes. Each goes to a model that has it at its default, and
            is then not tuned.
        varied : mapping, optional
            The settings that the figure is said to be of. They always apply, and are not tuned.
        with_lists : bool, default False
            Whether to measure the plan's ranking metrics too. Only then may it be a top-N model.
        """
        if with_lists:
            self.scoring.check_rows(self.reviews, "data set")
        elif not model.predicts_ratings:
            raise SettingError(
                f"{type(model).__name__} predicts no ratings, and this study measures rating "
                'error. Leave it out, or use compare or the study "ranking".'
            )
        scoring = self.scoring if with_lists else None
        if not self.reviews.has_text and (model.needs_text or spec.shuffled):
            return Runs([])
        spec = self._without_idle_steps(spec)
        unchanged = model.unchanged_settings()
        fixed = {name: value for name, value in protocol.items() if name in unchanged}
        fixed.update(varied)
        model = on_device(dataclasses.replace(model, **fixed), self.device)
        model.check(self.reviews)

        experiments = []
        for seed in self.seeds if seeds is None else seeds:
            seeded_spec = spec._replace(seed=seed)
            tuner = Tuner(
                model=dataclasses.replace(model, random_state=seed),
                budget=self.budget,
                size=self._training_size(seeded_spec),
                fixed=tuple(fixed),
            )
            experiments.append(Experiment(label, self.reviews, seeded_spec, tuner, scoring))
        self.experiments += experiments
        return Runs(experiments)

    def _without_idle_steps(self, spec: SplitSpec) -> SplitSpec:
        """Specs that give the same rows of this data set become equal, and so share trials."""
        if not self.reviews.has_text:
            spec = spec._replace(masked=0.0)
        if not self.reviews.n_twins:
            spec = spec._replace(group_twins=True)
        return spec

    def _training_size(self, spec: SplitSpec) -> Size:
        """Making the split here refuses one that is impossible before anything is fitted."""
        spec = spec._replace(masked=0.0, shuffled=False)
        if spec not in self._training_sizes:
            self._training_sizes[spec] = Size.of(spec.apply(self.reviews).train)
        return self._training_sizes[spec]


def splits_note(all_runs: Iterable[Runs]) -> str:
    """The mean size of the splits, and how many of their test rows have a twin in training."""
    successful = [runs for runs in all_runs if not runs.problem]
    if not successful:
        return "No fit succeeded."
    outcomes = successful[0].outcomes
    sizes_by_part = zip(*(outcome.rows for outcome in outcomes), strict=True)
    n_train, n_validation, n_test = [statistics.fmean(sizes) for sizes in sizes_by_part]
    n_twins = statistics.fmean(outcome.test_twins for outcome in outcomes)
    return (
        f"{n_train:,.0f} training, {n_validation:,.0f} validation and {n_test:,.0f} test rows a "
        f"split; {n_twins:,.0f} test rows ({n_twins / n_test:.1%}) have a twin in training."
    )


def means_note(plan: Plan, all_runs: Iterable[Runs]) -> str:
    """How many splits a table's means are over, and their size."""
    return f"Means over {counted(len(plan.seeds), 'split')}. {splits_note(all_runs)}"
