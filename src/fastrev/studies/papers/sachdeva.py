"""The experiments of Sachdeva & McAuley (2020).

Their protocol splits plain rows 80:10:10, with no regard for twins, and does not clip predictions.
"""

import itertools
import statistics
from collections.abc import Callable, Mapping

from fastrev.core.training import ITEMS
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.evaluation.names import MSE
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.papers.published import SACHDEVA_MODELS, sachdeva_figures
from fastrev.studies.papers.side_by_side import recipes_table
from fastrev.studies.plan import MakeTables, Plan
from fastrev.studies.report.grid import MINUS, Column
from fastrev.studies.report.marks import as_score, difference_cells, difference_of, judged
from fastrev.studies.report.plots import Curves, Point
from fastrev.studies.report.score import Score, Value
from fastrev.studies.report.summary import Summary
from fastrev.studies.report.table import SQUARED_POINTS, Row, Table
from fastrev.studies.runs import Runs, intervals_note, splits_note
from fastrev.studies.scored import (
    Band,
    band_titles,
    cell_of,
    coldness_plot,
    difference_layout,
    results_of,
    runs_phrase,
    titles_of,
)
from fastrev.studies.scores import Slice

PAPER = "sachdeva2020"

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
        label: plan.add_runs(
            label, model, spec, first_only=first_only, paper=PAPER, protocol=_PROTOCOL
        )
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


def both_recipes(plan: Plan) -> MakeTables:
    """Table 1 under fastrev's defaults and under the paper's recipe, side by side."""
    default = _add_0_core_and_5_core(plan)
    paper = _add_0_core_and_5_core(plan.with_papers_recipes())
    return lambda: [
        recipes_table(
            default[k],
            paper[k],
            plan.reference_or("bias"),
            name=f"sachdeva-recipes-{k}-core",
            title_ending=f", {plan.core_name(k)}",
        )
        for k in default
    ]


def _mse_table(plan: Plan, k: int, by_label: RunsByLabel, has_5_core: bool) -> Table:
    titles = titles_of(by_label)
    results = results_of(plan.data.name, by_label, MSE, plan.reference_or("bias"))
    summary = Summary([results], titles)
    layout = difference_layout(MSE, titles[results.reference])
    columns = ["Model", "Test MSE", *layout]
    rows: dict[str, Row] = {
        label: [label, cell, *difference_cells(cell)]
        for label, cell in judged(results.cells, MSE).items()
    }
    notes = summary.notes()
    published = sachdeva_figures(plan.reviews, k)
    if published is not None:
        columns.append("Published MSE")
        for label, row in rows.items():
            row.append(published.mse.get(label))
        notes.append(f"The published figures are for {published.data_set}, from one split.")
    details = [splits_note(by_label.values()), intervals_note(by_label.values())]
    if not has_5_core:
        details.append(
            f"The 5-core has fewer than {_MIN_CORE_ROWS} rows or cannot be split, and was not run."
        )
    return Table(
        name=f"sachdeva-table-{k}-core",
        title=f"Test MSE as in Sachdeva & McAuley's Table 1, {plan.core_name(k)}",
        columns=columns,
        rows=list(rows.values()),
        notes=notes,
        plot=summary.differences_plot(f", {plan.core_name(k)}"),
        unit=SQUARED_POINTS,
        details=details,
        titles=titles,
        layout=layout,
        results=[results],
    )


def _mse_rows(by_place: Mapping[int, RunsByLabel]) -> list[Row]:
    """For each place on the x axis, every model's test MSE with its difference from Bias's."""
    return [
        [place, *(cell_of(runs, MSE, by_label["bias"]) for runs in by_label.values())]
        for place, by_label in by_place.items()
    ]


def _points(
    labels: list[str], rows: list[Row], make: Callable[[str, Score, float], Point] = Point.of
) -> list[Point]:
    """A point for each score in rows that begin with their place on the x axis."""
    return [
        make(label, cell, place)
        for place, *cells in rows
        for label, cell in zip(labels, cells, strict=True)
        if isinstance(place, int) and isinstance(cell, Score)
    ]


def _level(points: list[Point]) -> float:
    return max((point.value for point in points), default=0.0)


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


def _percent_above(runs: Runs, bias: Runs) -> Value:
    """The interval is that of the difference, in percent of Bias's test MSE."""
    percent = runs.percent_above(bias)
    gap = difference_of(cell_of(runs, MSE, bias))
    if isinstance(percent, str) or gap is None:
        return percent
    if gap.low is None or gap.high is None:
        return Score(percent)
    scale = 100 / bias.estimate().mean
    return Score(percent, low=scale * gap.low, high=scale * gap.high)


