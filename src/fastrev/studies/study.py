"""`fastrev.study` and `fastrev.reproduce`: plan the experiments, run them, and report."""

import dataclasses
import functools
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastrev._utils.files import Pathlike, refuse_to_overwrite
from fastrev._utils.settings import IntRange, OneOf
from fastrev._utils.terminal import printable
from fastrev.core.model import Model
from fastrev.errors import DataError, SettingError
from fastrev.evaluation.names import MetricNames
from fastrev.evaluation.scoring import Scoring
from fastrev.io.parts import source_files
from fastrev.studies.arguments import Models, labelled_models, seed_list
from fastrev.studies.engine.ray_cluster import RayCluster
from fastrev.studies.engine.schedule import Experiment, Schedule
from fastrev.studies.engine.trials import DigestsByClass, TrialStore, settings_that_matter
from fastrev.studies.engine.tuning import Budget, check_budget
from fastrev.studies.engine.workers import Workers, local_workers
from fastrev.studies.papers.catalogue import PAPERS, STUDIES
from fastrev.studies.papers.plan import Plan, Study
from fastrev.studies.report.notes import describe
from fastrev.studies.report.report import Report, files_replaced
from fastrev.studies.sources import Data, named_data_sets, paths_of


def study(
    name: str,
    data: Data,
    *,
    models: Models | None = None,
    seeds: int | Iterable[int] = 5,
    metrics: MetricNames | None = None,
    min_rating: float | None = None,
    tune: Budget = 1,
    k_core: int = 0,
    min_training_rows: int = 10,
    out: Pathlike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    progress: bool = False,
    reading: Mapping[str, Any] | None = None,
) -> Report:
    """Ask whether review text helps on your data, or run one of the papers' experiments on it.

    The splits and the models are checked before the first fit. A trial that diverges is reported
    as failed and the others go on, and a model that needs text is marked "not run" without it.

    Parameters
    ----------
    name : str
        One of these studies, or several joined by commas:

        - `"text"`: whether each model does better with its texts than with them shuffled.
        - `"ranking"`: whether the models with lower MSE also make better top-N lists.
        - `"sachdeva-table"`: Sachdeva & McAuley's Table 1, for the 0-core and the 5-core.
        - `"k-core"`: test MSE on ever denser k-cores, on one split.
        - `"coldness"`: the gain on Bias, by the item's number of training rows.
        - `"masking"`: test MSE as more training reviews are blanked, on one split.
        - `"hit-rate"`: how often a top-rated item ranks first among six (HR@1).
        - `"zhang-table"`: Zhang et al.'s Table 1, with paired t-tests against CMLE.
        - `"ablations"`: CMLE with other review vectors, and without its projection.
        - `"alpha"`: CMLE at several weights of its text.
    data : Reviews, path, list of paths, or dict of str to Reviews
        One data set or several. Each path is a data set of its own, with its own tables.
    models : str, list or dict, optional
        The models, as for `compare`, in place of the study's own. Bias is always added.
    seeds : int or iterable of int, default 5
        The number of splits, whose seeds count from 0, or the seeds themselves.
    metrics : str or list of str, optional
        The ranking metrics of the study `"ranking"`, as for `evaluate`. The first is the one that
        its conclusion and its figure go by. The default is NDCG@10 and recall@10.
    min_rating : float, optional
        The lowest rating that makes a test row relevant to those metrics. By default every row is.
    tune : int or "grid", default 1
        The most trials for each model on each split, as for `compare`. 1 tunes nothing, and
        `"grid"` tries Sachdeva & McAuley's grid.
    k_core : int, default 0
        First cut each data set to the users and items that have this many reviews.
    min_training_rows : int, default 10
        Zhang et al.'s studies drop the users and items that have fewer training rows.
    out : path, optional
        A folder for the report's files and for every finished trial. A later call with the same
        folder reuses those trials, so an interrupted study resumes. By default nothing is written.
    workers : int, optional
        The number of local processes; 1 runs the trials in the calling process. By default there
        is one for each core, or as many as the memory has room for.
    ray : str, optional
        The `"HOST:PORT"` of a running Ray cluster, to use in place of local processes.
    device : str, optional
        A device such as `"cuda"`, `"mps"` or `"auto"` for each neural model whose own `device`
        is left at its default.
    progress : bool, default False
        Whether to show progress on standard error.
    reading : dict, optional
        Keywords for `read`, such as `{"rating": "stars"}`, for data that is given as paths.

    Returns
    -------
    Report
        The tables, and the settings and outcome of each model on each split.

    Raises
    ------
    SettingError
        If an option or a model's setting is not valid, or `out` would overwrite an input.
    DataError
        If the data cannot be read, or the study's protocol leaves too few of its rows.
    StudyError
        If workers die, cannot be reached, or have another version of the code.

    See Also
    --------
    reproduce : Runs all the studies of one paper, and gives the papers' references.

    Examples
    --------
    ```python
    report = fr.study("text", reviews, models=["hft", "cmle"], seeds=3)
    print(report["verdict"].summary)
    ```
    """
    names = [part.strip() for part in str(name).split(",")]
    for each in names:
        OneOf(*STUDIES).check("The study", each)
    options = _Options(
        models=models,
        seeds=seeds,
        scoring=_scoring(names, metrics, min_rating),
        tune=tune,
        k_core=k_core,
        min_training_rows=min_training_rows,
        out=out,
        workers=workers,
        ray=ray,
        device=device,
        progress=progress,
        reading=reading,
    )
    return _run(f"Study: {', '.join(names)}", [STUDIES[each] for each in names], data, options)


