"""The experiments of Sachdeva & McAuley (2020).

Their protocol splits plain rows 80:10:10, with no regard for twins, and does not clip predictions.
"""

import itertools

from fastrev.core.training import ITEMS
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.evaluation.coldness import band_name
from fastrev.evaluation.names import MSE
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.papers.published import SACHDEVA_MODELS, sachdeva_figures
from fastrev.studies.plan import MakeTables, Plan
from fastrev.studies.report.table import SQUARED_POINTS, Plot, Row, Table, Value
from fastrev.studies.runs import Runs, intervals_note, means_note, splits_note
from fastrev.studies.scores import Slice

_SPLIT = SplitSpec(group_twins=False)
_PROTOCOL = {"clip": False}
# A k-core with fewer rows is not run.
_MIN_CORE_ROWS = 100
_SWEPT_CORES = 1, 2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200, 300, 500
_MASKED_SHARES = 0.0, 0.25, 0.5, 0.75, 0.95

RunsByLabel = dict[str, Runs]


def _core_size(reviews: Reviews, k: int) -> int:
    try:
        return len(reviews.k_core(k))
    except DataError:
        return 0


def _has_core(plan: Plan, k: int) -> bool:
    """Whether the k-core has enough rows to be run, and the protocol can split them."""
    return _core_size(plan.reviews, k) >= _MIN_CORE_ROWS and plan.can_split(
        _SPLIT._replace(k_core=k)
    )


def _add_models(
    plan: Plan, k: int, *, first_only: bool = False, masked: float = 0.0
) -> RunsByLabel:
    """Ask for every model on the k-core."""
    if _core_size(plan.reviews, k) == len(plan.reviews):
        k = 0  # the same rows, so the trials can be shared
    spec = _SPLIT._replace(k_core=k, masked=masked)
    return {
        label: plan.add_runs(label, model, spec, first_only=first_only, protocol=_PROTOCOL)
        for label, model in plan.models(SACHDEVA_MODELS).items()
    }


def _add_0_core_and_5_core(plan: Plan) -> dict[int, RunsByLabel]:
    """Ask for every model on both cores, or on one if they are equal or the 5-core is too small."""
    n_rows = _core_size(plan.reviews, 5)
    if n_rows == len(plan.reviews):
        cores = [5]
    elif _has_core(plan, 5):
        cores = [0, 5]
    else:
        cores = [0]
    return {k: _add_models(plan, k) for k in cores}


def table_1(plan: Plan) -> MakeTables:
    """Table 1: each model's test MSE on the 0-core and the 5-core, beside any published one."""
    by_core = _add_0_core_and_5_core(plan)
    has_5_core = 5 in by_core
    return lambda: [_mse_table(plan, k, by_label, has_5_core) for k, by_label in by_core.items()]


def _against(runs: Runs, reference: Runs) -> Row:
    """The mean difference in test MSE from the reference, and the two ends of its interval."""
    if runs is reference or runs.problem or reference.problem:
        return [None, None, None]
    return list(runs.estimate(minus=reference).interval())


def _mse_table(plan: Plan, k: int, by_label: RunsByLabel, has_5_core: bool) -> Table:
    label = plan.reference_or("bias")
    reference = by_label[label]
    title = reference.experiments[0].title if reference.experiments else label
    columns = ["Model", "Test MSE", f"MSE - {title}", "95% from", "to"]
    rows: dict[str, Row] = {
        label: [label, runs.mean_mse(), *_against(runs, reference)]
        for label, runs in by_label.items()
    }
    notes = [means_note(by_label.values()), intervals_note(by_label.values())]
    published = sachdeva_figures(plan.reviews, k)
    if published is not None:
        columns.append("Published MSE")
        for label, row in rows.items():
            row.append(published.mse.get(label))
        notes.append(f"The published figures are for {published.data_set}, from one split.")
    if not has_5_core:
        notes.append(
            f"The 5-core has fewer than {_MIN_CORE_ROWS} rows or cannot be split, and was not run."
        )
    return Table(
        name=f"sachdeva-table-{k}-core",
        title=f"Sachdeva & McAuley's Table 1, {plan.core_name(k)}",
        columns=columns,
        rows=list(rows.values()),
        notes=notes,
        unit=SQUARED_POINTS,
    )


def k_core_sweep(plan: Plan) -> MakeTables:
    """Figure 1: test MSE on ever denser k-cores, on one split."""
    sparsest, *denser = _swept_cores(plan.reviews)
    cores = [sparsest, *(k for k in denser if _has_core(plan, k))]
    by_core = {k: _add_models(plan, k, first_only=True) for k in cores}
    return lambda: _k_core_tables(by_core)


def _swept_cores(reviews: Reviews) -> list[int]:
    """Rising values of k, up to the last that leaves enough rows. Of equal cores, the largest k."""

    def is_large_enough(k: int) -> bool:
        return k == 1 or _core_size(reviews, k) >= _MIN_CORE_ROWS

    cores = list(itertools.takewhile(is_large_enough, _SWEPT_CORES))
    densest = cores[-1]
    while is_large_enough(densest + 1):
        densest += 1
    largest_k_by_size = {_core_size(reviews, k): k for k in [*cores, densest]}
    return list(largest_k_by_size.values())


