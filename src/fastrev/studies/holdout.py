"""Fits one model for use, and checks it against Bias if some rows are held out."""

from typing import NamedTuple

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.data.reviews import Reviews
from fastrev.evaluation.metrics import evaluate
from fastrev.studies.engine.progress import FitProgress


class HoldoutErrors(NamedTuple):
    """The errors of a model and of Bias on held-out rows, after training on `n_training_rows`."""

    mse: float
    bias_mse: float
    n_training_rows: int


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
) -> HoldoutErrors:
    """Fit a model in place, with a share of the rows held out to choose the epoch.

    Those rows are then folded in, so that no id is unknown and no rated item is recommended.
    """
    train, held_out = reviews.split(fractions=(1 - share, share))
    fit_alone(model, train, held_out, progress=progress)
    errors = HoldoutErrors(
        mse=evaluate(model, held_out, unknown="ignore")["mse"],
        bias_mse=evaluate(model_class("bias")().fit(train), held_out, unknown="ignore")["mse"],
        n_training_rows=len(train),
    )
    model.fold_in(held_out, check_scale=False)
    return errors
