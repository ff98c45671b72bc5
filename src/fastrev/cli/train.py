"""`fastrev train` and `fastrev fold-in`."""

import contextlib
import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from fastrev._utils.settings import FloatRange, check_fields
from fastrev._utils.terminal import printable
from fastrev.cli import options
from fastrev.cli.output import check_model_target
from fastrev.core.loading import load
from fastrev.core.registry import MODELS, model_class
from fastrev.data.reviews import Reviews
from fastrev.errors import DataWarning
from fastrev.evaluation.metrics import evaluate
from fastrev.io.merging import merged_note
from fastrev.io.read import read
from fastrev.models.baselines import Bias
from fastrev.studies.progress import FitProgress

Out = Annotated[str, typer.Option("--out", "-o", metavar="MODEL", help="The file to write.")]


def _setting(assignment: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise typer.BadParameter(f"--set takes NAME=VALUE, not {assignment!r}.")
    for parse in int, float, {"true": True, "false": False, "none": None}.__getitem__, json.loads:
        try:
            return name.replace("-", "_"), parse(value if parse is json.loads else value.lower())
        except (KeyError, ValueError):
            continue
    return name.replace("-", "_"), value


def _say(text: str, quiet: bool) -> None:
    if not quiet:
        print(printable(text), file=sys.stderr)


def _read(files: list[str], reading: dict[str, Any], quiet: bool) -> Reviews:
    reviews = read(files, **reading)
    if reviews.merged_files:
        _say(merged_note(reviews.merged_files), quiet)
    return reviews


@options.reads_files
def train(
    files: options.Files,
    out: Out,
    model: Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(MODELS)}.")] = "mf",
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A model setting.")
    ] = None,
    validation: Annotated[
        float, typer.Option(metavar="SHARE", help="Hold out this share to choose the epoch.")
    ] = 0.0,
    k_core: options.KCore = 0,
    threads: options.Threads = None,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit one model and save it."""
    chosen = model_class(model)(n_threads=threads).set_params(**dict(map(_setting, settings or [])))
    check_fields(chosen)
    FloatRange(high=1).check("--validation", validation)
    check_model_target(out, files, chosen.input_files())
    reviews = _read(files, reading, quiet).k_core(k_core)
    rows, held_out = (
        reviews.split(fractions=(1 - validation, validation)) if validation else (reviews, None)
    )
    with FitProgress(show=not quiet) as shown:
        shown.start(chosen.name(), [(chosen.name(), 1)])
        chosen.fit(
            rows, validation=held_out, on_epoch=lambda e: shown.advance(e.epoch / chosen.epochs)
        )
    if held_out is not None:
        ours, bias = (
            evaluate(m, held_out, unknown="ignore").mse for m in (chosen, Bias().fit(rows))
        )
        _say(
            f"Validation MSE {ours:.4f} at epoch {chosen.best_epoch_}; Bias has {bias:.4f}.", quiet
        )
        # So that no id is unknown, and no rated item is recommended.
        chosen.fold_in(held_out, check_scale=False)
    chosen.save(out)
    chose_epoch = chosen.history_[0].validation_mse is not None and held_out is None
    how = ", some of which chose the epoch" if chose_epoch else ""
    _say(f"Saved {chosen.name()}, fitted on {len(rows):,} rows{how}, to {out}", quiet)


def _turn_to_update(model: str, out: str) -> contextlib.AbstractContextManager[object]:
    """Two commands that updated one file at once would each save it without the other's ids."""
    from filelock import FileLock

    path = Path(model).expanduser().resolve()
    if not path.is_file() or path != Path(out).expanduser().resolve():
        return contextlib.nullcontext()
    return FileLock(path.with_name(f".{path.name}.lock"))


@options.reads_files
def fold_in(
    model: options.ModelFile,
    files: options.Files,
    out: Out,
    check_scale: Annotated[
        bool, typer.Option(help="Refuse ratings that look as if they were on another scale.")
    ] = True,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Add a file's new users and items to a saved model, without retraining."""
    check_model_target(out, files)
    reviews = _read(files, reading, quiet)
    with _turn_to_update(model, out):
        loaded = load(model)
        before = loaded.fitted_.sizes
        user_rows, item_rows = loaded.locate(reviews)
        loaded.fold_in(reviews, check_scale=check_scale).save(out)
    users, items = (now - then for now, then in zip(loaded.fitted_.sizes, before, strict=True))
    _say(f"Added {users:,} users and {items:,} items, and saved to {out}", quiet)
    if n_unused := int(((user_rows >= 0) & (item_rows >= 0)).sum()):
        warnings.warn(
            f"{n_unused:,} of {len(reviews):,} ratings were not learned from, because the model "
            "knew both their ids. They only count as seen. Train again to use them.",
            DataWarning,
            stacklevel=1,
        )
