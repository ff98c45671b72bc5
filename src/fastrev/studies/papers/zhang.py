"""The experiments of Zhang et al. (2016), the paper of CMLE.

Their protocol splits plain rows 7:1:2, with no regard for twins, and keeps only the users and items
that have enough training rows. Models have K = 40 factors, and predictions are not clipped.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.evaluation.names import MAE, MSE
from fastrev.evaluation.paired import paired_t_test
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.papers.published import ZHANG_MODELS, zhang_figures
from fastrev.studies.papers.side_by_side import recipes_table
from fastrev.studies.plan import MakeTables, Plan
from fastrev.studies.report.grid import Column
from fastrev.studies.report.marks import difference_cells, judged
from fastrev.studies.report.plots import Curves, Dots, Panel, Point
from fastrev.studies.report.score import Score, Value
from fastrev.studies.report.summary import Summary, unit_of
from fastrev.studies.report.table import Row, Table
from fastrev.studies.runs import Runs, intervals_note, splits_note
from fastrev.studies.scored import difference_layout, results_of, titles_of

PAPER = "zhang2016"

_SPLIT = SplitSpec(fractions=(0.7, 0.1, 0.2), group_twins=False)
_PROTOCOL = {"clip": False, "n_factors": 40}
# Shorter reviews are dropped. The threshold is ours, not the paper's.
_MIN_WORDS = 3
_ALPHAS = 0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0
_PAPERS_ALPHA = 0.1
# For the figure only. Tables are printed too, and Windows' usual encoding has no Greek.
_ALPHA = "\N{GREEK SMALL LETTER ALPHA}"


def _add_model(plan: Plan, label: str, model: Model, **varied: Any) -> Runs:
    """Ask for a model under the paper's protocol, with any settings that the study varies."""
    spec = _SPLIT._replace(
        min_words=_MIN_WORDS if plan.reviews.has_text else 0,
        min_training_rows=plan.min_training_rows,
    )
    return plan.add_runs(label, model, spec, paper=PAPER, protocol=_PROTOCOL, varied=varied)


def _cmle_label(models: Mapping[str, Model]) -> str | None:
    """The model that the others are held against: the CMLE labelled "cmle", or the first CMLE."""
    labels = [label for label, model in models.items() if isinstance(model, model_class("cmle"))]
    if not labels:
        return None
    return "cmle" if "cmle" in labels else labels[0]


def _add_cmle(plan: Plan, label: str, **varied: Any) -> Runs:
    """Ask for the caller's CMLE or else a default one, with the settings that the study varies."""
    callers_models = plan.callers_models or {}
    callers_label = _cmle_label(callers_models)
    model = model_class("cmle")() if callers_label is None else callers_models[callers_label]
    return _add_model(plan, label, model, **varied)


def _has_papers_test(runs: Runs) -> bool:
    """The paper's t-test is over several random splits, and means nothing for other runs."""
    return len(runs.experiments) > 1 and runs.specs[0].kind == "random"


def _test_cells(cell: Value, runs: Runs, reference: Runs) -> Row:
    """The difference in test MSE from the reference, the two ends of its interval, and p."""
    if not isinstance(cell, Score) or cell.difference is None:
        return [None] * 4
    differences = runs.mse_minus(reference)
    if not any(differences):
        return [None] * 4
    p_value = paired_t_test(differences) if _has_papers_test(runs) else cell.p_value
    return [*difference_cells(cell), p_value]


def _errors_table(
    plan: Plan,
    by_label: Mapping[str, Runs],
    reference: str,
    *,
    name: str,
    title: str,
    heading: str,
    titles: Mapping[str, str],
    reference_title: str = "CMLE",
) -> Table:
    """The MSE and MAE of each model or variant, tested against the one labelled `reference`."""
    results = [results_of(plan.data.name, by_label, metric, reference) for metric in (MSE, MAE)]
    mse, mae = (judged(each.cells, each.metric) for each in results)
    theirs = by_label.get(reference, Runs())
    layout = difference_layout(MSE, reference_title) | {"p": Column("p", kind="p")}
    notes = Summary(results, {reference: reference_title}).notes()
    if any(map(_has_papers_test, by_label.values())):
        notes.append(
            "The column p is the paper's t-test of the MSE, which ignores that splits share rows; "
            "the marks and the interval do not."
        )
    return Table(
        name=name,
        title=title,
        columns=[heading, "Test MSE", "Test MAE", *layout],
        rows=[
            [label, mse[label], mae[label], *_test_cells(mse[label], runs, theirs)]
            for label, runs in by_label.items()
        ],
        notes=notes,
        unit=unit_of([MSE, MAE]),
        details=[splits_note(by_label.values()), intervals_note(by_label.values())],
        titles=titles,
        layout=layout,
        results=results,
    )


def _errors_by_label(table: Table) -> dict[str, Score]:
    return {str(label): mse for label, mse, *_ in table.rows if isinstance(mse, Score)}


