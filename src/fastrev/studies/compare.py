"""Fits several models on the same seeded splits and compares each with Bias."""

import dataclasses
import platform
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fastrev._kernels.common import cpu
from fastrev._utils.settings import SEED, IntRange, check_fields
from fastrev._utils.threads import usable_cores
from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.core.training import Size
from fastrev.data.reviews import Reviews
from fastrev.data.splits import DEFAULT_FRACTIONS, checked_fractions
from fastrev.errors import DataError, DivergenceError, SettingError
from fastrev.evaluation.metrics import evaluate
from fastrev.evaluation.paired import paired_difference
from fastrev.models.baselines import Bias
from fastrev.studies import tuning
from fastrev.studies.comparison import Comparison, ModelResult, Run
from fastrev.studies.notes import describe
from fastrev.studies.progress import FitProgress

Models = str | Iterable[str | Model] | Mapping[str, str | Model]
_DEFAULT_MODELS = ("bias", "mf", "hft", "cmle")


def named_models(models: Models, n_threads: int | None) -> dict[str, Model]:
    """Unfitted models by label, with Bias first whether or not it was asked for."""
    if isinstance(models, str):
        models = [name for name in models.split(",") if name.strip()]
    entries = models.items() if isinstance(models, Mapping) else [(None, m) for m in models]
    named: dict[str, Model] = {}
    for label, entry in entries:
        model = entry if isinstance(entry, Model) else model_class(entry)()
        if (label := str(label or model.name())) in named:
            raise SettingError(f"{label!r} is listed twice. For variants, pass a dict of labels.")
        named[label] = model
    if not named:
        raise SettingError("No model was named.")
    named = {"bias": model_class("bias")()} | named
    if not isinstance(named["bias"], Bias):
        raise SettingError("The label 'bias' is for the baseline. Give this model another one.")
    named = {
        k: dataclasses.replace(m, n_threads=m.n_threads or n_threads) for k, m in named.items()
    }
    for model in named.values():
        check_fields(model)
    return named


def on_device(model: Model, device: str | None) -> Model:
    """The model with this device, if it takes one and has not been given its own."""
    if device is None or "device" not in model.unchanged_settings():
        return model
    return dataclasses.replace(model).set_params(device=device)


