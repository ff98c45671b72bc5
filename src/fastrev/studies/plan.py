"""The fits that a comparison or some studies ask for on one data set."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from fastrev.core.model import Model
from fastrev.core.recipes import PaperRecipe, recipes_of
from fastrev.core.registry import model_class
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, SettingError
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.data_sets import DataSet
from fastrev.studies.engine.devices import on_device
from fastrev.studies.engine.experiment import Experiment
from fastrev.studies.engine.splits import Split, SplitSpec
from fastrev.studies.engine.trials import Goal
from fastrev.studies.engine.tuning import Budget, Tuner
from fastrev.studies.protocol import Protocol
from fastrev.studies.report.notes import core_taken
from fastrev.studies.report.table import Table
from fastrev.studies.runs import Runs
from fastrev.studies.scores import SplitFacts

MakeTables = Callable[[], list[Table]]
"""Makes a study's tables. It may be called only once the study's experiments have run."""

Study = Callable[["Plan"], MakeTables]
"""Asks a plan for the fits that it needs."""

_ERRORS_ONLY = Goal()


@dataclasses.dataclass(kw_only=True)
class Plan:
    """One data set with the caller's options, and the experiments that studies ask for on it.

    Attributes
    ----------
    data : DataSet
        The data set.
    protocol : Protocol
        How it is split, and how often.
    budget : int or "grid"
        The trials for each experiment.
    device : str or None
        The device for the models that take one and have not been given their own.
    scoring : Scoring
        The ranking metrics, for a study that judges lists.
    callers_models : dict of str to Model, or None
        The models, by label, that the caller named in place of a study's own.
    reference : pair of str and Model, or None
        The label and the model that the caller wants the others tested against.
    min_training_rows : int
        Zhang et al.'s protocol drops the ids that have fewer training rows.
    by_paper : bool
        Whether the models that are asked for follow their papers' recipes.
    rows_to_keep : int
        The plan makes each split to check it. It keeps those for `split` while their rows are no
        more than this.
    experiments : list of Experiment
        All that has been asked for so far.
    """

    data: DataSet
    protocol: Protocol
    budget: Budget
    device: str | None
    scoring: Scoring = _ERRORS_ONLY.scoring
    callers_models: dict[str, Model] | None = None
    reference: tuple[str, Model] | None = None
    min_training_rows: int = 0
    by_paper: bool = False
    rows_to_keep: int = 0
    experiments: list[Experiment] = dataclasses.field(default_factory=list)
    _table_makers: list[MakeTables] = dataclasses.field(default_factory=list)
    _facts: dict[SplitSpec, SplitFacts] = dataclasses.field(default_factory=dict)
    _kept: dict[SplitSpec, Split] = dataclasses.field(default_factory=dict)

    @property
    def reviews(self) -> Reviews:
        """The data set's rows."""
        return self.data.reviews

    def add_study(self, study: Study) -> None:
        """Let a study ask for its fits."""
        self._table_makers.append(study(self))

    def with_papers_recipes(self) -> Self:
        """A view in which models follow their papers. What it is asked for goes into this plan."""
        return dataclasses.replace(self, by_paper=True)

    def tables(self) -> list[Table]:
        """Every study's tables, marked with the data set's name, once the experiments have run."""
        tables = [table for make_tables in self._table_makers for table in make_tables()]
        return [dataclasses.replace(table, data=self.data.name) for table in tables]

    def records(self) -> list[dict[str, Any]]:
        """The entries of `Report.runs`. An experiment that several studies share comes once."""
        records = {}
        for experiment in self.experiments:
            record = experiment.record(self.data.name)
            settings = repr(record["settings"])
            records[experiment.full_label, experiment.split_spec, settings, experiment.goal] = (
                record
            )
        return list(records.values())

    def models(self, default_names: Iterable[str]) -> dict[str, Model]:
        """The caller's models by label, or else the named ones, and the caller's reference."""
        models = self.callers_models or {name: model_class(name)() for name in default_names}
        if self.reference is None:
            return models
        label, model = self.reference
        return models | {label: model}

    def reference_or(self, default: str) -> str:
        """The label of the caller's reference, or else the one that a study has of its own."""
        return default if self.reference is None else self.reference[0]

    def core_name(self, k: int) -> str:
        """What the k-core of these rows is of their source, which may have been cut already."""
        return f"{max(k, core_taken(self.reviews))}-core"

    def add_runs(
        self,
        label: str,
        model: Model,
        spec: SplitSpec,
        *,
        first_only: bool = False,
        paper: str | None = None,
        protocol: Mapping[str, Any] = {},
        varied: Mapping[str, Any] = {},
        goal: Goal = _ERRORS_ONLY,
    ) -> Runs:
        """Ask for a model to be tuned and fitted in each of the protocol's runs.

        Parameters
        ----------
        label : str
            The model's name in the report.
        model : Model
            The unfitted model.
        spec : SplitSpec
            How to filter and alter the data, and the shares of the parts. The plan's protocol
            fills in the rest.
        first_only : bool, default False
            Whether to make only the first of the runs.
        paper : str, optional
            The paper whose recipe the model follows, if the plan is `by_paper`. By default it is
            the model's own.
        protocol : mapping, optional
            The settings that a paper fixes. Each goes to a model that has it at its default, unless
            that is a paper's recipe, and is then not tuned.
        varied : mapping, optional
            The settings that the figure is said to be of. They always apply, and are not tuned.
        goal : Goal, optional
            What to measure besides the errors. A top-N model needs some ranking metric.
        """
        goal.scoring.check_rows(self.reviews, "data set")
        if not (model.predicts_ratings or goal.scoring.ranking):
            raise SettingError(
                f"{model.title()} predicts no ratings, and this study measures rating error. "
                'Leave it out, or use compare or the study "ranking".'
            )
        if self._lacks_text_for(model, spec):
            return Runs()
        recipe = _papers_recipe(model, paper) if self.by_paper else None
        model = model if recipe is None else recipe
        if isinstance(model, PaperRecipe):
            protocol = {name: getattr(model, name, None) for name in protocol}
        unchanged = model.unchanged_settings()
        fixed = {name: value for name, value in protocol.items() if name in unchanged}
        fixed.update(varied)
        model = on_device(dataclasses.replace(model, **fixed), self.device)
        model.check(self.reviews)

        runs = Runs()
        for run_spec in self._specs(spec)[: 1 if first_only else None]:
            facts = self.facts_of(run_spec)
            goal.scoring.check_rows(facts.test, f"test set of {run_spec.name}")
            tuner = Tuner(
                model=dataclasses.replace(model, random_state=run_spec.seed),
                budget=self.budget,
                size=facts.training_size,
                fixed=tuple(fixed),
            )
            runs.experiments.append(
                Experiment(label, self.data.source, run_spec, tuner, goal, recipe is not None)
            )
            runs.splits.append(facts)
        self.experiments += runs.experiments
        return runs

    def can_split(self, spec: SplitSpec) -> bool:
        """Whether every run of this spec would have rows in each of its parts."""
        try:
            for run_spec in self._specs(spec):
                self.facts_of(run_spec)
        except DataError:
            return False
        return True

    def split(self, spec: SplitSpec) -> Split:
        """The parts of one run."""
        kept = self._kept.get(spec.of_rows)
        if kept is None or spec.masked or spec.shuffled:
            return spec.apply(self.data.source)
        # What a fit leaves on a table, such as its texts as strings, goes when these copies do.
        return Split(*map(dataclasses.replace, kept))

    def _lacks_text_for(self, model: Model, spec: SplitSpec) -> bool:
        if self.reviews.has_text:
            return False
        if self.reviews.has_vectors:
            return model.needs_text and not getattr(model, "reads_vectors", False)
        return model.needs_text or spec.shuffled

    def _specs(self, spec: SplitSpec) -> list[SplitSpec]:
        """Specs that give the same rows of this data set become equal, and so share trials."""
        if not (self.reviews.has_text or self.reviews.has_vectors):
            spec = spec._replace(masked=0.0)
        if self.data.given or not self.reviews.n_twins:
            spec = spec._replace(group_twins=True)
        if not self.protocol.takes_fractions:
            spec = spec._replace(fractions=SplitSpec().fractions)
        return self.protocol.specs(spec, self.data.given)

    def facts_of(self, spec: SplitSpec) -> SplitFacts:
        """The facts of one run. An impossible split is refused here, before anything is fitted."""
        spec = spec.of_rows
        if spec not in self._facts:
            split = self.split(spec)
            self._facts[spec] = SplitFacts.of(split)
            if sum(sum(facts.sizes) for facts in self._facts.values()) <= self.rows_to_keep:
                self._kept[spec] = split
        return self._facts[spec]


def _papers_recipe(model: Model, paper: str | None) -> Model | None:
    """The paper's recipe with the settings that the caller changed, if the paper has the model."""
    papers = recipes_of(type(model))
    if isinstance(model, PaperRecipe) or not (papers if paper is None else paper in papers):
        return None
    unchanged = model.unchanged_settings()
    changed = {name: value for name, value in model.get_params().items() if name not in unchanged}
    return model.from_paper(paper, **changed)
