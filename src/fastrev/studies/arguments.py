"""The `models` and `seeds` arguments, which `compare`, `study` and `reproduce` share."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from fastrev._utils.settings import SEED, IntRange, check_fields
from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.errors import SettingError
from fastrev.evaluation.names import Metric
from fastrev.studies.external.blueprints import is_model
from fastrev.studies.external.entries import as_model, default_label

Models = str | Iterable[Any] | Mapping[str, Any]
"""Names joined by commas, a list of what `as_model` takes, or a dict of labels for them."""


def by_label(models: Models) -> dict[str, Model]:
    """The models as they were given, with plain objects adapted. A label defaults to the name."""
    entries: list[tuple[str | None, Any]]
    if isinstance(models, str):
        entries = [(None, name) for name in models.split(",") if name.strip()]
    elif isinstance(models, Mapping):
        entries = list(models.items())
    elif is_model(models) or not isinstance(models, Iterable):  # one model, without its list
        entries = [(None, models)]
    else:
        entries = [(None, entry) for entry in models]

    labelled: dict[str, Model] = {}
    for given_label, entry in entries:
        model = as_model(entry, given_label)
        label = str(given_label or default_label(entry, model))
        if label in labelled:
            raise SettingError(f"{label!r} is listed twice. For variants, pass a dict of labels.")
        labelled[label] = model
    if not labelled:
        raise SettingError("No model was named.")
    return labelled


def baseline_of(metric: Metric) -> str:
    """The name and label of the model that the others are compared with on this metric."""
    return "popular" if metric.is_ranking else "bias"


def labelled_models(
    models: Models, n_threads: int | None = None, baselines: Iterable[str] = ("bias",)
) -> dict[str, Model]:
    """Checked, unfitted copies of the models by label, after the baselines, named or not.

    `n_threads` goes to the models that have not been given their own.
    """
    defaults = {name: model_class(name)() for name in baselines}
    with_baselines = defaults | by_label(models)
    for name, default in defaults.items():
        if not isinstance(with_baselines[name], type(default)):
            raise SettingError(
                f"The label {name!r} is for the baseline. Give this model another one."
            )

    copies = {}
    for label, model in with_baselines.items():
        copies[label] = dataclasses.replace(model, n_threads=model.n_threads or n_threads)
        check_fields(copies[label])
    return copies


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    """The checked seeds. A number n stands for the seeds 0 to n - 1."""
    if not isinstance(seeds, Iterable):
        IntRange(1, 10_000).check("seeds", seeds)
        return list(range(seeds))
    chosen = list(seeds)
    for seed in chosen:
        SEED.check("each seed", seed)
    if not chosen or len(set(chosen)) < len(chosen):
        raise SettingError(f"seeds must be one or more distinct numbers, not {chosen}.")
    return [int(seed) for seed in chosen]
