"""`fastrev train` and `fastrev fold-in`, the commands that write a model file."""

import contextlib
import json
import warnings
from typing import Annotated, Any

import typer

from fastrev._utils.settings import FloatRange, check_fields
from fastrev.cli import options
from fastrev.cli.output import check_model_target, lock_if_in_place, print_status, read_and_report
from fastrev.core.loading import load
from fastrev.core.registry import MODELS, model_class
from fastrev.errors import DataWarning
from fastrev.studies.holdout import fit_alone, fit_with_holdout

ModelOut = Annotated[
    str,
    typer.Option(
        "--out", "-o", metavar="MODEL", help="The model file to write, such as shop.fastrev."
    ),
]
ModelName = Annotated[
    str, typer.Option(metavar="NAME", help=f"The model to fit. One of: {', '.join(MODELS)}.")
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
        "report the error on them.",
    ),
]
CheckScale = Annotated[
    bool,
    typer.Option(
        help="Refuse ratings that look as if they were on another scale than the model's."
    ),
]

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


@options.reads_files
def train(
    files: options.Files,
    out: ModelOut,
    model: ModelName = "mf",
    settings: Assignments = None,
    validation: ValidationShare = 0.0,
    k_core: options.KCore = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit one model and save it to a file."""
    chosen = model_class(model)(n_threads=threads)
    chosen.set_params(**_parse_settings(settings or []))
    check_fields(chosen)
    FloatRange(high=1).check("--validation", validation)
    check_model_target(out, files, chosen.input_files())
    reviews = read_and_report(files, reading, quiet=quiet).k_core(k_core)

    if validation:
        errors = fit_with_holdout(chosen, reviews, validation, progress=not quiet)
        print_status(
            f"Validation MSE {errors.mse:.4f} at epoch {chosen.best_epoch_}; "
            f"Bias has {errors.bias_mse:.4f}.",
            quiet=quiet,
        )
        rows_used = f"{errors.n_training_rows:,} rows"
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
    with lock_if_in_place(model, out):
        loaded = load(model)
        n_users_before, n_items_before = loaded.fitted_.sizes
        user_rows, item_rows = loaded.locate(reviews)
        loaded.fold_in(reviews, check_scale=check_scale)
        loaded.save(out)

    n_users, n_items = loaded.fitted_.sizes
    added = f"{n_users - n_users_before:,} users and {n_items - n_items_before:,} items"
    print_status(f"Added {added}, and saved to {out}", quiet=quiet)
    knew_both_ids = (user_rows >= 0) & (item_rows >= 0)
    if knew_both_ids.any():
        warnings.warn(
            f"{knew_both_ids.sum():,} of {len(reviews):,} ratings were not learned from, because "
            "the model knew both their ids. They only count as seen. Train again to use them.",
            DataWarning,
            stacklevel=1,
        )