def _k_core_tables(by_core: dict[int, RunsByLabel]) -> list[Table]:
    sparsest = by_core[min(by_core)]
    labels = list(sparsest)
    titles = titles_of(sparsest)
    note = f"Measured on {runs_phrase(sparsest)}. Cores that equal a larger one are left out."
    mse_rows = _mse_rows(by_core)
    mse_points = _points(labels, mse_rows)
    mse_table = Table(
        name="k-core",
        title="Test MSE by k-core",
        columns=["k", *labels],
        rows=mse_rows,
        notes=[note],
        plot=Curves(
            title="Test MSE by k-core",
            note="Bars are 95% intervals.",
            value_label="Test MSE",
            points=mse_points,
            x_label="k",
            x_scale="log",
            level=_level(mse_points),
        ),
        unit=SQUARED_POINTS,
        details=[f"At k={k}: {splits_note(each.values())}" for k, each in by_core.items()],
        titles=titles,
    )
    relative_rows: list[Row] = [
        [k, *(_percent_above(runs, by_label["bias"]) for runs in by_label.values())]
        for k, by_label in by_core.items()
    ]
    relative_table = Table(
        name="k-core-relative",
        title="Test MSE above Bias's by k-core, in percent",
        columns=["k", *labels],
        rows=relative_rows,
        notes=["Below zero is better.", note],
        plot=Curves(
            title="Test MSE relative to Bias's by k-core",
            note="Bars are 95% intervals. Below zero is better.",
            value_label="Test MSE above Bias's (%)",
            points=_points(labels, relative_rows),
            x_label="k",
            x_scale="log",
            level=100,
            baseline="bias",
        ),
        unit="percent of Bias's test MSE",
        titles=titles,
        layout={label: Column(titles[label], decimals=2) for label in labels} | {"bias": None},
    )
    return [mse_table, relative_table]


def coldness(plan: Plan) -> MakeTables:
    """Figure 2: the gain on Bias, in doubling bands of the item's number of training rows."""
    by_core = _add_0_core_and_5_core(plan)
    return lambda: [_coldness_table(plan, k, by_label) for k, by_label in by_core.items()]


def _gain(runs: Runs, bias: Runs, where: Slice) -> Value:
    """Bias's test MSE less the model's, over a slice's rows in all the runs."""
    return runs.problem or as_score(bias.scores.slice_estimate(MSE, where, minus=runs.scores))


def _coldness_table(plan: Plan, k: int, by_label: RunsByLabel) -> Table:
    bias = by_label["bias"]
    titles = titles_of(by_label)
    sizes = {} if bias.problem else bias.scores.slice_sizes(MSE, ITEMS)
    others = {label: runs for label, runs in by_label.items() if label != "bias"}
    bands = [
        Band(where, size, {label: _gain(runs, bias, where) for label, runs in others.items()})
        for where, size in sizes.items()
    ]
    title = f"Improvement on Bias by item coldness, {plan.core_name(k)}"
    band_sizes = "; ".join(f"{size:,}" for size in sizes.values())
    return Table(
        name=f"coldness-{k}-core",
        title=title,
        columns=["Item's training rows", *others],
        rows=[[band.name, *band.differences.values()] for band in bands],
        notes=[
            f"Above zero is better. Test rows in each band, over {runs_phrase(by_label)}: "
            f"{band_sizes}."
        ],
        plot=coldness_plot(
            bands,
            side=ITEMS,
            title=title,
            value_label=f"Bias's MSE {MINUS} the model's",
            baseline="bias",
            level=bias.estimate().mean if bands else 0.0,
        ),
        unit=f"{SQUARED_POINTS}, as Bias's test MSE less the model's",
        details=[splits_note(by_label.values())],
        titles=titles | band_titles(bands),
        layout={label: Column("Gain", titles[label], "difference") for label in others},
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
    rows = _mse_rows({round(100 * share): by_label for share, by_label in by_share.items()})
    points = _points(list(unmasked), rows, Point.paired)
    notes = [f"Measured on {runs_phrase(unmasked)}. Blanked reviews keep their ratings."]
    has_text = plan.reviews.has_text or plan.reviews.has_vectors
    if not has_text:
        notes.append("There is no text to blank, so one fit stands at every level.")
    title = f"Test MSE with training reviews blanked, {plan.core_name(k)}"
    plot = Curves(
        title=title,
        note="A bar is the 95% interval of the difference from Bias.",
        value_label="Test MSE",
        points=points,
        x_label="Training reviews blanked (%)",
        level=_level(points),
    )
    return Table(
        name="masking",
        title=title,
        columns=["% blanked", *unmasked],
        rows=rows,
        notes=notes,
        plot=plot if has_text else None,
        unit=SQUARED_POINTS,
        details=[splits_note(unmasked.values())],
        titles=titles_of(unmasked),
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
    if not n_users:
        return [label, cell_of(runs, MSE), "no users", n_users]
    by_run = [100 * outcome.hit_rate for outcome in runs.outcomes if outcome.hit_users]
    deviation = statistics.stdev(by_run) if len(by_run) > 1 else None
    return [label, cell_of(runs, MSE), Score(100 * n_hits / n_users, deviation=deviation), n_users]


def _hit_rate_table(plan: Plan, k: int, by_label: RunsByLabel) -> Table:
    titles = titles_of(by_label)
    errors = results_of(plan.data.name, by_label, MSE, reference="")
    who_counts = (
        "A user counts once in each run whose test rows hold a top rating and five lower ones of "
        "theirs, and HR@1 is over all of them. Chance is 16.7%."
    )
    return Table(
        name=f"hit-rate-{k}-core",
        title=f"Hit rate, {plan.core_name(k)}",
        columns=["Model", "Test MSE", "HR@1 (%)", "Users"],
        rows=[_hit_rate_row(label, runs) for label, runs in by_label.items()],
        notes=[*Summary([errors], titles).notes(), who_counts],
        unit=f"MSE in {SQUARED_POINTS}, and HR@1 in percent of the users",
        details=[splits_note(by_label.values())],
        titles=titles,
        layout={"HR@1 (%)": Column("HR@1 (%)", decimals=1)},
    )
