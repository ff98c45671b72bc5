"""`fastrev evaluate`."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from fastrev._utils.display import aligned
from fastrev._utils.terminal import printable
from fastrev.cli import options
from fastrev.cli.output import RowOutput, print_status, read_and_report
from fastrev.core.loading import load
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.evaluation.given import given_scoring
from fastrev.evaluation.metrics import Metrics
from fastrev.evaluation.metrics import evaluate as measure
from fastrev.evaluation.names import Metric
from fastrev.evaluation.scoring import Scoring
from fastrev.evaluation.slices import Slice

Scored = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model file, as saved by `fastrev train`, or a file of predictions.",
        show_default=False,
    ),
]
TestFiles = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...",
        help="The test rows. Leave it out if the file of predictions has the true ratings too.",
    ),
]
MetricNames = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="Any of mse, mae, rmse and, for a model file, ndcg@K, recall@K, precision@K, "
        "hit_rate@K, map@K and mrr@K, joined by commas.  [default: mse,mae,rmse; with a top-N "
        "model, no ratings or --min-rating, ndcg@10,recall@10]",
    ),
]
PredictionColumns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="The column of predictions. Repeat it to score several.  [default: those named like "
        "predictions, or else every other column of numbers]",
    ),
]
WithSlices = Annotated[
    bool,
    typer.Option(
        "--slices", help="Also score by how many training rows each user and each item has."
    ),
]
TrainFile = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="The training rows, which predictions need for --slices and to count unknown ids.",
    ),
]

_MODEL_SUFFIX = ".fastrev"
_HEADER = ["Model", "Metric", "Value", "95% from", "to"]
_SLICE_HEADER = ["Metric", "Side", "Training rows", "Rows", "Users", "Model", *_HEADER[2:]]
_WHOLE = "all"


@options.reads_files
def evaluate(
    scored: Scored,
    files: TestFiles = None,
    metrics: MetricNames = None,
    min_rating: options.MinRating = None,
    prediction: PredictionColumns = None,
    slices: WithSlices = False,
    train: TrainFile = None,
    out: options.RowsOut = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Score a saved model, or a file of predictions, on test rows.

    Predictions that have a user and an item are matched to FILE's rows in any order. A single
    column of numbers, or a .npy file, must be in FILE's order. They are scored as they are, without
    clipping. Each metric has a 95% interval, which takes the users as a sample.
    """
    files = files or []
    is_a_model = _is_a_model_file(scored)
    # Refuse a mistyped option before a long read.
    if is_a_model:
        if not files:
            raise typer.BadParameter("give the test rows after the model: evaluate MODEL FILE.")
        if prediction:
            raise typer.BadParameter("--prediction is for a file of predictions, not a model.")
        Scoring.chosen(metrics, min_rating, needs_lists=False)
    else:
        if any(map(_is_a_model_file, files)):
            raise typer.BadParameter("give the model before the test rows: evaluate MODEL FILE.")
        if slices and train is None:
            raise typer.BadParameter(
                "--slices of predictions needs the training rows: --train FILE."
            )
        given_scoring(metrics, min_rating)
    sources = [*files, *([] if is_a_model else [scored]), *([train] if train else [])]
    output = RowOutput(out, as_json=as_json, model=scored, sources=sources)

    if is_a_model:
        model = load(scored)
        contestants: dict[str, Any] = {model.name(): model}
        test = read_and_report(files, reading, quiet=quiet)
    else:
        test, contestants = _read_predictions(
            scored, files, prediction or [], train, reading, quiet
        )
    train_rows = None if train is None else read_and_report([train], reading, quiet=quiet)

    results = []
    for name, contestant in contestants.items():
        result = measure(contestant, test, metrics=metrics, min_rating=min_rating, train=train_rows)
        results.append(dataclasses.replace(result, model=name))
    if out:
        output.write(["model", *Slice._fields], _table_rows(results, test, with_slices=slices))
        print_status("\n".join(_notes(results)), quiet=quiet)
    elif as_json:
        print(_as_json(results, with_slices=slices))
    else:
        print(_as_text(results, with_slices=slices))


def _is_a_model_file(name: str) -> bool:
    """A model file opens with the length of its header in eight bytes, and then with a brace."""
    path = os.path.expanduser(name)
    if path.endswith(_MODEL_SUFFIX):
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def _read_predictions(
    source: str,
    files: Sequence[str],
    columns: Sequence[str],
    train: str | None,
    reading: dict[str, Any],
    quiet: bool,
) -> tuple[Reviews, dict[str, Any]]:
    # The parsers load here, so that the other commands start without them.
    from fastrev.io.predictions.read import read_alone, read_beside

    if files:
        predicted = read_beside(source, files, reading, columns)
    else:
        predicted = read_alone(source, reading, columns)
    print_status(predicted.reading, quiet=quiet)
    if train is not None and not predicted.has_ids:
        raise DataError(f"--train needs each row's user and item, and {source} has none.")
    return predicted.test, predicted.predictions


def _table_rows(results: list[Metrics], test: Reviews, *, with_slices: bool) -> list[list[Any]]:
    """A row for each model, metric and slice. The whole test set is the slice "all"."""
    rows = []
    for result in results:
        for name, value in result.values.items():
            counts = result.n_rows, test.n_users
            if result.ranking and Metric.named(name).is_ranking:
                counts = result.ranking.n_relevant, result.ranking.n_users
            ends = result.intervals.get(name, (None, None))
            rows.append([result.model, _WHOLE, _WHOLE, *counts, name, value, *ends])
        if with_slices:
            rows += [[result.model, *row] for row in result.slices.rows]
    return rows


def _as_json(results: list[Metrics], *, with_slices: bool) -> str:
    """An object for one model or column, and a list of them for several."""
    objects = [result.to_dict() for result in results]
    if with_slices:
        for each, result in zip(objects, results, strict=True):
            each["slices"] = [row._asdict() for row in result.slices.rows]
    return json.dumps(objects if len(objects) > 1 else objects[0], indent=2)


def _as_text(results: list[Metrics], *, with_slices: bool) -> str:
    """Tables in which the models' rows for one metric and slice stand together."""
    rows = [
        [result.model, name, result.values[name], *result.intervals.get(name, (None, None))]
        for name in results[0].values
        for result in results
    ]
    paragraphs = [aligned(_HEADER, rows)]
    if with_slices:
        rows = []
        for same_slice in zip(*(result.slices.rows for result in results), strict=True):
            for result, row in zip(results, same_slice, strict=True):
                where = row.metric, row.side, row.training_rows, row.n_rows, row.n_users
                rows.append([*where, result.model, row.value, row.low, row.high])
        paragraphs.append(aligned(_SLICE_HEADER, rows))
    paragraphs.append(printable("\n".join(_notes(results))))
    return "\n\n".join(paragraphs)


def _notes(results: list[Metrics]) -> list[str]:
    """The counts, and then each note once. One that is not true of all names its model."""
    first = results[0]
    counts = f"Test rows: {first.n_rows:,}."
    if first.n_unknown_users is not None:
        counts += f" With an unknown user: {first.n_unknown_users:,}."
        counts += f" With an unknown item: {first.n_unknown_items:,}."
    notes = [counts]
    for result in results:
        for note in result.notes:
            is_of_all = all(note in other.notes for other in results)
            notes.append(note if is_of_all else f"{result.model}: {note}")
    return list(dict.fromkeys(notes))
