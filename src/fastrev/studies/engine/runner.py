"""Runs a trial: splits the data, fits the model, and measures all that any study needs."""

import dataclasses
import functools
import time
from collections.abc import Callable, Mapping

from fastrev.core.fitted import Epoch
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, DivergenceError
from fastrev.evaluation.metrics import evaluate, mean_absolute, mean_squared
from fastrev.evaluation.names import MSE
from fastrev.evaluation.ranking import hit_rate
from fastrev.evaluation.top_n import score_lists
from fastrev.studies.engine.splits import Split, SplitSpec, twins_in_training
from fastrev.studies.engine.trials import PREDICTIONS, Goal, Outcome, Trial

DataSets = Mapping[str, Reviews]
"""A study's data sets, by their fingerprints."""

_N_SPLITS_KEPT = 3
_WORDS_PER_TOPIC = 8


def model_to_fit(proposed: Model, goal: Goal) -> Model:
    """An unfitted copy, which skips the work that only lists of its own would need."""
    makes_own_lists = goal.by_main_metric and goal.scoring.ranking
    return dataclasses.replace(proposed if makes_own_lists else proposed.for_ratings_only())


def fit(model: Model, split: Split, on_epoch: Callable[[Epoch], object] | None = None) -> Outcome:
    """Fit a model in place. The outcome has what is known without the test rows."""
    started = time.perf_counter()
    model.prepare(split.train)
    prepared = time.perf_counter()
    model.fit(split.train, validation=split.validation, on_epoch=on_epoch)
    finished = time.perf_counter()
    kept_epoch = model.history_[model.best_epoch_ - 1]
    return Outcome(
        validation_mse=kept_epoch.validation_mse or 0.0,
        best_epoch=model.best_epoch_,
        seconds=finished - started,
        fit_seconds=finished - prepared,
        shared_seconds=prepared - started,
        rows=[len(part) for part in split],
    )


def with_validation_value(outcome: Outcome, model: Model, split: Split, goal: Goal) -> Outcome:
    """Add the value that tuning goes by, if it is not the MSE that the fit has measured."""
    scoring = goal.scoring
    if model.predicts_ratings and not (goal.by_main_metric and scoring.main != MSE):
        return outcome
    scoring.check_rows(split.validation, "validation set")
    name = str(scoring.main)
    measured = evaluate(
        model, split.validation, metrics=name, min_rating=scoring.min_rating, unknown="ignore"
    )
    return dataclasses.replace(outcome, validation_metric=name, validation_value=measured[name])


def with_test_scores(outcome: Outcome, model: Model, test: Reviews, goal: Goal) -> Outcome:
    """Add what comes of a fitted model's predictions and lists for the test rows."""
    if model.predicts_ratings:
        predictions = model.predict(test, unknown="ignore")
        residuals = predictions - test.ratings
        outcome = dataclasses.replace(
            outcome,
            mse=mean_squared(residuals),
            mae=mean_absolute(residuals),
            arrays={PREDICTIONS: predictions},
        )
    scoring = goal.scoring
    if scoring.ranking:
        scores = score_lists(model, test, scoring)
        by_user = {str(metric): values for metric, values in scores.by_user.items()}
        outcome = dataclasses.replace(
            outcome,
            ranking={str(metric): scores.values[metric] for metric in scoring.ranking},
            ranked_users=scores.basis.n_users,
            relevant_share=scores.basis.n_relevant / len(test),
            arrays=outcome.arrays | by_user,
        )
    return outcome


def failed(error: Exception) -> Outcome:
    """The outcome of a trial that ended in this error."""
    return Outcome(
        failure=f"{type(error).__name__}: {error}", lasting=not isinstance(error, MemoryError)
    )


def _topic_words(model: Model) -> list[list[str]]:
    """Each topic's top words, if the model has a `topics` setting that says whose they are."""
    top_words = getattr(model, "top_words", None)
    if top_words is None or "topics" not in model.get_params():
        return []
    return list(top_words(_WORDS_PER_TOPIC))


class TrialRunner:
    """Runs trials on some data sets. It keeps the last splits, and so their word vectors."""

    def __init__(self, data: DataSets) -> None:
        @functools.lru_cache(_N_SPLITS_KEPT)
        def split(fingerprint: str, spec: SplitSpec) -> Split:
            return spec.apply(data[fingerprint])

        self._data = data
        self._split = split

    def run(self, trial: Trial, n_threads: int) -> Outcome:
        """Fit and measure. Unusable data, divergence and a lack of memory give a failed outcome."""
        model = dataclasses.replace(model_to_fit(trial.model, trial.goal), n_threads=n_threads)
        started = time.perf_counter()
        try:
            split = self._split(trial.fingerprint, trial.split_spec)
            outcome = fit(model, split)
            outcome = with_validation_value(outcome, model, split, trial.goal)
            outcome = with_test_scores(outcome, model, split.test, trial.goal)
        except (DataError, DivergenceError, MemoryError) as error:
            return failed(error)
        if model.predicts_ratings:
            outcome = self._with_hit_rate(outcome, trial, split.test)
        return dataclasses.replace(
            outcome,
            test_twins=twins_in_training(split.train, split.test),
            topics=_topic_words(model),
            seconds=time.perf_counter() - started,
        )

    def _with_hit_rate(self, outcome: Outcome, trial: Trial, test: Reviews) -> Outcome:
        hits = hit_rate(
            users=test.user_column.codes,
            ratings=test.ratings,
            scores=outcome.arrays[PREDICTIONS],
            top_rating=self._data[trial.fingerprint].ratings.max(),
            seed=trial.split_spec.seed,
        )
        return dataclasses.replace(outcome, hit_rate=hits.rate, hit_users=hits.n_users)
