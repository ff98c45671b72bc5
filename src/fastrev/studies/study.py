"""`fastrev.study` and `fastrev.reproduce`: plan the experiments, run them, and report."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fastrev._utils.files import Pathlike
from fastrev._utils.settings import IntRange, OneOf
from fastrev._utils.terminal import printable
from fastrev.core.model import Model
from fastrev.errors import DataError, SettingError
from fastrev.evaluation.names import MetricNames
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.arguments import Models, by_label, labelled_models
from fastrev.studies.contest import Contest
from fastrev.studies.data_sets import Data, DataSet, Splits, named_reviews, paths_of
from fastrev.studies.engine.places import Place
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.tuning import Budget, check_budget
from fastrev.studies.entrants import Entrants, find_reference
from fastrev.studies.out_folder import OutFolder
from fastrev.studies.papers.catalogue import PAPERS, RECIPE_CHOICES, STUDIES, under_recipe
from fastrev.studies.plan import Plan, Study
from fastrev.studies.protocol import Protocol
from fastrev.studies.report.report import Report
from fastrev.studies.tabulate import tabulate

STUDY_NAMES = "compare", *STUDIES
"""The study "compare" is apart from the others, since it has one table for all the data sets."""

_TAKE_A_REFERENCE = "compare", "sachdeva-table", "zhang-table"
_TAKE_NO_RECIPE = "compare", "ranking"
_NO_METRICS = Scoring(metrics=())


def study(
    name: str,
    data: Data | None = None,
    *,
    models: Models | None = None,
    recipe: str = "default",
    seeds: int | Iterable[int] | None = None,
    split: str = "random",
    splits: Splits | Mapping[str, Splits] | None = None,
    folds: int | None = None,
    metrics: MetricNames | None = None,
    min_rating: float | None = None,
    reference: str | None = None,
    tune: Budget = 1,
    k_core: int = 0,
    encoder: str | None = None,
    min_training_rows: int = 10,
    out: Pathlike | None = None,
    export: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    progress: bool = False,
    reading: Mapping[str, Any] | None = None,
) -> Report:
    """Compare models on several data sets, ask whether text helps, or run a paper's experiment.

    The splits and the models are checked before the first fit. A trial that diverges is reported
    as failed and the others go on, and a model that needs text is marked "not run" without it.

    Parameters
    ----------
    name : str
        One of these studies, or several joined by commas:

        - `"compare"`: what `compare` measures, as one table of models by data sets.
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
    data : Reviews, path, list of paths, or dict of str to Reviews, optional
        One data set or several. Each path is a data set of its own. Leave it out if you give
        `splits`.
    models : str, list or dict, optional
        The models, as for `compare`, in place of the study's own. Bias is always added.
    recipe : {"default", "paper", "both"}, default "default"
        How the models are trained in `"text"` and the papers' studies, as for `reproduce`.
    seeds : int or iterable of int, optional
        The number of seeds or the seeds themselves, as for `compare`. The default is 5 for random
        splits, and otherwise 1.
    split : {"random", "time", "last", "k-fold"}, default "random"
        How the rows are split, as for `compare`. Both papers split at random.
    splits : list of tuple of Reviews, or dict of str to such lists, optional
        Splits of your own, as for `compare`, or those of several data sets by their names.
    folds : int, optional
        The number of folds for `"k-fold"`. The default is 5.
    metrics : str or list of str, optional
        The metrics of the study `"compare"`, as for `compare`, or the ranking metrics of the study
        `"ranking"`. Its conclusion goes by the first, and its default is NDCG@10 and recall@10.
    min_rating : float, optional
        The lowest rating that makes a test row relevant to those metrics. By default every row is.
    reference : str, optional
        The label or the name of the model that a table of models tests the others against, in place
        of Bias, or of CMLE in Zhang et al.'s table.
    tune : int or "grid", default 1
        The most trials for each model on each split, as for `compare`. 1 tunes nothing, and
        `"grid"` tries Sachdeva & McAuley's grid.
    k_core : int, default 0
        First cut each data set to the users and items that have this many reviews.
    encoder : str, optional
        Then give its reviews vectors from this sentence-transformers model, as `embed` does.
    min_training_rows : int, default 10
        Zhang et al.'s studies drop the users and items that have fewer training rows.
    out : path, optional
        A folder for the report's files and for every finished trial. A later call with the same
        folder reuses those trials, so an interrupted study resumes. By default nothing is written.
    export : str, optional
        A format such as `"csv"` or `"parquet"`, in which each split's three parts and every test
        row's predictions are written to `out` too.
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
        OneOf(*STUDY_NAMES).check("The study", each)
    if reference is not None and not set(names) & set(_TAKE_A_REFERENCE):
        raise SettingError(f"reference is only for the studies {', '.join(_TAKE_A_REFERENCE)}.")
    if recipe != "default" and set(names) & set(_TAKE_NO_RECIPE):
        raise SettingError(
            f"recipe is not for the studies {' and '.join(_TAKE_NO_RECIPE)}. Name a recipe among "
            "the models instead, as in hft,hft-sachdeva2020."
        )
    named = None if models is None else by_label(models)
    options = _Options(
        protocol=Protocol.chosen(split, seeds, folds, is_given=splits is not None),
        models=named,
        recipe=recipe,
        reference=reference,
        tune=tune,
        k_core=k_core,
        encoder=encoder,
        min_training_rows=min_training_rows,
        folder=OutFolder.chosen(out, export),
        place=Place(workers, ray),
        device=device,
        progress=progress,
        reading=reading or {},
        scoring=_ranking_scoring(names, metrics, min_rating),
        entrants=Entrants.chosen(named, reference, metrics, min_rating)
        if "compare" in names
        else None,
    )
    studies = [STUDIES[each] for each in names if each in STUDIES]
    return _run(f"Study: {', '.join(names)}", studies, data, splits, options)


