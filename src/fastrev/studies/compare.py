"""`fastrev.compare`: fits several models on the same splits, and compares each with Bias."""

import dataclasses
import platform
import statistics
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastrev._kernels.common import cpu
from fastrev._utils.threads import usable_cores
from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.core.training import Size
from fastrev.data.reviews import Reviews
from fastrev.data.splits import DEFAULT_FRACTIONS, checked_fractions
from fastrev.errors import DataError, DivergenceError, SettingError
from fastrev.evaluation.metrics import Metrics, evaluate
from fastrev.evaluation.paired import paired_difference
from fastrev.studies.arguments import Models, labelled_models, seed_list
from fastrev.studies.comparison import Comparison, ModelResult, Run
from fastrev.studies.engine.devices import on_device
from fastrev.studies.engine.progress import FitProgress
from fastrev.studies.engine.search import Search, validation_mse_of
from fastrev.studies.engine.splits import Split, SplitSpec
from fastrev.studies.engine.tuning import Budget, Tuner, check_budget
from fastrev.studies.report.notes import describe

_DEFAULT_MODELS = "bias", "mf", "hft", "cmle"


def compare(
    reviews: Reviews,
    models: Models | None = None,
    seeds: int | Iterable[int] = 5,
    *,
    fractions: Sequence[float] = DEFAULT_FRACTIONS,
    group_twins: bool = True,
    tune: Budget = 1,
    n_threads: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Fit models on the same random splits, and compare each one's test error with Bias's.

    Each seed makes one split into training, validation and test rows, and is every model's
    `random_state` on that split. The validation rows choose the epoch and, with `tune`, the
    settings. Fits run one at a time in the calling process, so nothing disturbs their timing.

    Parameters
    ----------
    reviews : Reviews
        The data set.
    models : str, list or dict, optional
        Names joined by commas, such as `"mf,hft"`; a list of names and unfitted models; or a dict
        from labels to either, which can hold variants of one model. Bias is always added, under
        the label `"bias"`. By default: Bias, MF and, if there is text, HFT and CMLE. The objects
        that you pass are not changed.
    seeds : int or iterable of int, default 5
        The number of splits, whose seeds count from 0, or the seeds themselves.
    fractions : sequence of float, default (0.8, 0.1, 0.1)
        The shares of training, validation and test rows. They are scaled to sum to 1.
    group_twins : bool, default True
        Whether twins, which are rows in which one user repeats a text, stay in one part of a
        split. If they do not, a test row's review can appear in training.
    tune : int or "grid", default 1
        The most trials for each model on each split. The first has the model's given settings and
        the others come from its `search_space`, so 1 tunes nothing. `"grid"` tries Sachdeva &
        McAuley's grid instead. Settings that you have changed are never tuned.
    n_threads : int, optional
        Threads for each model that has no `n_threads` of its own. By default, every core.
    device : str, optional
        A device such as `"cuda"`, `"mps"` or `"auto"` for each neural model whose own `device`
        is left at its default.
    progress : bool, default False
        Whether to show progress on standard error.

    Returns
    -------
    Comparison
        Each model's mean errors and its difference from Bias, with a 95% interval. It prints as a
        table.

    Raises
    ------
    SettingError
        If an option or a model's setting is not valid, or a name is not a model's.
    DataError
        If the reviews are too few to split, or a model needs text and they have none.
    DivergenceError
        If every trial of a model on some split diverges.

    See Also
    --------
    study : Runs the papers' experiments, on many cores, and can resume.

    Examples
    --------
    ```python
    result = fr.compare(reviews, {"mf": "mf", "wide": fr.MF(n_factors=50)}, seeds=3)
    print(result)
    print(result["wide"].mse_vs_bias)
    ```
    """
    if not isinstance(reviews, Reviews):
        kind = type(reviews).__name__
        raise DataError(f"compare takes Reviews, not {kind}. Pass it through fastrev.read.")
    if models is None:
        models = _default_models(reviews)
    by_label = labelled_models(models, n_threads)
    by_label = {label: on_device(model, device) for label, model in by_label.items()}
    seeds = seed_list(seeds)
    shares = checked_fractions(fractions)
    if len(shares) != 3:
        raise SettingError(f"fractions must be for train, validation and test, not {fractions!r}.")
    check_budget("tune", tune)
    spec = SplitSpec(fractions=tuple(shares), group_twins=group_twins)

    runs: dict[str, list[Run]] = {label: [] for label in by_label}
    splits = []
    with FitProgress(show=progress) as display:
        for model in by_label.values():
            model.check(reviews)
        fitter = _Fitter(display, _count_fits(by_label, reviews, tune, len(seeds)))
        for seed in seeds:
            split = spec._replace(seed=seed).apply(reviews)
            training_size = Size.of(split.train)
            for label, model in by_label.items():
                tuner = Tuner(dataclasses.replace(model, random_state=seed), tune, training_size)
                search = fitter.search(label, tuner, split)
                metrics = evaluate(search.best.result.model, split.test, unknown="ignore")
                runs[label].append(_run_record(seed, tuner, search, metrics))
            splits.append(_split_record(seed, split, metrics))

    return Comparison(
        models={
            label: _model_result(model, runs[label], runs["bias"], spec.test_to_train)
            for label, model in by_label.items()
        },
        data=describe(reviews),
        protocol=_protocol_record(reviews, spec, tune),
        seeds=seeds,
        splits=splits,
        machine=_machine_record(),
        shared_seconds=fitter.shared_seconds / len(seeds),
    )


def _default_models(reviews: Reviews) -> list[str]:
    if reviews.has_text:
        return list(_DEFAULT_MODELS)
    return [name for name in _DEFAULT_MODELS if not model_class(name).needs_text]


def _count_fits(
    models: dict[str, Model], reviews: Reviews, budget: Budget, n_splits: int
) -> dict[str, int]:
    """The most fits that each model will have, over all the splits."""
    size = Size.of(reviews)
    return {
        label: n_splits * Tuner(model, budget, size).max_trials for label, model in models.items()
    }


class _Fit(NamedTuple):
    """A fitted model with its validation error and its time, or else why the fit failed."""

    model: Model
    validation_mse: float = 0.0
    seconds: float = 0.0
    failure: DivergenceError | None = None


class _Fitter:
    """Fits one model at a time in this process, times it, and shows the progress.

    Attributes
    ----------
    shared_seconds : float
        The total time of the work that several models reuse, which no fit's own time includes.
    """

    def __init__(self, display: FitProgress, fits_left: dict[str, int]) -> None:
        self.shared_seconds = 0.0
        self._display = display
        self._fits_left = fits_left

    def search(self, label: str, tuner: Tuner, split: Split) -> Search[_Fit]:
        """Run all of a tuner's trials. If they all diverge, raise the first one's error."""
        search: Search[_Fit] = Search(tuner)
        search.advance(lambda models: (self._fit(label, model, split) for model in models))
        failure = search.best.result.failure
        if failure is not None:
            raise failure
        return search

    def _fit(self, label: str, proposed: Model, split: Split) -> _Fit:
        model = dataclasses.replace(proposed)  # the search's own stays unfitted, and so small
        self._display.start(f"{label}, seed {model.random_state}", self._fits_left)
        self._fits_left[label] -= 1
        started = time.perf_counter()
        try:
            model.prepare(split.train)
            prepared = time.perf_counter()
            self.shared_seconds += prepared - started
            model.fit(
                split.train,
                validation=split.validation,
                on_epoch=lambda record: self._display.advance(record.epoch / model.epochs),
            )
            seconds = time.perf_counter() - prepared
        except DivergenceError as error:
            return _Fit(model, failure=error)
        finally:
            self._display.finish(label, time.perf_counter() - started)
        return _Fit(model, validation_mse_of(model), seconds)


def _run_record(seed: int, tuner: Tuner, search: Search[_Fit], metrics: Metrics) -> Run:
    best = search.best.result
    given = tuner.model.settings()
    chosen = best.model.settings()
    return Run(
        seed=seed,
        mse=metrics["mse"],
        mae=metrics["mae"],
        fit_seconds=best.seconds,
        best_epoch=best.model.best_epoch_,
        tuned={name: chosen[name] for name in tuner.space if chosen[name] != given[name]},
        diverged_trials=len(search.failed),
        trials=search.n_trials,
        validation_mse=best.validation_mse,
        at_edge=tuner.edges(best.model),
    )


def _split_record(seed: int, split: Split, metrics: Metrics) -> dict[str, int]:
    """`metrics` may be any model's, since they all know the same users and items."""
    return {
        "seed": seed,
        "train_rows": len(split.train),
        "validation_rows": len(split.validation),
        "test_rows": len(split.test),
        "test_unknown_users": metrics.n_unknown_users,
        "test_unknown_items": metrics.n_unknown_items,
    }


def _protocol_record(reviews: Reviews, spec: SplitSpec, budget: Budget) -> dict[str, Any]:
    return {
        "steps": list(reviews.protocol),
        "split": "random",
        "fractions": list(spec.fractions),
        "group_twins": bool(spec.group_twins),
        "tune": budget,
        "interval": "95% paired t, corrected for overlapping splits",
    }


def _machine_record() -> dict[str, Any]:
    return {"cores": usable_cores(), "processor": platform.machine(), "kernels": cpu.selected()}


def _model_result(
    model: Model, runs: list[Run], bias_runs: list[Run], test_to_train: float
) -> ModelResult:
    differences = [run.mse - bias.mse for run, bias in zip(runs, bias_runs, strict=True)]
    settings = model.settings()
    del settings["random_state"]  # each run has its own
    return ModelResult(
        mse=statistics.fmean(run.mse for run in runs),
        mae=statistics.fmean(run.mae for run in runs),
        fit_seconds=statistics.fmean(run.fit_seconds for run in runs),
        mse_vs_bias=paired_difference(differences, test_to_train),
        settings=settings,
        runs=runs,
    )