def _k_core_tables(by_core: dict[int, RunsByLabel]) -> list[Table]:
    mse_rows: list[Row] = []
    relative_rows: list[Row] = []
    notes = ["One split. Cores that equal a larger one are left out."]
    for k, by_label in by_core.items():
        all_runs = by_label.values()
        mse_rows.append([k, *(runs.mean_mse() for runs in all_runs)])
        relative_rows.append([k, *(runs.percent_above(by_label["bias"]) for runs in all_runs)])
        notes.append(f"At k={k}: {splits_note(all_runs)}")
    labels = list(by_core[min(by_core)])
    mse_table = Table(
        name="k-core",
        title="Test MSE by k-core",
        columns=["k", *labels],
        rows=mse_rows,
        notes=notes,
        plot=Plot("Test MSE"),
        unit=SQUARED_POINTS,
    )
    relative_table = Table(
        name="k-core-relative",
        title="Test MSE above Bias's by k-core, in percent",
        columns=["k", *labels],
        rows=relative_rows,
        notes=["The fits are those of the table of test MSE by k-core."],
        plot=Plot("% above Bias"),
        unit="percent of Bias's test MSE",
    )
    return [mse_table, relative_table]


def coldness(plan: Plan) -> MakeTables:
    """Figure 2: the gain on Bias, in doubling bands of the item's number of training rows."""
    by_core = _add_0_core_and_5_core(plan)
    return lambda: [_coldness_table(plan, k, by_label) for k, by_label in by_core.items()]


def _gain(runs: Runs, bias: Runs, where: Slice) -> Value:
    """Bias's test MSE less the model's, over a slice's rows in all the runs."""
    return runs.problem or bias.scores.slice_estimate(MSE, where, minus=runs.scores).mean


def _coldness_table(plan: Plan, k: int, by_label: RunsByLabel) -> Table:
    bias = by_label["bias"]
    sizes = {} if bias.problem else bias.scores.slice_sizes(MSE, ITEMS)
    others = {label: runs for label, runs in by_label.items() if label != "bias"}
    rows: list[Row] = [
        [band_name(where.band), *(_gain(runs, bias, where) for runs in others.values())]
        for where in sizes
    ]
    band_sizes = ", ".join(f"{size:,}" for size in sizes.values())
    return Table(
        name=f"coldness-{k}-core",
        title=f"Improvement on Bias by item coldness, {plan.core_name(k)}",
        columns=["Item's training rows", *others],
        rows=rows,
        notes=[
            f"Higher is better. Test rows in each band, over all splits: {band_sizes}.",
            splits_note(by_label.values()),
        ],
        plot=Plot("Bias's MSE - the model's"),
        unit=f"{SQUARED_POINTS}, as Bias's test MSE less the model's",
    )


def masking(plan: Plan) -> MakeTables:
    """Figure 3: test MSE as more training reviews are blanked, on one split."""
    k = 5 if _has_core(plan, 5) else 0
    by_share = {
        share: _add_models(plan, k, first_only=True, masked=share) for share in _MASKED_SHARES
    }
    return lambda: [_masking_table(plan, k, by_share)]


def _masking_table(plan: Plan, k: int, by_share: dict[float, RunsByLabel]) -> Table:
    unmasked = by_share[0.0]
    rows: list[Row] = [
        [round(100 * share), *(runs.mean_mse() for runs in by_label.values())]
        for share, by_label in by_share.items()
    ]
    notes = ["One split. Blanked reviews keep their ratings.", splits_note(unmasked.values())]
    if not (plan.reviews.has_text or plan.reviews.has_vectors):
        notes.append("There is no text to blank, so one fit stands at every level.")
    return Table(
        name="masking",
        title=f"Test MSE with training reviews blanked, {plan.core_name(k)}",
        columns=["% blanked", *unmasked],
        rows=rows,
        notes=notes,
        plot=Plot("Test MSE"),
        unit=SQUARED_POINTS,
    )


def hit_rate(plan: Plan) -> MakeTables:
    """Table 2: each model's HR@1 beside its test MSE."""
    by_core = _add_0_core_and_5_core(plan)
    return lambda: [_hit_rate_table(plan, k, by_label) for k, by_label in by_core.items()]


def _hit_rate_row(label: str, runs: Runs) -> Row:
    if runs.problem:
        return [label, runs.problem, None, None]
    n_users = sum(outcome.hit_users for outcome in runs.outcomes)
    n_hits = sum(outcome.hit_users * outcome.hit_rate for outcome in runs.outcomes)
    percent = 100 * n_hits / n_users if n_users else "no users"
    return [label, runs.mean_mse(), percent, n_users]


def _hit_rate_table(plan: Plan, k: int, by_label: RunsByLabel) -> Table:
    who_counts = (
        "A user counts once in each split whose test rows hold a top rating and five lower ones of "
        "theirs. Chance is 16.7%."
    )
    return Table(
        name=f"hit-rate-{k}-core",
        title=f"Hit rate, {plan.core_name(k)}",
        columns=["Model", "Test MSE", "HR@1 (%)", "Users"],
        rows=[_hit_rate_row(label, runs) for label, runs in by_label.items()],
        notes=[who_counts, splits_note(by_label.values())],
        unit=f"MSE in {SQUARED_POINTS}, and HR@1 in percent of the users",
    )