def reproduce(
    paper: str,
    data: Data | None = None,
    *,
    models: Models | None = None,
    recipe: str = "default",
    seeds: int | Iterable[int] | None = None,
    split: str = "random",
    splits: Splits | Mapping[str, Splits] | None = None,
    folds: int | None = None,
    reference: str | None = None,
    tune: Budget = 1,
    k_core: int = 0,
    encoder: str | None = None,
    min_training_rows: int = 10,
    out: Pathlike | None = None,
    export: str | None = None,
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
    data : Reviews, path, list of paths, or dict of str to Reviews, optional
        One data set or several. Each path is a data set of its own. Leave it out if you give
        `splits`.
    models : str, list or dict, optional
        The models, as for `compare`, in place of the paper's. Bias is always added.
    recipe : {"default", "paper", "both"}, default "default"
        `"paper"` trains each of the paper's models as `from_paper` does, with any settings that
        you changed. `"both"` gives every table twice, the paper's with `-paper` after its name,
        and sets the two side by side for Table 1.
    seeds : int or iterable of int, optional
        The number of seeds or the seeds themselves, as for `compare`. The default is 5 for random
        splits, and otherwise 1.
    split : {"random", "time", "last", "k-fold"}, default "random"
        How the rows are split, as for `compare`. Both papers split at random.
    splits : list of tuple of Reviews, or dict of str to such lists, optional
        Splits of your own, as for `compare`, or those of several data sets by their names.
    folds : int, optional
        The number of folds for `"k-fold"`. The default is 5.
    reference : str, optional
        The label or the name of the model that a table of models tests the others against, in place
        of Bias, or of CMLE in Zhang et al.'s table.
    tune : int or "grid", default 1
        The most trials for each model on each split, or Sachdeva & McAuley's grid. 1 tunes nothing.
    k_core : int, default 0
        First cut each data set to the users and items that have this many reviews.
    encoder : str, optional
        Then give its reviews vectors from this sentence-transformers model, as `embed` does.
    min_training_rows : int, default 10
        `"zhang2016"` drops the users and items that have fewer training rows.
    out : path, optional
        A folder for the report's files, and for the trials from which a later call resumes.
    export : str, optional
        A format such as `"csv"` or `"parquet"`, in which each split's three parts and every test
        row's predictions are written to `out` too.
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
    named = None if models is None else by_label(models)
    options = _Options(
        protocol=Protocol.chosen(split, seeds, folds, is_given=splits is not None),
        models=named,
        recipe=recipe,
        reference=reference,
        tune=tune,
        k_core=k_core,
        encoder=encoder,
        min_training_rows=min_training_rows,
        folder=OutFolder.chosen(out, export),
        place=Place(workers, ray),
        device=device,
        progress=progress,
        reading=reading or {},
    )
    title = f"Reproduction of {PAPERS[paper].citation}"
    return _run(title, PAPERS[paper].studies, data, splits, options)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Options:
    """The keywords of `study` and `reproduce`. Making one checks those that are still unchecked."""

    protocol: Protocol
    models: dict[str, Model] | None
    recipe: str
    reference: str | None
    tune: Budget
    k_core: int
    encoder: str | None
    min_training_rows: int
    folder: OutFolder
    place: Place
    device: str | None
    progress: bool
    reading: Mapping[str, Any]
    scoring: Scoring = _NO_METRICS
    entrants: Entrants | None = None

    def __post_init__(self) -> None:
        OneOf(*RECIPE_CHOICES).check("recipe", self.recipe)
        check_budget("tune", self.tune)
        IntRange(0).check("k_core", self.k_core)
        IntRange(0).check("min_training_rows", self.min_training_rows)
        self.place.check()


def _ranking_scoring(
    studies: list[str], metrics: MetricNames | None, min_rating: float | None
) -> Scoring:
    """The checked metrics of the study "ranking". They are refused if no study would use them."""
    if "ranking" not in studies:
        if "compare" not in studies and (metrics is not None or min_rating is not None):
            raise SettingError(
                'metrics and min_rating are only for the study "ranking" or "compare".'
            )
        return _NO_METRICS
    scoring = Scoring.chosen(metrics, min_rating, needs_lists=True)
    if scoring.errors:
        raise SettingError(
            'The study "ranking" always measures the MSE. Name only ranking metrics, such as '
            f"ndcg@10, and not {scoring.errors[0]}."
        )
    return scoring


def _run(
    title: str,
    studies: Sequence[Study],
    data: Data | None,
    splits: Splits | Mapping[str, Splits] | None,
    options: _Options,
) -> Report:
    if (data is None) == (splits is None):
        raise SettingError("Give a study either data to split, or splits of your own.")
    models = None if options.models is None else labelled_models(options.models)
    reference = None
    if options.reference is not None:
        label, with_reference = find_reference(options.reference, models or {})
        reference = label, with_reference[label]
    paths = [] if data is None else paths_of(data)
    options.folder.refuse_to_overwrite(paths, (models or {}).values())

    plans = []
    contests = {}
    for data_set in _data_sets(data, splits, options):
        plan = Plan(
            data=data_set.embedded(options.encoder, options.device, options.progress),
            protocol=options.protocol,
            budget=options.tune,
            device=options.device,
            scoring=options.scoring,
            callers_models=models,
            reference=reference,
            min_training_rows=options.min_training_rows,
        )
        with _naming_the_data_set(data_set.name):
            if options.entrants is not None:
                contests[data_set.name] = Contest(plan, options.entrants, SplitSpec())
            for each in under_recipe(studies, options.recipe):
                plan.add_study(each)
        plans.append(plan)

    options.folder.begin(plans)
    experiments = [experiment for plan in plans for experiment in plan.experiments]
    options.place.run(experiments, options.folder.trial_store(), progress=options.progress)

    tables = [table for plan in plans for table in plan.tables()]
    if contests:
        comparisons = {name: contest.comparison() for name, contest in contests.items()}
        tables = [*tabulate(comparisons).tables, *tables]
    report = Report(
        title=title,
        tables=tables,
        data={plan.data.name: _data_record(plan) for plan in plans},
        protocol=_protocol_record(options),
        runs=[record for plan in plans for record in plan.records()],
    )
    options.folder.finish(plans, report)
    return report


@contextlib.contextmanager
def _naming_the_data_set(name: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{name}: {error}") from None


def _data_sets(
    data: Data | None, splits: Splits | Mapping[str, Splits] | None, options: _Options
) -> list[DataSet]:
    if isinstance(splits, Mapping) and splits:
        return [DataSet.of_splits(str(name), own, options.k_core) for name, own in splits.items()]
    if data is None:
        return [DataSet.of_splits(None, splits, options.k_core)]
    data_sets = []
    for name, reviews in named_reviews(data, options.reading).items():
        if options.progress and paths_of(data):
            print(printable(f"{name}: {reviews.reading}"), file=sys.stderr)
        with _naming_the_data_set(name):
            data_sets.append(DataSet.of(str(name), reviews, options.k_core))
    return data_sets


def _data_record(plan: Plan) -> dict[str, Any]:
    return plan.data.record() | {"steps": list(plan.reviews.protocol)}


def _protocol_record(options: _Options) -> dict[str, Any]:
    protocol = options.protocol
    record: dict[str, Any] = {"seeds": protocol.seeds, "tune": options.tune, "split": protocol.kind}
    record["recipe"] = options.recipe
    if protocol.n_folds:
        record["folds"] = protocol.n_folds
    if options.scoring.metrics:
        record["metrics"] = list(map(str, options.scoring.metrics))
        record["min_rating"] = options.scoring.min_rating
    return record