def seed_list(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        IntRange(1, 10_000).check("seeds", seeds)
        return list(range(seeds))
    chosen = list(seeds)
    for seed in chosen:
        SEED.check("each seed", seed)
    if not chosen or len(set(chosen)) < len(chosen):
        raise SettingError(f"seeds must be one or more distinct numbers, not {chosen}.")
    return [int(seed) for seed in chosen]


def compare(
    reviews: Reviews,
    models: Models | None = None,
    seeds: int | Iterable[int] = 5,
    *,
    fractions: Sequence[float] = DEFAULT_FRACTIONS,
    group_twins: bool = True,
    tune: tuning.Budget = 1,
    n_threads: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Each seed makes one train, validation and test split, and is every model's random_state.

    `models` holds names or unfitted models, or maps labels to them. By default it is Bias, MF and,
    if there is text, HFT and CMLE. Validation rows choose the epoch and, if `tune` is a number
    of trials above 1 or "grid", each split's settings. `device` goes to the neural models.
    """
    if not isinstance(reviews, Reviews):
        kind = type(reviews).__name__
        raise DataError(f"compare takes Reviews, not {kind}. Pass it through fastrev.read.")
    if models is None:
        models = [n for n in _DEFAULT_MODELS if reviews.has_text or not model_class(n).needs_text]
    named, seeds, shares = (
        named_models(models, n_threads),
        seed_list(seeds),
        checked_fractions(fractions),
    )
    named = {label: on_device(model, device) for label, model in named.items()}
    if len(shares) != 3:
        raise SettingError(f"fractions must be for train, validation and test, not {fractions!r}.")

    tuning.check_budget("tune", tune)
    runs: dict[str, list[Run]] = {label: [] for label in named}
    splits = []
    with FitProgress(show=progress) as shown:
        for model in named.values():
            model.check(reviews)
        size = Size.of(reviews)
        tuners = {k: tuning.Tuner(model, tune, size) for k, model in named.items()}
        fitter = _Fitter(shown, {k: len(seeds) * tuner.n_fits for k, tuner in tuners.items()})
        for seed in seeds:
            train, validation, test = reviews.split(seed, fractions=shares, group_twins=group_twins)
            training_size = Size.of(train)
            for label, template in named.items():
                given = dataclasses.replace(template, random_state=seed)
                tuner = tuning.Tuner(given, tune, training_size)
                best = fitter.best(label, tuner.search(), train, validation)
                metrics = evaluate(best.model, test, unknown="ignore")
                usual, chosen = given.settings(), best.model.settings()
                runs[label].append(
                    Run(
                        seed=seed,
                        mse=metrics.mse,
                        mae=metrics.mae,
                        fit_seconds=best.seconds,
                        best_epoch=best.model.best_epoch_,
                        tuned={k: chosen[k] for k in tuner.space if chosen[k] != usual[k]},
                        diverged_trials=best.n_diverged,
                        trials=best.n_trials,
                        validation_mse=best.validation_mse,
                        at_edge=tuner.edges(best.model),
                    )
                )
            splits.append(
                {
                    "seed": seed,
                    "train_rows": len(train),
                    "validation_rows": len(validation),
                    "test_rows": len(test),
                    "test_unknown_users": metrics.n_unknown_users,
                    "test_unknown_items": metrics.n_unknown_items,
                }
            )
    ratio = shares[2] / shares[0]
    return Comparison(
        models={k: _summary(named[k], runs[k], runs["bias"], ratio) for k in named},
        data=describe(reviews),
        protocol={
            "steps": list(reviews.protocol),
            "split": "random",
            "fractions": shares,
            "group_twins": bool(group_twins),
            "tune": tune,
            "interval": "95% paired t, corrected for overlapping splits",
        },
        seeds=seeds,
        splits=splits,
        shared_seconds=fitter.shared_seconds / len(seeds),
        machine={
            "cores": usable_cores(),
            "processor": platform.machine(),
            "kernels": cpu.selected(),
        },
    )


class _Best(NamedTuple):
    model: Model
    validation_mse: float
    seconds: float
    n_trials: int = 1
    n_diverged: int = 0


@dataclasses.dataclass
class _Fitter:
    """Fits one model at a time in this process, so that nothing disturbs its timing."""

    shown: FitProgress
    left: dict[str, int]
    shared_seconds: float = 0.0

    def _timed(self, label: str, model: Model, train: Reviews, validation: Reviews) -> float:
        self.shown.start(f"{label}, seed {model.random_state}", list(self.left.items()))
        self.left[label] -= 1
        started = time.perf_counter()
        model.prepare(train)
        prepared = time.perf_counter()
        self.shared_seconds += prepared - started
        try:
            model.fit(
                train,
                validation=validation,
                on_epoch=lambda e: self.shown.advance(e.epoch / model.epochs),
            )
            return time.perf_counter() - prepared
        finally:
            self.shown.finish(label, time.perf_counter() - started)

    def best(
        self, label: str, searching: tuning.Search, train: Reviews, validation: Reviews
    ) -> _Best:
        """The trial that did best on the validation rows. A tie goes to the earlier one."""
        best, failures, n_trials, models = None, [], 0, next(searching)
        while models:
            errors: list[float | None] = []
            for template in models:
                model = dataclasses.replace(template)
                n_trials += 1
                try:
                    seconds = self._timed(label, model, train, validation)
                except DivergenceError as failure:
                    failures.append(failure)
                    errors.append(None)
                    continue
                errors.append(error := model.history_[model.best_epoch_ - 1].validation_mse or 0.0)
                if best is None or error < best.validation_mse:
                    best = _Best(model, error, seconds)
            models = tuning.next_models(searching, errors)
        if best is None:
            raise failures[0]
        return best._replace(n_trials=n_trials, n_diverged=len(failures))


def _summary(model: Model, runs: list[Run], baseline: list[Run], ratio: float) -> ModelResult:
    differences = [run.mse - base.mse for run, base in zip(runs, baseline, strict=True)]
    return ModelResult(
        mse=statistics.fmean(run.mse for run in runs),
        mae=statistics.fmean(run.mae for run in runs),
        fit_seconds=statistics.fmean(run.fit_seconds for run in runs),
        mse_vs_bias=paired_difference(differences, ratio),
        settings={k: v for k, v in model.settings().items() if k != "random_state"},
        runs=runs,
    )
