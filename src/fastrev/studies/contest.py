"""A comparison on one data set: asks a plan for its fits, and gathers them into a `Comparison`."""

import platform
import statistics
from typing import Any

import numpy as np

from fastrev._kernels.common import cpu
from fastrev._utils.threads import usable_cores
from fastrev.core.training import ITEMS, USERS
from fastrev.errors import StudyError
from fastrev.evaluation.names import MAE, MSE, Metric
from fastrev.evaluation.paired import Estimate, holm
from fastrev.studies.arguments import baseline_of
from fastrev.studies.comparison import Comparison
from fastrev.studies.engine.experiment import Experiment
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import Goal
from fastrev.studies.entrants import Entrants
from fastrev.studies.plan import Plan
from fastrev.studies.protocol import interval_phrase, splits_phrase
from fastrev.studies.results import ModelResult, Run
from fastrev.studies.runs import Runs
from fastrev.studies.scores import Scores, SplitFacts


class Contest:
    """Making one asks the plan for every model's runs. `comparison` comes once they have run."""

    def __init__(
        self, plan: Plan, entrants: Entrants, spec: SplitSpec, n_threads: int | None = None
    ) -> None:
        self._plan = plan
        self._spec = spec
        self._scoring = entrants.scoring(has_ratings=plan.reviews.has_ratings)
        self._reference = entrants.reference or baseline_of(self._scoring.main)
        self._scoring.check_rows(plan.reviews, "data set")
        self.models = entrants.models(plan.reviews, n_threads)
        goal = Goal(self._scoring, by_main_metric=True)
        self.runs = {
            label: plan.add_runs(label, model, spec, goal=goal)
            for label, model in self.models.items()
        }

    def first_failure(self, label: str) -> str | None:
        """Why a model has no result in some run, if it has none."""
        return next((each.failure for each in self.runs[label].outcomes if each.failure), None)

    def comparison(self) -> Comparison:
        """The results. A model without them is left out, unless the others are held against it."""
        scoring = self._scoring
        for label in self._reference, *map(baseline_of, scoring.metrics):
            if self.runs[label].problem:
                cause = self.first_failure(label) or "It needs text, and there is none."
                raise StudyError(
                    f"{self._plan.data.name}: the others cannot be compared with {label}. {cause}"
                )
        scores = {label: runs.scores for label, runs in self.runs.items() if not runs.problem}
        references = {
            metric: self._reference if scores[self._reference].has(metric) else baseline_of(metric)
            for metric in scoring.metrics
        }
        tests = {metric: _Tests(scores, metric, label) for metric, label in references.items()}

        runs = self.runs[self._reference]
        experiments = [each for own in self.runs.values() for each in own.experiments]
        shared_seconds = sum(experiment.outcome.shared_seconds for experiment in experiments)
        return Comparison(
            name=self._plan.data.name,
            models={label: self._model_result(label, tests) for label in scores},
            reference=self._reference,
            left_out={label: own.problem for label, own in self.runs.items() if own.problem},
            data=self._plan.data.record(),
            protocol=self._protocol_record(runs, references),
            seeds=[spec.seed for spec in runs.specs],
            splits=list(map(self._split_record, runs.specs, runs.splits)),
            machine=_machine_record(),
            shared_seconds=shared_seconds / len(runs.specs),
            scores=scores,
            records=[experiment.record(self._plan.data.name) for experiment in experiments],
        )

    def _model_result(self, label: str, tests: dict[Metric, "_Tests"]) -> ModelResult:
        runs = self.runs[label]
        scores = runs.scores
        metrics = [metric for metric in self._scoring.metrics if scores.has(metric)]
        values = {str(metric): scores.values(metric) for metric in metrics}
        has_errors = scores.has(MSE)
        mse_vs_bias = None
        if MSE in metrics and tests[MSE].reference == "bias":
            mse_vs_bias = tests[MSE].estimates[label].interval()
        elif MSE in metrics:
            mse_vs_bias = runs.estimate(MSE, minus=self.runs["bias"]).interval()
        settings = runs.experiments[0].tuner.model.settings()
        settings.pop("random_state", None)  # each run has its own
        return ModelResult(
            title=runs.experiments[0].title,
            mse=statistics.fmean(scores.values(MSE)) if has_errors else None,
            mae=statistics.fmean(scores.values(MAE)) if has_errors else None,
            values={name: statistics.fmean(each) for name, each in values.items()},
            deviations={str(metric): scores.deviation(metric) for metric in metrics},
            differences={str(each): tests[each].estimates[label].interval() for each in metrics},
            p_values={str(metric): tests[metric].p_values.get(label) for metric in metrics},
            fit_seconds=statistics.fmean(outcome.fit_seconds for outcome in runs.outcomes),
            mse_vs_bias=mse_vs_bias,
            settings=settings,
            runs=[
                self._run_record(experiment, {name: each[run] for name, each in values.items()})
                for run, experiment in enumerate(runs.experiments)
            ],
        )

    def _run_record(self, experiment: Experiment, values: dict[str, float]) -> Run:
        tuner = experiment.tuner
        search = experiment.search
        model, outcome = search.best
        given = tuner.model.settings()
        chosen = model.settings()
        has_errors = model.predicts_ratings
        validation_value = outcome.validation_value
        if validation_value is None:
            validation_value = outcome.validation_mse
        return Run(
            seed=experiment.split_spec.seed,
            fold=experiment.split_spec.fold,
            mse=outcome.mse if has_errors else None,
            mae=outcome.mae if has_errors else None,
            values=values,
            fit_seconds=outcome.fit_seconds,
            best_epoch=outcome.best_epoch,
            tuned={name: chosen[name] for name in tuner.space if chosen[name] != given[name]},
            diverged_trials=len(search.failed),
            trials=search.n_trials,
            validation_mse=outcome.validation_mse if has_errors else None,
            validation_value=validation_value if tuner.max_trials > 1 else None,
            at_edge=tuner.edges(model),
        )

    def _split_record(self, spec: SplitSpec, facts: SplitFacts) -> dict[str, int]:
        n_train, n_validation, n_test = facts.sizes
        record = {
            "seed": spec.seed,
            "fold": spec.fold,
            "train_rows": n_train,
            "validation_rows": n_validation,
            "test_rows": n_test,
            "test_unknown_users": int(np.sum(facts.bands[USERS] == 0)),
            "test_unknown_items": int(np.sum(facts.bands[ITEMS] == 0)),
        }
        if self._scoring.ranking:
            record["relevant_rows"] = int(self._scoring.is_relevant(facts.test).sum())
            record["ranked_users"] = len(facts.ranked_users(self._scoring))
            record["catalogue_items"] = facts.n_training_items
        return record

    def _protocol_record(self, runs: Runs, references: dict[Metric, str]) -> dict[str, Any]:
        protocol = self._plan.protocol
        return {
            "steps": list(self._plan.reviews.protocol),
            "split": protocol.kind,
            "runs": splits_phrase(runs.specs),
            "fractions": list(self._spec.fractions) if protocol.takes_fractions else None,
            "folds": protocol.n_folds or None,
            "group_twins": bool(self._spec.group_twins),
            "metrics": list(map(str, self._scoring.metrics)),
            "min_rating": self._scoring.min_rating,
            "references": {str(metric): label for metric, label in references.items()},
            "tune": self._plan.budget,
            "interval": interval_phrase(runs.design),
        }


class _Tests:
    """Every model's difference from a reference in one metric, with p-values that hold together."""

    def __init__(self, scores: dict[str, Scores], metric: Metric, reference: str) -> None:
        self.reference = reference
        self.estimates: dict[str, Estimate] = {
            label: own.estimate(metric, minus=scores[reference])
            for label, own in scores.items()
            if own.has(metric)
        }
        others = {label: each for label, each in self.estimates.items() if label != reference}
        self.p_values = holm({label: each.p_value for label, each in others.items()})


def _machine_record() -> dict[str, Any]:
    return {"cores": usable_cores(), "processor": platform.machine(), "kernels": cpu.selected()}
