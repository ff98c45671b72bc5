"""`fastrev train`, `fold-in` and `update`, the commands that write a model file."""

import contextlib
import dataclasses
import json
import warnings
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from fastrev._utils.display import counted
from fastrev._utils.settings import FloatRange, IntRange, check_fields
from fastrev.cli import options
from fastrev.cli.output import check_model_target, lock_if_in_place, print_status, read_and_report
from fastrev.core.fitted import Fitted
from fastrev.core.loading import load
from fastrev.core.model import Model
from fastrev.core.registry import MODELS, registered
from fastrev.data.reviews import Reviews
from fastrev.errors import DataWarning, SettingError
from fastrev.io.embedding import embed_if_asked
from fastrev.studies.external.adapter import Adapter, cannot_be_saved
from fastrev.studies.external.entries import as_model
from fastrev.studies.holdout import HoldoutResult, fit_alone, fit_with_holdout

ModelOut = Annotated[
    str,
    typer.Option(
        "--out", "-o", metavar="MODEL", help="The model file to write, such as shop.fastrev."
    ),
]
ModelOutOrInPlace = Annotated[
    str | None,
    typer.Option("--out", "-o", metavar="MODEL", help="The model file to write.  [default: MODEL]"),
]
ModelName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"The model to fit. One of: {', '.join(MODELS)}. Or module:Class, for a subclass of "
        "fastrev.Model.  "
        "[default: blend, or ranker for rows without ratings]",
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Change one of the model's settings, as in --set n_factors=16. Repeat it for more.",
    ),
]
ValidationShare = Annotated[
    float,
    typer.Option(
        metavar="SHARE",
        help="Hold out this share of the rows, such as 0.1, to choose the best epoch and to "
        "report how well the model does on them.",
    ),
]
CheckScale = Annotated[
    bool,
    typer.Option(
        help="Refuse ratings that look as if they were on another scale than the model's."
    ),
]

_THREADS = IntRange(1, 1024)
_CONSTANTS = {"true": True, "false": False, "none": None}


def _parse_value(text: str) -> Any:
    """True, False or None in any case, a number, or JSON. Anything else stays text."""
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    for parse in int, float, json.loads:
        with contextlib.suppress(ValueError):
            return parse(text)
    return text


def _parse_settings(assignments: list[str]) -> dict[str, Any]:
    """The settings from each `--set NAME=VALUE`. A name may have hyphens for its underscores."""
    settings = {}
    for assignment in assignments:
        name, equals_sign, value = assignment.partition("=")
        if not equals_sign:
            raise typer.BadParameter(f"--set takes NAME=VALUE, not {assignment!r}.")
        settings[name.strip().replace("-", "_")] = _parse_value(value.strip())
    return settings


def _with_settings(name: str, settings: dict[str, Any]) -> Model:
    model = as_model(name)
    if isinstance(model, Adapter):
        raise cannot_be_saved(name)
    if type(model)._restore is Model._restore:
        raise model._missing_method("_restore", "be loaded from a file")
    if registered(model.name()) is not type(model):
        raise SettingError(
            f"{type(model).__name__} is not registered, so its file could not be opened. Put "
            "@fastrev.register above the class."
        )
    model = dataclasses.replace(model).set_params(**settings)
    check_fields(model)
    return model


def _default_model(reviews: Reviews, settings: dict[str, Any], quiet: bool) -> Model:
    if not reviews.has_ratings:
        print_status("These rows have no ratings, so the model is ranker.", quiet=quiet)
    try:
        return _with_settings("blend" if reviews.has_ratings else "ranker", settings)
    except SettingError as error:
        raise SettingError(f"{error} For another model, such as mf, pass --model NAME.") from None


def _holdout_lines(model: Model, result: HoldoutResult) -> Iterator[str]:
    if result.mse:
        epoch = f" at epoch {model.best_epoch_}" if model.iterative else ""
        yield f"Validation MSE {result.mse.own:.4f}{epoch}; Bias has {result.mse.baseline:.4f}."
    if result.ndcg:
        yield f"Validation NDCG@10 {result.ndcg.own:.4f}; Popular has {result.ndcg.baseline:.4f}."


