"""Writes the splits that experiments use, and the predictions for their test rows."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.data.reviews import Reviews
from fastrev.io.write import Format, write_table
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import PREDICTIONS
from fastrev.studies.plan import Plan

Columns = dict[str, np.ndarray]

_ROWS_PER_BLOCK = 1 << 14
_LONGEST_FOLDER_NAME = 60
_DEVICE_ON_WINDOWS = re.compile(r"aux|con|nul|prn|(com|lpt)\d")
# The fields of a spec that a file's name shows if a data set's experiments differ in them.
_SHOWN_IF_VARIED = "k_core", "fractions", "group_twins", "min_words", "min_training_rows"


def prediction_columns(test: Reviews, labelled: Iterable[tuple[str, Float64s]]) -> Columns:
    """The test rows, and a column for each label. A label that is taken gets a number."""
    columns: Columns = {"user": test.users, "item": test.items}
    if test.has_ratings:
        columns["rating"] = test.ratings
    taken = {"run", *columns}
    for label, predictions in labelled:
        name = _unused(label, taken, "{} ({})")
        taken.add(name)
        columns[name] = predictions
    return columns


def _unused(name: str, taken: set[str], numbered: str) -> str:
    number = 1
    candidate = name
    while candidate in taken:
        number += 1
        candidate = numbered.format(name, number)
    return candidate


def folder_names(plans: Iterable[Plan]) -> list[str]:
    """A distinct name for each data set, of characters that are safe on any file system."""
    names: list[str] = []
    for plan in plans:
        safe = re.sub(r"\W+", "-", plan.data.name.lower())[:_LONGEST_FOLDER_NAME].strip("-")
        if _DEVICE_ON_WINDOWS.fullmatch(safe):
            safe += "-data"
        names.append(_unused(safe or "data", set(names), "{}-{}"))
    return names


def _stems(specs: Iterable[SplitSpec], *, with_seed: bool) -> dict[SplitSpec, str]:
    """A distinct file name for each spec, such as "seed-0" or "fold-2_seed-0_k-core-5"."""
    specs = list(specs)
    varied = [name for name in _SHOWN_IF_VARIED if len({getattr(each, name) for each in specs}) > 1]
    stems = {}
    for spec in specs:
        words = {
            "random": [],
            "k-fold": [f"fold-{spec.fold + 1}"],
            "given": [f"given-{spec.fold + 1}"],
        }.get(spec.kind, [spec.kind])
        if with_seed or spec.is_drawn:
            words.append(f"seed-{spec.seed}")
        for name in varied:
            value = getattr(spec, name)
            if name == "fractions":
                value = "-".join(f"{100 * share:.0f}" for share in value)
            words.append(f"{name.replace('_', '-')}-{value}".lower())
        if spec.masked:
            words.append(f"blanked-{100 * spec.masked:.0f}")
        if spec.shuffled:
            words.append("shuffled")
        stems[spec] = "_".join(words)
    return stems


def export_splits(plan: Plan, folder: Path, suffix: str) -> None:
    """Write each distinct split's three parts, with their texts as they were written."""
    specs = dict.fromkeys(experiment.split_spec.of_rows for experiment in plan.experiments)
    for spec, stem in _stems(specs, with_seed=False).items():
        for name, part in plan.split(spec)._asdict().items():
            path = folder / stem / f"{name}.{suffix}"
            blocks = range(0, len(part), _ROWS_PER_BLOCK)
            _write(
                path, (_review_columns(part[start : start + _ROWS_PER_BLOCK]) for start in blocks)
            )


def _review_columns(reviews: Reviews) -> Columns:
    columns = prediction_columns(reviews, labelled=[])
    if reviews.texts is not None:
        columns["text"] = reviews.texts
    if reviews.time_column is not None:
        columns["time"] = reviews.time_column
    if reviews.vectors is not None:
        columns["vector"] = reviews.vectors
    return columns


def export_predictions(plan: Plan, folder: Path, suffix: str) -> None:
    """Write a file for each run, with a column for each model that predicted its test ratings."""
    labelled_by_spec: dict[SplitSpec, list[tuple[str, Float64s]]] = defaultdict(list)
    for experiment in plan.experiments:
        predictions = experiment.outcome.arrays.get(PREDICTIONS)
        labelled = labelled_by_spec[experiment.split_spec]
        earlier = [array for label, array in labelled if label == experiment.full_label]
        if predictions is not None and not any(np.array_equal(predictions, x) for x in earlier):
            labelled.append((experiment.full_label, predictions))
    for spec, stem in _stems(labelled_by_spec, with_seed=True).items():
        if labelled_by_spec[spec]:
            columns = prediction_columns(plan.facts_of(spec).test, labelled_by_spec[spec])
            _write(folder / f"{stem}.{suffix}", [columns])


def _write(path: Path, blocks: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Write one table from one or more blocks of its rows."""
    remaining = iter(blocks)
    first = next(remaining)

    def rows() -> Iterable[tuple[Any, ...]]:
        for block in itertools.chain([first], remaining):
            yield from zip(*map(_cells, block.values()), strict=True)

    path.parent.mkdir(parents=True, exist_ok=True)
    write_table(path, list(first), rows(), Format.of(path))


def _cells(column: np.ndarray) -> list[Any]:
    """The values as Python's own, with None for a missing time."""
    if column.dtype.kind == "f" and np.isnan(column).any():
        column = np.where(np.isnan(column), np.array(None), column)
    cells: list[Any] = column.tolist()
    return cells