def reproduce(
    paper: str,
    data: Data,
    *,
    models: Models | None = None,
    seeds: int | Iterable[int] = 5,
    tune: Budget = 1,
    k_core: int = 0,
    min_training_rows: int = 10,
    out: Pathlike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    progress: bool = False,
    reading: Mapping[str, Any] | None = None,
) -> Report:
    """Make the tables and figures of a paper's experiments for your data.

    This runs each `study` of the paper under the paper's protocol, and also asks whether text
    helps its models. A data set that has the size of one of the paper's gets the published
    figures beside ours. The neural models can take hours on a large data set.

    Parameters
    ----------
    paper : {"sachdeva2020", "zhang2016"}
        The first runs the studies `"sachdeva-table"`, `"k-core"`, `"coldness"`, `"masking"` and
        `"hit-rate"`. The second runs `"zhang-table"`, `"ablations"` and `"alpha"`.
    data : Reviews, path, list of paths, or dict of str to Reviews
        One data set or several. Each path is a data set of its own, with its own tables.
    models : str, list or dict, optional
        The models, as for `compare`, in place of the paper's. Bias is always added.
    seeds : int or iterable of int, default 5
        The number of splits, or their seeds.
    tune : int or "grid", default 1
        The most trials for each model on each split, or Sachdeva & McAuley's grid. 1 tunes nothing.
    k_core : int, default 0
        First cut each data set to the users and items that have this many reviews.
    min_training_rows : int, default 10
        `"zhang2016"` drops the users and items that have fewer training rows.
    out : path, optional
        A folder for the report's files, and for the trials from which a later call resumes.
    workers : int, optional
        The number of local processes. By default one for each core, as far as memory allows.
    ray : str, optional
        The `"HOST:PORT"` of a running Ray cluster, to use in place of local processes.
    device : str, optional
        A device such as `"cuda"` for each neural model whose own `device` is left at its default.
    progress : bool, default False
        Whether to show progress on standard error.
    reading : dict, optional
        Keywords for `read`, for data that is given as paths.

    Returns
    -------
    Report
        The tables, and the settings and outcome of each model on each split.

    Raises
    ------
    SettingError
        If an option or a model's setting is not valid, or `out` would overwrite an input.
    DataError
        If the data cannot be read, or the paper's protocol leaves too few of its rows.
    StudyError
        If workers die, cannot be reached, or have another version of the code.

    References
    ----------
    Sachdeva and McAuley, "How Useful are Reviews for Recommendation? A Critical Review and
    Potential Improvements", SIGIR 2020.

    Zhang, Yuan, Han and Wang, "Collaborative Multi-Level Embedding Learning from Reviews for
    Rating Prediction", IJCAI 2016.
    """
    OneOf(*PAPERS).check("The paper", paper)
    options = _Options(
        models=models,
        seeds=seeds,
        scoring=Scoring(metrics=()),
        tune=tune,
        k_core=k_core,
        min_training_rows=min_training_rows,
        out=out,
        workers=workers,
        ray=ray,
        device=device,
        progress=progress,
        reading=reading,
    )
    return _run(f"Reproduction of {PAPERS[paper].citation}", PAPERS[paper].studies, data, options)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Options:
    """The keywords of `study` and `reproduce`, as they were given."""

    models: Models | None
    seeds: int | Iterable[int]
    scoring: Scoring
    tune: Budget
    k_core: int
    min_training_rows: int
    out: Pathlike | None
    workers: int | None
    ray: str | None
    device: str | None
    progress: bool
    reading: Mapping[str, Any] | None