def table_1(plan: Plan) -> MakeTables:
    """Table 1: each model's MSE and MAE, tested against CMLE, beside any published figures."""
    by_label = _add_models(plan)
    return lambda: [_models_table(plan, by_label, _reference(plan))]


def both_recipes(plan: Plan) -> MakeTables:
    """Table 1's MSE under fastrev's defaults and under the paper's recipe, side by side."""
    default = _add_models(plan)
    paper = _add_models(plan.with_papers_recipes())
    return lambda: [recipes_table(default, paper, _reference(plan), name="zhang-recipes")]


def _add_models(plan: Plan) -> dict[str, Runs]:
    models = plan.models(ZHANG_MODELS)
    return {label: _add_model(plan, label, model) for label, model in models.items()}


def _reference(plan: Plan) -> str:
    return plan.reference_or(_cmle_label(plan.models(ZHANG_MODELS)) or "")


def _models_table(plan: Plan, by_label: dict[str, Runs], reference: str) -> Table:
    titles = titles_of(by_label)
    table = _errors_table(
        plan,
        by_label,
        reference,
        name="zhang-table",
        title="Test errors as in Zhang et al.'s Table 1",
        heading="Model",
        titles=titles,
        reference_title=titles[reference] if plan.reference else "CMLE",
    )
    columns = list(table.columns)
    rows = [list(row) for row in table.rows]
    notes = [*table.notes, "MF is the paper's BMF."] if "mf" in by_label else list(table.notes)
    published = zhang_figures(plan.reviews)
    if published is not None:
        columns += ["Published MSE", "Published MAE"]
        for label, row in zip(by_label, rows, strict=True):
            row += [published.mse.get(label), published.mae.get(label)]
        notes.append(f"The published figures are for {published.data_set}.")
    plot = Summary(table.results, titles).differences_plot()
    return dataclasses.replace(table, columns=columns, rows=rows, notes=notes, plot=plot)


def ablations(plan: Plan) -> MakeTables:
    """The two ablations: CMLE with other review vectors, and without its projection level."""
    full = _add_cmle(plan, "cmle", variant="full")

    def add_variant(variant: str) -> Runs:
        return _add_cmle(plan, f"cmle {variant}", variant=variant)

    # The keys are the paper's names for the strategies.
    by_vectors = {
        "RandomD": add_variant("random_d"),
        "RandomW": add_variant("random_w"),
        "LDA": add_variant("lda"),
        "Doc2Vec": full,
    }
    by_link = {"Equivalence": add_variant("equivalence"), "Projection": full}

    return lambda: [
        _ablation_table(plan, "review-vectors", "source of review vectors", by_vectors, "Doc2Vec"),
        _ablation_table(plan, "projection", "link from reviews to ids", by_link, "Projection"),
    ]


def _ablation_table(
    plan: Plan, name: str, varied: str, by_strategy: dict[str, Runs], full: str
) -> Table:
    """`full` is the strategy that CMLE itself has."""
    table = _errors_table(
        plan,
        by_strategy,
        full,
        name=f"ablation-{name}",
        title=f"CMLE by {varied}",
        heading="Strategy",
        titles={},
    )
    errors = _errors_by_label(table)
    notes = [*table.notes, f"CMLE itself uses {full}."]
    if full not in errors:
        return dataclasses.replace(table, notes=notes, results=())
    level = float(errors[full])
    points = [Point.paired(strategy, error) for strategy, error in errors.items()]
    plot = Dots(
        title=table.title,
        note=f"A bar is the 95% interval of the difference from {full}.",
        value_label="Test MSE",
        panels={"": Panel(points, level, line=level)},
        variants_of="cmle",
    )
    return dataclasses.replace(table, notes=notes, plot=plot, results=())


def alpha_sweep(plan: Plan) -> MakeTables:
    """Figure 5: CMLE at several values of alpha, the weight of its text."""
    by_alpha = {alpha: _add_cmle(plan, f"cmle alpha={alpha}", alpha=alpha) for alpha in _ALPHAS}
    return lambda: [_alpha_table(plan, by_alpha)]


def _alpha_table(plan: Plan, by_alpha: dict[float, Runs]) -> Table:
    table = _errors_table(
        plan,
        {f"{alpha:g}": runs for alpha, runs in by_alpha.items()},
        f"{_PAPERS_ALPHA:g}",
        name="alpha",
        title="CMLE by alpha, the weight of its text",
        heading="alpha",
        titles={"alpha": "Alpha", "cmle": "CMLE"},
    )
    errors = _errors_by_label(table)
    plot = Curves(
        title=table.title,
        note=f"A bar is the 95% interval of the difference from {_ALPHA}={_PAPERS_ALPHA}.",
        value_label="Test MSE",
        points=[Point.paired("cmle", error, x=float(alpha)) for alpha, error in errors.items()],
        x_label=_ALPHA,
        level=float(max(errors.values(), default=0.0)),
    )
    note = f"CMLE itself has the paper's alpha of {_PAPERS_ALPHA}. At 0 it is MF at its settings."
    return dataclasses.replace(table, notes=[*table.notes, note], plot=plot, results=())
