"""The `models` and `seeds` arguments, which `compare`, `study` and `reproduce` share."""

import dataclasses
from collections.abc import Iterable, Mapping

from fastrev._utils.settings import SEED, IntRange, check_fields
from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.errors import SettingError

Models = str | Iterable[str | Model] | Mapping[str, str | Model]
"""Names joined by commas, a list of names and unfitted models, or a dict of labels for them."""


def _as_model(entry: str | Model) -> Model:
    return entry if isinstance(entry, Model) else model_class(entry)()


def _by_label(models: Models) -> dict[str, Model]:
    """A model that is given no label goes by its name."""
    entries: list[tuple[str | None, str | Model]]
    if isinstance(models, str):
        entries = [(None, name) for name in models.split(",") if name.strip()]
    elif isinstance(models, Mapping):
        entries = list(models.items())
    else:
        entries = [(None, entry) for entry in models]

    by_label: dict[str, Model] = {}
    for given_label, entry in entries:
        model = _as_model(entry)
        label = str(given_label or model.name())
        if label in by_label:
            raise SettingError(f"{label!r} is listed twice. For variants, pass a dict of labels.")
        by_label[label] = model
    return by_label


def labelled_models(models: Models, n_threads: int | None = None) -> dict[str, Model]:
    """Checked, unfitted copies of the models by label, with Bias first even if it was not named.

    `n_threads` goes to the models that have not been given their own.
    """
    given = _by_label(models)
    if not given:
        raise SettingError("No model was named.")
    baseline_class = model_class("bias")
    with_baseline = {"bias": baseline_class()} | given
    if not isinstance(with_baseline["bias"], baseline_class):
        raise SettingError("The label 'bias' is for the baseline. Give this model another one.")

    copies = {}
    for label, model in with_baseline.items():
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