def _scoring(studies: list[str], metrics: MetricNames | None, min_rating: float | None) -> Scoring:
    """The checked ranking metrics. They are refused if none of the studies would use them."""
    if "ranking" not in studies:
        if metrics is not None or min_rating is not None:
            raise SettingError('metrics and min_rating are only for the study "ranking".')
        return Scoring(metrics=())
    scoring = Scoring.chosen(metrics, min_rating, needs_lists=True)
    if scoring.errors:
        raise SettingError(
            'The study "ranking" always measures the MSE. Name only ranking metrics, such as '
            f"ndcg@10, and not {scoring.errors[0]}."
        )
    return scoring


def _check_options(options: _Options) -> None:
    """Check the options that are used as they were given."""
    check_budget("tune", options.tune)
    IntRange(1, 1024).check("workers", options.workers, optional=True)
    IntRange(0).check("k_core", options.k_core)
    IntRange(0).check("min_training_rows", options.min_training_rows)
    if options.ray is not None and options.workers:
        raise SettingError("workers is for local processes. A Ray cluster uses all its cores.")


def _run(title: str, studies: Sequence[Study], data: Data, options: _Options) -> Report:
    seeds = seed_list(options.seeds)
    _check_options(options)
    models = None if options.models is None else labelled_models(options.models)
    out = None if options.out is None else Path(options.out).expanduser()
    paths = paths_of(data)
    if out is not None:
        _refuse_to_overwrite_inputs(out, paths, models or {})

    plans = []
    for name, reviews in named_data_sets(data, options.reading or {}).items():
        if paths and options.progress:
            print(printable(f"{name}: {reviews.reading}"), file=sys.stderr)
        try:
            plan = Plan(
                name=str(name),
                reviews=reviews.k_core(options.k_core) if options.k_core else reviews,
                seeds=seeds,
                callers_models=models,
                scoring=options.scoring,
                min_training_rows=options.min_training_rows,
                budget=options.tune,
                device=options.device,
            )
            for each in studies:
                plan.add_study(each)
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
        plans.append(plan)

    experiments = [experiment for plan in plans for experiment in plan.experiments]
    store = TrialStore(None if out is None else out / "trials")
    start_workers = functools.partial(_start_workers, experiments, options)
    Schedule(experiments, store).run(start_workers, options.progress)

    protocol: dict[str, Any] = {"seeds": seeds, "tune": options.tune}
    if options.scoring.metrics:
        protocol["metrics"] = list(map(str, options.scoring.metrics))
        protocol["min_rating"] = options.scoring.min_rating
    report = Report(
        title=title,
        tables=[table for plan in plans for table in plan.tables()],
        data={plan.name: _data_record(plan) for plan in plans},
        protocol=protocol,
        runs=[record for plan in plans for record in _run_records(plan)],
    )
    if out is not None:
        report.save(out)
    return report


def _refuse_to_overwrite_inputs(
    out: Path, paths: list[Pathlike], models: Mapping[str, Model]
) -> None:
    """Raise if the report would replace a file of data, or one that a model's settings name."""
    replaced = files_replaced(out)
    if not replaced:
        return
    model_files = [path for model in models.values() for path in model.input_files()]
    inputs = [*source_files(paths), *model_files]
    for path in replaced:
        refuse_to_overwrite(path, inputs)


def _start_workers(
    experiments: list[Experiment], options: _Options, n_trials: int, digests: DigestsByClass
) -> Workers:
    data = {experiment.reviews.fingerprint: experiment.reviews for experiment in experiments}
    if options.ray is not None:
        return RayCluster(data, digests, options.ray)
    tuners = [experiment.tuner for experiment in experiments]
    return local_workers(
        data,
        digests,
        n_workers=options.workers,
        n_trials=n_trials,
        largest_fit_bytes=max(tuner.model.memory_needed(tuner.size) for tuner in tuners),
    )


def _data_record(plan: Plan) -> dict[str, Any]:
    return describe(plan.reviews) | {"steps": list(plan.reviews.protocol)}


def _run_records(plan: Plan) -> list[dict[str, Any]]:
    """An entry of `Report.runs` for each experiment. One that several studies share comes once."""
    records = {}
    for experiment in plan.experiments:
        search = experiment.search
        model, outcome = search.best
        settings = settings_that_matter(model)
        key = repr((experiment.label, experiment.split_spec, settings, experiment.scoring))
        records[key] = {
            "data": plan.name,
            "model": experiment.label,
            "design": experiment.split_spec._asdict(),
            "settings": json.loads(json.dumps(settings, default=repr)),
            "trials": search.n_trials,
            "at_edge": {} if outcome.failure else experiment.tuner.edges(model),
            "failures": [tried.result.failure for tried in search.failed],
            "outcome": None if outcome.failure else outcome.record(),
        }
    return list(records.values())