@options.reads_files
def train(
    files: options.Files,
    out: ModelOut,
    model: ModelName = None,
    settings: Assignments = None,
    validation: ValidationShare = 0.0,
    k_core: options.KCore = 0,
    threads: options.Threads = None,
    encoder: options.Encoder = None,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit one model and save it to a file.

    The default, blend, both predicts ratings and recommends, and needs no tuning.
    """
    _THREADS.check("--threads", threads, optional=True)
    changes = {"n_threads": threads} | _parse_settings(settings or [])
    # A named model's settings are checked before the file is read, which may take long.
    chosen = None if model is None else _with_settings(model, changes)
    FloatRange(high=1).check("--validation", validation)
    check_model_target(out, files, chosen.input_files() if chosen else [])
    reviews = read_and_report(files, reading, quiet=quiet).k_core(k_core)
    reviews = embed_if_asked(reviews, encoder, progress=not quiet)
    if chosen is None:
        chosen = _default_model(reviews, changes, quiet)

    if validation:
        result = fit_with_holdout(chosen, reviews, validation, progress=not quiet)
        for line in _holdout_lines(chosen, result):
            print_status(line, quiet=quiet)
        rows_used = f"{result.n_rows_learned:,} rows"
    else:
        fit_alone(chosen, reviews, progress=not quiet)
        rows_used = f"{len(reviews):,} rows"
        if chosen.history_[0].validation_mse is not None:  # the model held some out by itself
            rows_used += ", some of which chose the epoch"
    chosen.save(out)
    print_status(f"Saved {chosen.name()}, fitted on {rows_used}, to {out}", quiet=quiet)


@options.reads_files
def fold_in(
    model: options.ModelFile,
    files: options.Files,
    out: ModelOut,
    check_scale: CheckScale = True,
    encoder: options.Encoder = None,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Add new users and items to a saved model, without retraining.

    They are learned from the reviews in FILE. Predictions for the users and items that the model
    already knew do not change. --out may be MODEL itself.
    """
    check_model_target(out, files)
    reviews = read_and_report(files, reading, quiet=quiet)
    reviews = embed_if_asked(reviews, encoder, progress=not quiet)
    with lock_if_in_place(model, out):
        loaded = load(model)
        before = loaded.fitted_
        user_rows, item_rows = loaded.locate(reviews)
        loaded.fold_in(reviews, check_scale=check_scale)
        loaded.save(out)

    print_status(f"Added {_new_ids(before, loaded.fitted_)}, and saved to {out}", quiet=quiet)
    knew_both_ids = (user_rows >= 0) & (item_rows >= 0)
    if knew_both_ids.any():
        remedy = "Give them to `fastrev update`" if loaded.can_update else "Train again"
        warnings.warn(
            f"{knew_both_ids.sum():,} of {len(reviews):,} ratings were not learned from, because "
            f"the model knew both their ids. They only count as seen. {remedy} to use them.",
            DataWarning,
            stacklevel=1,
        )


@options.reads_files
def update(
    model: options.ModelFile,
    files: options.Files,
    out: ModelOutOrInPlace = None,
    check_scale: CheckScale = True,
    threads: options.Threads = None,
    encoder: options.Encoder = None,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Let a saved model learn from new rows, without retraining.

    The rows in FILE may have known users and items as well as new ones. A row of a pair that the
    model has seen replaces the earlier one. MODEL is replaced unless you give --out, and stays
    whole if anything fails.
    """
    _THREADS.check("--threads", threads, optional=True)
    if out is None:
        out = model
    else:
        check_model_target(out, files)
    reviews = read_and_report(files, reading, quiet=quiet)
    reviews = embed_if_asked(reviews, encoder, progress=not quiet)
    with lock_if_in_place(model, out):
        loaded = load(model).set_params(n_threads=threads)
        before = loaded.fitted_
        loaded.update(reviews, check_scale=check_scale)
        loaded.save(out)

    n_replaced = len(reviews) - (loaded.fitted_.n_ratings - before.n_ratings)
    print_status(
        f"Learned from {counted(len(reviews), 'row')}, "
        f"and replaced {counted(n_replaced, 'earlier row')}. "
        f"Added {_new_ids(before, loaded.fitted_)}, and saved to {out}",
        quiet=quiet,
    )


def _new_ids(before: Fitted, after: Fitted) -> str:
    n_users = len(after.users) - len(before.users)
    n_items = len(after.items) - len(before.items)
    return f"{counted(n_users, 'user')} and {counted(n_items, 'item')}"
