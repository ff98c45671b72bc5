"""Fits one model for use, and checks it against a baseline if some rows are held out."""

from typing import NamedTuple

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.data.reviews import Reviews
from fastrev.evaluation.metrics import evaluate
from fastrev.studies.engine.progress import FitProgress

_LIST_METRIC = "ndcg@10"


class Beside(NamedTuple):
    """A model's figure on held-out rows, and a baseline's."""

    own: float
    baseline: float


class HoldoutResult(NamedTuple):
    """How a model did on held-out rows.

    Attributes
    ----------
    mse : Beside or None
        Beside Bias's, if the model predicts ratings.
    ndcg : Beside or None
        NDCG@10 beside Popular's, if the model lists what users are likely to choose.
    n_rows_learned : int
        How many rows the model has learned from in the end.
    """

    mse: Beside | None
    ndcg: Beside | None
    n_rows_learned: int


def fit_alone(
    model: Model, train: Reviews, validation: Reviews | None = None, *, progress: bool
) -> None:
    """Fit a model in place, and show its progress if asked."""
    with FitProgress(show=progress) as display:
        display.start(model.name(), fits_left={model.name(): 1})
        model.fit(
            train,
            validation=validation,
            on_epoch=lambda record: display.advance(record.epoch / model.epochs),
        )


def fit_with_holdout(
    model: Model, reviews: Reviews, share: float, *, progress: bool
) -> HoldoutResult:
    """Fit a model in place, with a share of the rows held out to judge it and to choose the epoch.

    Those rows are then added, so that no id is unknown and no rated item is recommended. A model
    that chose no epoch on them learns from them by an update, if it can. Others fold them in.
    """
    train, held_out = reviews.split(fractions=(1 - share, share))
    fit_alone(model, train, held_out, progress=progress)

    def beside(baseline_name: str, metric: str) -> Beside:
        baseline = model_class(baseline_name)(n_threads=model.n_threads).fit(train)
        return Beside(
            own=evaluate(model, held_out, metrics=[metric], unknown="ignore")[metric],
            baseline=evaluate(baseline, held_out, metrics=[metric], unknown="ignore")[metric],
        )

    mse = beside("bias", "mse") if model.predicts_ratings else None
    ndcg = None if model.orders_by_rating else beside("popular", _LIST_METRIC)
    if model.can_update and not model.iterative:
        model.update(held_out, check_scale=False)
        return HoldoutResult(mse, ndcg, len(reviews))
    model.fold_in(held_out, check_scale=False)
    return HoldoutResult(mse, ndcg, len(train))
