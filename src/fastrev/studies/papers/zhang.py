"""The experiments of Zhang et al. (2016), the paper of CMLE.

Their protocol splits plain rows 7:1:2, with no regard for twins, and keeps only the users and items
that have enough training rows. Models have K = 40 factors, and predictions are not clipped.
"""

from collections.abc import Collection, Mapping
from typing import Any

from fastrev.core.model import Model
from fastrev.core.registry import model_class
from fastrev.evaluation.paired import paired_t_test
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.papers.published import ZHANG_MODELS, zhang_figures
from fastrev.studies.plan import MakeTables, Plan
from fastrev.studies.report.table import SQUARED_POINTS, Plot, Row, Table
from fastrev.studies.runs import Runs, intervals_note, means_note

_SPLIT = SplitSpec(fractions=(0.7, 0.1, 0.2), group_twins=False)
_PROTOCOL = {"clip": False, "n_factors": 40}
# Shorter reviews are dropped. The threshold is ours, not the paper's.
_MIN_WORDS = 3
_ALPHAS = 0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0
_PAPERS_ALPHA = 0.1

_FIGURE_COLUMNS = ["Test MSE", "Test MAE", "MSE - CMLE", "95% from", "to", "p"]
_UNIT = f"MAE in rating points; MSE and its differences in {SQUARED_POINTS}"


def _add_model(plan: Plan, label: str, model: Model, **varied: Any) -> Runs:
    """Ask for a model under the paper's protocol, with any settings that the study varies."""
    spec = _SPLIT._replace(
        min_words=_MIN_WORDS if plan.reviews.has_text else 0,
        min_training_rows=plan.min_training_rows,
    )
    return plan.add_runs(label, model, spec, protocol=_PROTOCOL, varied=varied)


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
    return len(runs.experiments) > 1 and runs.design.is_random


def _against_cmle(runs: Runs, cmle: Runs) -> Row:
    """The mean difference in test MSE from CMLE, the two ends of its interval, and the p-value."""
    has_figures = not (runs.problem or cmle.problem)
    differences = runs.mse_minus(cmle) if has_figures else []
    if not any(differences):  # which is so for CMLE itself too
        return [None, None, None, None]
    estimate = runs.estimate(minus=cmle)
    p_value = paired_t_test(differences) if _has_papers_test(runs) else estimate.p_value
    return [*estimate.interval(), p_value]


def _row(label: str, runs: Runs, cmle: Runs) -> Row:
    return [label, runs.mean_mse(), runs.mean_mae(), *_against_cmle(runs, cmle)]


def _notes(all_runs: Collection[Runs]) -> list[str]:
    notes = [means_note(all_runs), intervals_note(all_runs)]
    if any(map(_has_papers_test, all_runs)):
        notes.append(
            "p is the paper's paired t-test. It ignores that splits share rows; the interval does "
            "not."
        )
    return notes


def table_1(plan: Plan) -> MakeTables:
    """Table 1: each model's MSE and MAE, tested against CMLE, beside any published figures."""
    models = plan.models(ZHANG_MODELS)
    by_label = {label: _add_model(plan, label, model) for label, model in models.items()}
    cmle_label = plan.reference[0] if plan.reference else _cmle_label(models)
    cmle = Runs() if cmle_label is None else by_label[cmle_label]
    return lambda: [_errors_table(plan, by_label, cmle)]


def _errors_table(plan: Plan, by_label: dict[str, Runs], cmle: Runs) -> Table:
    columns = ["Model", *_FIGURE_COLUMNS]
    if plan.reference and cmle.experiments:
        columns[columns.index("MSE - CMLE")] = f"MSE - {cmle.experiments[0].title}"
    rows = {label: _row(label, runs, cmle) for label, runs in by_label.items()}
    notes = _notes(by_label.values())
    published = zhang_figures(plan.reviews)
    if published is not None:
        columns += ["Published MSE", "Published MAE"]
        for label, row in rows.items():
            row += [published.mse.get(label), published.mae.get(label)]
        notes.append(f"The published figures are for {published.data_set}.")
    return Table(
        name="zhang-table",
        title="Zhang et al.'s Table 1 (mf is their BMF)",
        columns=columns,
        rows=list(rows.values()),
        notes=notes,
        unit=_UNIT,
    )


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

    def table(name: str, title: str, by_strategy: dict[str, Runs]) -> Table:
        return Table(
            name=name,
            title=title,
            columns=["Strategy", *_FIGURE_COLUMNS],
            rows=[_row(strategy, runs, full) for strategy, runs in by_strategy.items()],
            notes=_notes(by_strategy.values()),
            plot=Plot("Test MSE", n_series=1, joined=False),
            unit=_UNIT,
        )

    return lambda: [
        table("ablation-review-vectors", "CMLE by source of review vectors", by_vectors),
        table("ablation-projection", "CMLE by link from reviews to ids", by_link),
    ]


def alpha_sweep(plan: Plan) -> MakeTables:
    """Figure 5: CMLE at several values of alpha, the weight of its text."""
    by_alpha = {alpha: _add_cmle(plan, f"cmle alpha={alpha}", alpha=alpha) for alpha in _ALPHAS}
    return lambda: [_alpha_table(plan, by_alpha)]


def _alpha_table(plan: Plan, by_alpha: dict[float, Runs]) -> Table:
    reference = by_alpha[_PAPERS_ALPHA]
    reference_note = (
        f"Differences are from the paper's alpha of {_PAPERS_ALPHA}. "
        "Alpha 0 is MF at CMLE's settings."
    )
    return Table(
        name="alpha",
        title="CMLE by alpha",
        columns=["alpha", *_FIGURE_COLUMNS],
        rows=[_row(f"{alpha:g}", runs, reference) for alpha, runs in by_alpha.items()],
        notes=[reference_note, *_notes(by_alpha.values())],
        plot=Plot("Test MSE", n_series=1),
        unit=_UNIT,
    )
