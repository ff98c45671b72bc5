"""`fastrev.compare`: fits several models on the same splits, and compares each with a baseline."""

import dataclasses
import math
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
from fastrev.evaluation.names import MAE, MSE, Metric, MetricNames
from fastrev.evaluation.paired import Difference, paired_difference, paired_difference_by_user
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.arguments import Models, baseline_of, by_label, labelled_models, seed_list
from fastrev.studies.comparison import Comparison, ModelResult, Run
from fastrev.studies.engine.devices import on_device
from fastrev.studies.engine.progress import FitProgress
from fastrev.studies.engine.search import Search, validation_mse_of, validation_value_of
from fastrev.studies.engine.splits import Split, SplitSpec
from fastrev.studies.engine.tuning import Budget, Tuner, check_budget
from fastrev.studies.report.notes import describe

_DEFAULT_RATING_MODELS = "bias", "mf", "hft", "cmle"
# Each with the most items for which it is a default. EASE's time grows with their cube.
_DEFAULT_TOP_N_MODELS = {"popular": math.inf, "ease": 20_000, "ranker": math.inf}


def compare(
    reviews: Reviews,
    models: Models | None = None,
    seeds: int | Iterable[int] = 5,
    *,
    metrics: MetricNames | None = None,
    min_rating: float | None = None,
    fractions: Sequence[float] = DEFAULT_FRACTIONS,
    group_twins: bool = True,
    tune: Budget = 1,
    n_threads: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Fit models on the same random splits, and compare each one with a baseline.

    The baseline is Bias for rating errors, and Popular for ranking metrics.

    Each seed makes one split into training, validation and test rows, and is every model's
    `random_state` on that split. The validation rows choose the epoch and, with `tune`, the
    settings. Fits run one at a time in the calling process, so nothing disturbs their timing.

    Parameters
    ----------
    reviews : Reviews
        The data set.
    models : str, list or dict, optional
        Names joined by commas, such as `"mf,hft"`; a list of names and unfitted models; or a dict
        from labels to either, which can hold variants of one model. The baseline is always added,
        under the label `"bias"` or `"popular"`. For rating errors the default is MF and, if there
        is text, HFT and CMLE. For ranking metrics it is Ranker and, up to 20,000 items, EASE. The
        objects that you pass are not changed.
    seeds : int or iterable of int, default 5
        The number of splits, whose seeds count from 0, or the seeds themselves.
    metrics : str or list of str, optional
        Names such as `"ndcg@10"` and `"mae"`, as for `evaluate`. The main metric, which tuning
        goes by and whose difference the table shows, is the first ranking metric or else the
        first. The default is MSE and MAE. It is NDCG@10 and recall@10 if a top-N model is named,
        if the rows have no ratings, or if `min_rating` is given.
    min_rating : float, optional
        The lowest rating that makes a held-out row relevant to a ranking metric. By default every
        row is relevant.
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
        Each model's mean metrics and their differences from the baseline's, with 95% intervals. It
        prints as a table.

    Raises
    ------
    SettingError
        If an option or a model's setting is not valid, a name is not a model's or a metric's, or
        only rating metrics are asked of a top-N model.
    DataError
        If the reviews are too few to split, or lack the text, the ratings or the relevant rows that
        a model or a metric needs.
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

    result = fr.compare(reviews, ["ease", "mf"], metrics=["ndcg@10", "map@20"], min_rating=4)
    print(result["ease"]["ndcg@10"], result["ease"].differences["ndcg@10"])
    ```
    """
    if not isinstance(reviews, Reviews):
        kind = type(reviews).__name__
        raise DataError(f"compare takes Reviews, not {kind}. Pass it through fastrev.read.")
    if models is not None:
        models = by_label(models)  # an iterator could be read only once
    scoring = scoring_for(models, metrics, min_rating, has_ratings=reviews.has_ratings)
    scoring.check_rows(reviews, "data set")
    entrants = entered_models(models or _default_models(reviews, scoring), scoring, n_threads)
    entrants = {label: on_device(model, device) for label, model in entrants.items()}
    seeds = seed_list(seeds)
    shares = checked_fractions(fractions)
    if len(shares) != 3:
        raise SettingError(f"fractions must be for train, validation and test, not {fractions!r}.")
    check_budget("tune", tune)
    spec = SplitSpec(fractions=tuple(shares), group_twins=group_twins)

    runs: dict[str, list[Run]] = {label: [] for label in entrants}
    tests: dict[str, list[Metrics]] = {label: [] for label in entrants}
    splits = []
    with FitProgress(show=progress) as display:
        for model in entrants.values():
            model.check(reviews)
        fitter = _Fitter(scoring, display, _count_fits(entrants, reviews, tune, len(seeds)))
        for seed in seeds:
            split = spec._replace(seed=seed).apply(reviews)
            scoring.check_rows(split.test, f"test set of seed {seed}")
            if tune != 1:
                scoring.check_rows(split.validation, f"validation set of seed {seed}")
            training_size = Size.of(split.train)
            for label, model in entrants.items():
                tuner = Tuner(dataclasses.replace(model, random_state=seed), tune, training_size)
                run, measured = fitter.run(label, tuner, split)
                runs[label].append(run)
                tests[label].append(measured)
            splits.append(_split_record(seed, split, measured))

    results = {}
    for label, model in entrants.items():
        differences = {
            str(metric): _difference(metric, tests[label], tests[baseline_of(metric)], spec)
            for metric in _metrics_of(model, scoring)
        }
        results[label] = _model_result(model, runs[label], differences)
    return Comparison(
        models=results,
        data=describe(reviews),
        protocol=_protocol_record(reviews, spec, scoring, tune),
        seeds=seeds,
        splits=splits,
        machine=_machine_record(),
        shared_seconds=fitter.shared_seconds / len(seeds),
    )


def scoring_for(
    models: Models | None,
    metrics: MetricNames | None,
    min_rating: float | None,
    *,
    has_ratings: bool = True,
) -> Scoring:
    """What a comparison with these options measures. Raises a SettingError for a bad one."""
    given = [] if models is None else list(by_label(models).values())
    needs_lists = not has_ratings or not all(model.predicts_ratings for model in given)
    scoring = Scoring.chosen(
        metrics, min_rating, needs_lists=needs_lists, default_errors=(MSE, MAE)
    )
    if not scoring.ranking:
        for model in given:
            scoring.check_model(model)
    return scoring


def entered_models(models: Models, scoring: Scoring, n_threads: int | None) -> dict[str, Model]:
    """Checked copies of the models by label, after the baselines that the metrics need."""
    baselines = dict.fromkeys(map(baseline_of, [scoring.main, *scoring.metrics]))
    return labelled_models(models, n_threads, baselines)


def _default_models(reviews: Reviews, scoring: Scoring) -> list[str]:
    names = []
    if scoring.ranking:
        n_items = reviews.n_items
        names += [name for name, most in _DEFAULT_TOP_N_MODELS.items() if n_items <= most]
    if scoring.errors:
        names += _DEFAULT_RATING_MODELS
    return [name for name in names if reviews.has_text or not model_class(name).needs_text]


def _metrics_of(model: Model, scoring: Scoring) -> Sequence[Metric]:
    """Those of the metrics that this model has."""
    return scoring.metrics if model.predicts_ratings else scoring.ranking


def _count_fits(
    models: dict[str, Model], reviews: Reviews, budget: Budget, n_splits: int
) -> dict[str, int]:
    """The most fits that each model will have, over all the splits."""
    size = Size.of(reviews)
    return {
        label: n_splits * Tuner(model, budget, size).max_trials for label, model in models.items()
    }


class _Fit(NamedTuple):
    """A fitted model with its validation result and its time, or else why the fit failed."""

    model: Model
    validation_value: float | None = None
    validation_loss: float = 0.0
    seconds: float = 0.0
    failure: DivergenceError | None = None


class _Fitter:
    """Fits one model at a time in this process, times it, and shows the progress.

    Attributes
    ----------
    shared_seconds : float
        The total time of the work that several models reuse, which no fit's own time includes.
    """

    def __init__(self, scoring: Scoring, display: FitProgress, fits_left: dict[str, int]) -> None:
        self.shared_seconds = 0.0
        self._scoring = scoring
        self._display = display
        self._fits_left = fits_left

    def run(self, label: str, tuner: Tuner, split: Split) -> tuple[Run, Metrics]:
        """Run a tuner's trials and test the best. If they all diverge, raise the first's error."""
        search: Search[_Fit] = Search(tuner)
        is_tuned = tuner.max_trials > 1
        search.advance(lambda models: (self._fit(label, each, split, is_tuned) for each in models))
        best = search.best.result
        if best.failure is not None:
            raise best.failure
        measured = evaluate(
            best.model,
            split.test,
            metrics=map(str, _metrics_of(best.model, self._scoring)),
            min_rating=self._scoring.min_rating,
            unknown="ignore",
        )
        return _run_record(tuner, search, measured), measured

    def _fit(self, label: str, proposed: Model, split: Split, is_tuned: bool) -> _Fit:
        if not self._scoring.ranking:
            proposed = proposed.for_ratings_only()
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
        if not is_tuned:
            return _Fit(model, seconds=seconds)  # lists for the validation rows would go unused
        value = validation_value_of(model, split.validation, self._scoring)
        loss = -value if self._scoring.main.is_ranking else value
        return _Fit(model, validation_value=value, validation_loss=loss, seconds=seconds)


def _run_record(tuner: Tuner, search: Search[_Fit], measured: Metrics) -> Run:
    proposed, best = search.best
    given = tuner.model.settings()
    chosen = proposed.settings()
    return Run(
        seed=best.model.fitted_.seed,
        mse=measured.mse,
        mae=measured.mae,
        values=measured.values,
        fit_seconds=best.seconds,
        best_epoch=best.model.best_epoch_,
        tuned={name: chosen[name] for name in tuner.space if chosen[name] != given[name]},
        diverged_trials=len(search.failed),
        trials=search.n_trials,
        validation_mse=validation_mse_of(best.model) if proposed.predicts_ratings else None,
        validation_value=best.validation_value,
        at_edge=tuner.edges(proposed),
    )


def _split_record(seed: int, split: Split, measured: Metrics) -> dict[str, int]:
    """`measured` may be any model's, since they all know the same users and items."""
    record = {
        "seed": seed,
        "train_rows": len(split.train),
        "validation_rows": len(split.validation),
        "test_rows": len(split.test),
        "test_unknown_users": measured.n_unknown_users,
        "test_unknown_items": measured.n_unknown_items,
    }
    if measured.ranking:
        record["relevant_rows"] = measured.ranking.n_relevant
        record["ranked_users"] = measured.ranking.n_users
        record["catalogue_items"] = measured.ranking.n_items
    return record


def _protocol_record(
    reviews: Reviews, spec: SplitSpec, scoring: Scoring, budget: Budget
) -> dict[str, Any]:
    interval = "95% paired t, corrected for overlapping splits"
    if scoring.ranking:
        interval += "; for a ranking metric, at least as wide as the paired t over users"
    return {
        "steps": list(reviews.protocol),
        "split": "random",
        "fractions": list(spec.fractions),
        "group_twins": bool(spec.group_twins),
        "metrics": list(map(str, scoring.metrics)),
        "min_rating": scoring.min_rating,
        "tune": budget,
        "interval": interval,
    }


def _machine_record() -> dict[str, Any]:
    return {"cores": usable_cores(), "processor": platform.machine(), "kernels": cpu.selected()}


def _mean(values: list[float | None]) -> float | None:
    """The mean of a figure that a model has on every split, or None if it has it on none."""
    present = [value for value in values if value is not None]
    return statistics.fmean(present) if present else None


def _difference(
    metric: Metric, ours: list[Metrics], theirs: list[Metrics], spec: SplitSpec
) -> Difference:
    """One model's metric less another's, from their results on each split."""
    name = str(metric)
    pairs = list(zip(ours, theirs, strict=True))
    if name not in ours[0].by_user:
        gaps = [our[name] - their[name] for our, their in pairs]
        return paired_difference(gaps, spec.test_to_train)
    # The test rows alone decide the users and their order, so the two models' arrays match.
    gaps_by_user = [our.by_user[name] - their.by_user[name] for our, their in pairs]
    users = [our.by_user["user"] for our in ours]
    return paired_difference_by_user(gaps_by_user, users, spec.test_to_train)


def _model_result(model: Model, runs: list[Run], differences: dict[str, Difference]) -> ModelResult:
    settings = model.settings()
    del settings["random_state"]  # each run has its own
    return ModelResult(
        mse=_mean([run.mse for run in runs]),
        mae=_mean([run.mae for run in runs]),
        values={name: statistics.fmean(run[name] for run in runs) for name in differences},
        differences=differences,
        fit_seconds=statistics.fmean(run.fit_seconds for run in runs),
        mse_vs_bias=differences.get("mse"),
        settings=settings,
        runs=runs,
    )
