"""Runs a trial: splits the data, fits the model, and measures all that any study needs."""

import dataclasses
import functools
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastrev._utils.arrays import Int32s
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, DivergenceError
from fastrev.evaluation.metrics import mean_absolute, mean_squared
from fastrev.evaluation.ranking import hit_rate
from fastrev.evaluation.scoring import Scoring
from fastrev.evaluation.top_n import score_lists
from fastrev.studies.engine.search import validation_mse_of, validation_value_of
from fastrev.studies.engine.splits import Split, SplitSpec, twins_in_training
from fastrev.studies.engine.trials import Outcome, Trial

DataSets = Mapping[str, Reviews]
"""A study's data sets, by their fingerprints."""

_N_SPLITS_KEPT = 3
_WORDS_PER_TOPIC = 8


def _coldness_bands(train: Reviews, test: Reviews) -> Int32s:
    """Each test row's band: 0, 1, 2, 3... if its item has 0, 1, 2-3, 4-7... training rows."""
    items = train.item_column
    n_training_rows = np.bincount(items.codes, minlength=len(items.names))
    # The exponent that `frexp` gives a whole number is its count of binary digits.
    bands: Int32s
    _, bands = np.frexp(n_training_rows[test.item_column.codes])
    return bands


def _topic_words(model: Model) -> list[list[str]]:
    """Each topic's top words, if the model has a `topics` setting that says whose they are."""
    top_words = getattr(model, "top_words", None)
    if top_words is None or "topics" not in model.get_params():
        return []
    return list(top_words(_WORDS_PER_TOPIC))


def _measure_ratings(model: Model, split: Split, top_rating: float, seed: int) -> dict[str, Any]:
    """The fields of an `Outcome` that come from predicted ratings."""
    test = split.test
    predictions = model.predict(test, unknown="ignore")
    residuals = predictions - test.ratings
    bands = _coldness_bands(split.train, test)
    hits = hit_rate(
        users=test.user_column.codes,
        ratings=test.ratings,
        scores=predictions,
        top_rating=top_rating,
        seed=seed,
    )
    return {
        "validation_mse": validation_mse_of(model),
        "mse": mean_squared(residuals),
        "mae": mean_absolute(residuals),
        "hit_rate": hits.rate,
        "hit_users": hits.n_users,
        "coldness_rows": np.bincount(bands).tolist(),
        "coldness_errors": np.bincount(bands, weights=residuals**2).tolist(),
    }


def _measure_lists(model: Model, split: Split, scoring: Scoring) -> dict[str, Any]:
    """The fields of an `Outcome` that come from the model's lists."""
    scoring.check_rows(split.test, "test set")
    scores = score_lists(model, split.test, scoring)
    measured: dict[str, Any] = {
        "ranking": {str(metric): scores.values[metric] for metric in scoring.ranking},
        "ranked_users": scores.basis.n_users,
        "relevant_share": scores.basis.n_relevant / len(split.test),
    }
    if not model.predicts_ratings:
        scoring.check_rows(split.validation, "validation set")
        measured["validation_ranking"] = validation_value_of(model, split.validation, scoring)
    return measured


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
        model = dataclasses.replace(trial.model.for_ratings_only(), n_threads=n_threads)
        started = time.perf_counter()
        try:
            split = self._split(trial.fingerprint, trial.split_spec)
            model.fit(split.train, validation=split.validation)
            measured: dict[str, Any] = {}
            if model.predicts_ratings:
                top_rating = self._data[trial.fingerprint].ratings.max()
                measured |= _measure_ratings(model, split, top_rating, trial.split_spec.seed)
            if trial.scoring:
                measured |= _measure_lists(model, split, trial.scoring)
        except (DataError, DivergenceError, MemoryError) as error:
            return Outcome(
                failure=f"{type(error).__name__}: {error}",
                lasting=not isinstance(error, MemoryError),
            )
        return Outcome(
            best_epoch=model.best_epoch_,
            seconds=time.perf_counter() - started,
            rows=[len(part) for part in split],
            test_twins=twins_in_training(split.train, split.test),
            topics=_topic_words(model),
            **measured,
        )
