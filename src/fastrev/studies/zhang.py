"""The experiments of Zhang et al. (2016): plain 7:1:2 row splits of warm ids, K=40, unclipped."""

from collections.abc import Iterable, Mapping
from typing import Any

from fastrev.core.model import Model
from fastrev.evaluation.paired import paired_difference, paired_t_test
from fastrev.models.cmle.model import CMLE
from fastrev.studies.designs import Design
from fastrev.studies.plan import Finish, Plan, Runs, means_note
from fastrev.studies.published import ZHANG_MODELS, zhang_figures
from fastrev.studies.report.table import SQUARED_POINTS, Plot, Table, Value

_FRACTIONS, _FEWEST_WORDS = (0.7, 0.1, 0.2), 3
_PROTOCOL = {"clip": False, "n_factors": 40}
_UNIT = f"MAE in rating points; MSE and its differences in {SQUARED_POINTS}"
_ALPHAS = 0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0
_COLUMNS = ["Test MSE", "Test MAE", "MSE - CMLE", "95% from", "to", "p"]
_NOTE = "p is the paper's paired t-test. It ignores that splits share rows; the interval does not."


def _runs(plan: Plan, label: str, model: Model, **varied: Any) -> Runs:
    min_words = _FEWEST_WORDS * plan.reviews.has_text
    design = Design(0, 0, _FRACTIONS, False, min_words, plan.min_training_rows)
    return plan.runs(label, model, design, protocol=_PROTOCOL, varied=varied)


def _cmle_label(models: Mapping[str, Model]) -> str | None:
    """The model that the others are held against: the one named "cmle", or the first CMLE."""
    labels = [label for label, model in models.items() if isinstance(model, CMLE)]
    return "cmle" if "cmle" in labels else next(iter(labels), None)


def _cmle(plan: Plan, label: str, **varied: Any) -> Runs:
    """The caller's CMLE if there is one, but always with the settings that the study varies."""
    chosen = plan.chosen or {}
    given = _cmle_label(chosen)
    return _runs(plan, label, CMLE() if given is None else chosen[given], **varied)


def _row(label: Value, runs: Runs, cmle: Runs) -> list[Value]:
    row = [label, runs.mean(), runs.mean("mae")]
    if runs.problem or cmle.problem or not any(gaps := runs.minus(cmle)):
        return [*row, None, None, None, None]
    return [*row, *paired_difference(gaps, _FRACTIONS[2] / _FRACTIONS[0]), paired_t_test(gaps)]


def _notes(plan: Plan, runs: Iterable[Runs]) -> list[str]:
    return [means_note(plan, runs), _NOTE]


def table(plan: Plan) -> Finish:
    models = plan.models(ZHANG_MODELS)
    by_model = {label: _runs(plan, label, model) for label, model in models.items()}
    cmle = by_model.get(_cmle_label(models) or "", Runs([]))

    def tables() -> list[Table]:
        columns = ["Model", *_COLUMNS]
        rows = [_row(label, runs, cmle) for label, runs in by_model.items()]
        notes = _notes(plan, by_model.values())
        if published := zhang_figures(plan.reviews):
            columns += ["Published MSE", "Published MAE"]
            rows = [[*row, *published[1].get(str(row[0]), (None, None))] for row in rows]
            notes.append(f"The published figures are for {published[0]}.")
        title = "Zhang et al.'s Table 1 (mf is their BMF)"
        return [Table("zhang-table", title, columns, rows, notes, unit=_UNIT)]

    return tables


def ablations(plan: Plan) -> Finish:
    full = _cmle(plan, "cmle", variant="full")
    variants = {
        v: _cmle(plan, f"cmle {v}", variant=v)
        for v in ("random_d", "random_w", "lda", "equivalence")
    }
    figures = {
        ("review-vectors", "CMLE by source of review vectors"): {
            "RandomD": variants["random_d"],
            "RandomW": variants["random_w"],
            "LDA": variants["lda"],
            "Doc2Vec": full,
        },
        ("projection", "CMLE by link from reviews to ids"): {
            "Equivalence": variants["equivalence"],
            "Projection": full,
        },
    }
    plot = Plot("Test MSE", n_series=1, joined=False)
    return lambda: [
        Table(
            f"ablation-{name}",
            title,
            ["Strategy", *_COLUMNS],
            [_row(*x, full) for x in runs.items()],
            _notes(plan, runs.values()),
            plot,
            unit=_UNIT,
        )
        for (name, title), runs in figures.items()
    ]


def alpha_sweep(plan: Plan) -> Finish:
    sweep = {alpha: _cmle(plan, f"cmle alpha={alpha}", alpha=alpha) for alpha in _ALPHAS}

    def tables() -> list[Table]:
        rows = [_row(f"{alpha:g}", runs, sweep[0.1]) for alpha, runs in sweep.items()]
        notes = [
            "Differences are from the paper's alpha of 0.1. Alpha 0 is MF at CMLE's settings.",
            *_notes(plan, sweep.values()),
        ]
        columns, plot = ["alpha", *_COLUMNS], Plot("Test MSE", 1)
        return [Table("alpha", "CMLE by alpha", columns, rows, notes, plot, unit=_UNIT)]

    return tables
