"""`fastrev.compare`: fits several models on the same splits, and compares each with a reference."""

from collections.abc import Iterable, Sequence

from fastrev._utils.files import Pathlike
from fastrev._utils.settings import Flag
from fastrev.data.reviews import Reviews
from fastrev.data.splits import DEFAULT_FRACTIONS, checked_fractions
from fastrev.errors import DataError, DivergenceError, SettingError, StudyError
from fastrev.evaluation.names import MetricNames
from fastrev.studies.arguments import Models
from fastrev.studies.comparison import Comparison
from fastrev.studies.contest import Contest
from fastrev.studies.data_sets import DataSet, Splits
from fastrev.studies.engine.in_turn import run_in_turn
from fastrev.studies.engine.places import Place
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.trials import TrialStore
from fastrev.studies.engine.tuning import Budget, check_budget
from fastrev.studies.entrants import Entrants
from fastrev.studies.out_folder import OutFolder
from fastrev.studies.plan import Plan
from fastrev.studies.protocol import Protocol
from fastrev.studies.tabulate import tabulate

# Keeping the splits saves making each one twice, and this many rows take about 200 MB.
_ROWS_TO_KEEP = 6_000_000


def compare(
    reviews: Reviews | None = None,
    models: Models | None = None,
    seeds: int | Iterable[int] | None = None,
    *,
    split: str = "random",
    splits: Splits | None = None,
    folds: int | None = None,
    fractions: Sequence[float] = DEFAULT_FRACTIONS,
    group_twins: bool = True,
    metrics: MetricNames | None = None,
    min_rating: float | None = None,
    reference: str | None = None,
    tune: Budget = 1,
    name: str | None = None,
    out: Pathlike | None = None,
    export: str | None = None,
    workers: int = 1,
    ray: str | None = None,
    n_threads: int | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Comparison:
    """Fit models on the same splits, and compare each one with a reference.

    A *run* is one fit of each model on one split into training, validation and test rows. The
    validation rows choose the epoch and, with `tune`, the settings. By default the fits run one at
    a time in the calling process, so nothing disturbs their timing.

    Parameters
    ----------
    reviews : Reviews, optional
        The data set. Leave it out if you give `splits`.
    models : str, list or dict, optional
        Names joined by commas, such as `"mf,hft"`; a list of names and unfitted models; or a dict
        from labels to either, which can hold variants of one model. A model of your own needs only
        `fit` and `predict`, and its name is `"module:Class"`. The baseline is always added, under
        the label `"bias"` for rating errors and `"popular"` for ranking metrics. For rating errors
        the default is MF, with HFT and CMLE if there is text, and Blend if there are vectors. For
        ranking metrics it is Ranker and, up to 20,000 items, EASE. The objects that you pass are
        not changed.
    seeds : int or iterable of int, optional
        The number of seeds, which count from 0, or the seeds themselves. A run's seed is every
        model's `random_state`. Each seed also draws a random split, or a set of folds. Any other
        split is fixed, and each seed fits the models on it again. The default is 5 for random
        splits, and otherwise 1.
    split : {"random", "time", "last", "k-fold"}, default "random"
        How the rows are split: as by `Reviews.split`, `split_by_time`, `leave_last_out` or
        `k_fold`.
    splits : list of tuple of Reviews, optional
        Splits of your own, each as (train, validation, test). For (train, test), a ninth of the
        training rows serve for validation. They are audited for pairs and twins that two parts
        share, which gives a `DataWarning`, and are used as they are.
    folds : int, optional
        The number of folds for `"k-fold"`. The default is 5.
    fractions : sequence of float, default (0.8, 0.1, 0.1)
        The shares of training, validation and test rows in a random split or one by time. They are
        scaled to sum to 1.
    group_twins : bool, default True
        Whether twins, which are rows in which one user repeats a text, stay in one part of a
        split. If they do not, a test row's review can appear in training.
    metrics : str or list of str, optional
        Names such as `"ndcg@10"` and `"mae"`, as for `evaluate`. The main metric, which tuning
        goes by and whose difference the table shows, is the first ranking metric or else the
        first. The default is MSE and MAE. It is NDCG@10 and recall@10 if a top-N model is named,
        if the rows have no ratings, or if `min_rating` is given.
    min_rating : float, optional
        The lowest rating that makes a held-out row relevant to a ranking metric. By default every
        row is relevant.
    reference : str, optional
        The label of the model that the others are tested against, or the name of one to add for
        that. The default is the baseline.
    tune : int or "grid", default 1
        The most trials for each model in each run. The first has the model's given settings and
        the others come from its `search_space`, so 1 tunes nothing. `"grid"` tries Sachdeva &
        McAuley's grid instead. Settings that you have changed are never tuned.
    name : str, optional
        The data set's name in tables.
    out : path, optional
        A folder for the same files that a study writes: a page, and the tables and figures in
        several formats. By default nothing is written.
    export : str, optional
        A format such as `"csv"` or `"parquet"`, in which each split's three parts and every test
        row's predictions are written to `out` too.
    workers : int, default 1
        The number of local processes that run fits at once.
    ray : str, optional
        The `"HOST:PORT"` of a running Ray cluster, on which to run the fits.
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
        Each model's mean metrics and their differences from the reference's, with 95% intervals.
        It prints as a table.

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
    StudyError
        If workers die, cannot be reached, or have another version of the code.

    See Also
    --------
    tabulate : Makes one table of models by data sets from several comparisons.
    study : Runs a comparison on several data sets, or the papers' experiments, and can resume.

    Examples
    --------
    ```python
    result = fr.compare(reviews, {"mf": "mf", "wide": fr.MF(n_factors=50)}, seeds=3)
    print(result)
    print(result["wide"].mse_vs_bias)

    result = fr.compare(models=["mf"], splits=[(train, validation, test)], reference="blend")
    print(result["mf"].differences["mse"], result["mf"].p_values["mse"])

    result = fr.compare(reviews, ["ease", "mf"], metrics=["ndcg@10", "map@20"], min_rating=4)
    print(result["ease"]["ndcg@10"], result["ease"].differences["ndcg@10"])
    ```
    """
    protocol = Protocol.chosen(split, seeds, folds, is_given=splits is not None)
    spec = _split_spec(protocol, fractions, group_twins)
    entrants = Entrants.chosen(models, reference, metrics, min_rating)
    check_budget("tune", tune)
    place = _place(workers, ray, n_threads)
    folder = OutFolder.chosen(out, export)
    folder.refuse_to_overwrite([], entrants.named.values())

    if (reviews is None) == (splits is None):
        raise SettingError("Give compare either reviews to split, or splits of your own.")
    if splits is not None:
        data = DataSet.of_splits(name, splits)
    elif isinstance(reviews, Reviews):
        data = DataSet.of(name, reviews)
    else:
        kind = type(reviews).__name__
        raise DataError(f"compare takes Reviews, not {kind}. Pass it through fastrev.read.")

    plan = Plan(
        data=data, protocol=protocol, budget=tune, device=device, rows_to_keep=_ROWS_TO_KEEP
    )
    contest = Contest(plan, entrants, spec, n_threads)
    for label, runs in contest.runs.items():
        if not runs.experiments:
            contest.models[label].check(data.reviews)  # which says what the model lacks
    folder.begin([plan])
    if place is None:
        run_in_turn(plan.experiments, plan.split, progress=progress)
    else:
        place.run(plan.experiments, TrialStore(None), progress=progress)
        _raise_any_failure(contest)

    comparison = contest.comparison()
    if out is not None:
        folder.finish([plan], tabulate(comparison))
    return comparison


def _split_spec(protocol: Protocol, fractions: Sequence[float], group_twins: bool) -> SplitSpec:
    shares = checked_fractions(fractions)
    if len(shares) != 3:
        raise SettingError(f"fractions must be for train, validation and test, not {fractions!r}.")
    if not protocol.takes_fractions and shares != checked_fractions(DEFAULT_FRACTIONS):
        raise SettingError('fractions is only for split="random" and split="time".')
    Flag().check("group_twins", group_twins)
    return SplitSpec(fractions=tuple(shares), group_twins=group_twins)


def _place(workers: int, ray: str | None, n_threads: int | None) -> Place | None:
    """Where the fits run, or None if they run one at a time in this process."""
    if workers == 1 and ray is None:
        return None
    place = Place(None if workers == 1 else workers, ray)
    place.check()
    if n_threads is not None:
        raise SettingError("n_threads is for fits in this process. Workers share out the cores.")
    return place


def _raise_any_failure(contest: Contest) -> None:
    """A worker reports a failure in words. This raises what a fit in this process would have."""
    kinds = {kind.__name__: kind for kind in (DataError, DivergenceError)}
    for label in contest.runs:
        if failure := contest.first_failure(label):
            kind_name, _, cause = failure.partition(": ")
            raise kinds.get(kind_name, StudyError)(f"{label}: {cause}")
