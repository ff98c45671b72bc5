"""Who takes part in a comparison, and what they are measured by and against."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Self

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.data.reviews import Reviews
from fastrev.errors import SettingError
from fastrev.evaluation.names import MAE, MSE, Metric, MetricNames
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.arguments import Models, baseline_of, by_label, labelled_models

_DEFAULT_RATING_MODELS = "bias", "mf", "hft", "cmle"
# Each with the most items for which it is a default. EASE's time grows with their cube.
_DEFAULT_TOP_N_MODELS = {"popular": math.inf, "ease": 20_000, "ranker": math.inf}


def find_reference(reference: str, models: dict[str, Model]) -> tuple[str, dict[str, Model]]:
    """The reference's label, and the models with it. One that is not among them goes by name."""
    if not isinstance(reference, str):
        raise SettingError(f"reference must be a model's label or name, not {reference!r}.")
    if reference in models:
        return reference, models
    for label in models:
        if label.casefold() == reference.strip().casefold():
            return label, models
    try:
        [(label, model)] = by_label([reference]).items()
    except SettingError as error:
        if not models:
            raise
        raise SettingError(
            f"The reference {reference!r} is none of the labels {', '.join(models)}. {error}"
        ) from None
    return label, models if label in models else models | {label: model}


@dataclasses.dataclass(frozen=True)
class Entrants:
    """The models of a comparison, before the data set is known.

    Attributes
    ----------
    named : dict of str to Model
        The models that the caller named, and the reference, by label.
    takes_defaults : bool
        Whether the caller named none, so that those that suit the data set take part.
    reference : str or None
        The label of the model that the others are compared with, if it is not the baseline.
    metrics, min_rating
        The caller's options.
    """

    named: dict[str, Model]
    takes_defaults: bool
    reference: str | None
    metrics: MetricNames | None
    min_rating: float | None

    @classmethod
    def chosen(
        cls,
        models: Models | None,
        reference: str | None,
        metrics: MetricNames | None,
        min_rating: float | None,
    ) -> Self:
        """Check the caller's options. Raises a SettingError for a bad one."""
        named = {} if models is None else by_label(models)
        if reference is not None:
            reference, named = find_reference(reference, named)
        if isinstance(metrics, Iterator):
            metrics = list(metrics)
        entrants = cls(named, models is None, reference, metrics, min_rating)
        entrants._with_baselines(named, entrants.scoring(has_ratings=True))
        return entrants

    def scoring(self, *, has_ratings: bool) -> Scoring:
        """What is measured on rows that have ratings, or have none."""
        named = self.named.values()
        needs_lists = not has_ratings or not all(model.predicts_ratings for model in named)
        scoring = Scoring.chosen(
            self.metrics, self.min_rating, needs_lists=needs_lists, default_errors=(MSE, MAE)
        )
        if not scoring.ranking:
            for model in named:
                scoring.check_model(model)
        return scoring

    def models(self, reviews: Reviews, n_threads: int | None = None) -> dict[str, Model]:
        """Checked copies of the models by label, after the baselines that the metrics need."""
        scoring = self.scoring(has_ratings=reviews.has_ratings)
        models = self.named
        if self.takes_defaults:
            models = by_label(_default_models(reviews, scoring)) | models
        return self._with_baselines(models, scoring, n_threads)

    def _with_baselines(
        self, models: dict[str, Model], scoring: Scoring, n_threads: int | None = None
    ) -> dict[str, Model]:
        metrics: Sequence[Metric] = [scoring.main, *scoring.metrics]
        baselines = list(dict.fromkeys(map(baseline_of, metrics)))
        return labelled_models(models or baselines, n_threads, baselines)


def _default_models(reviews: Reviews, scoring: Scoring) -> list[str]:
    names = []
    if scoring.ranking:
        n_items = reviews.n_items
        names += [name for name, most in _DEFAULT_TOP_N_MODELS.items() if n_items <= most]
    if scoring.errors:
        names += _DEFAULT_RATING_MODELS
        if reviews.has_vectors:
            names.append("blend")  # none of the others would read them
    return [name for name in names if reviews.has_text or not model_class(name).needs_text]
