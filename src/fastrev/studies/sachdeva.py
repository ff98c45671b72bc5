"""The experiments of Sachdeva & McAuley (2020): plain 80:10:10 row splits, unclipped."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from fastrev.data.reviews import Reviews
from fastrev.errors import DataError
from fastrev.evaluation.paired import paired_difference
from fastrev.studies.designs import Design
from fastrev.studies.plan import Finish, Plan, Runs, means_note, splits_note
from fastrev.studies.published import SACHDEVA_MODELS, sachdeva_figures
from fastrev.studies.report.table import SQUARED_POINTS, Plot, Table, Value

_FEWEST_ROWS = 100
_SWEPT_CORES = 1, 2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200, 300, 500
_MASKED = 0.0, 0.25, 0.5, 0.75, 0.95


def _core_size(reviews: Reviews, k: int) -> int:
    try:
        return len(reviews.k_core(k))
    except DataError:
        return 0


def _runs(plan: Plan, k: int, seeds: Sequence[int] = (), masked: float = 0.0) -> dict[str, Runs]:
    whole = _core_size(plan.reviews, k) == len(plan.reviews)
    design = Design(k_core=0 if whole else k, group_twins=False, masked=masked)
    return {
        label: plan.runs(label, model, design, seeds, protocol={"clip": False})
        for label, model in plan.models(SACHDEVA_MODELS).items()
    }


def _cores(plan: Plan) -> dict[int, dict[str, Runs]]:
    """The 0-core and the 5-core, or the one of them that is distinct and not all but empty."""
    size = _core_size(plan.reviews, 5)
    cores = [5] if size == len(plan.reviews) else [0, 5] if size >= _FEWEST_ROWS else [0]
    return {k: _runs(plan, k) for k in cores}


def _against_bias(runs: Runs, bias: Runs) -> list[Value]:
    if runs is bias or runs.problem or bias.problem:
        return [None] * 3
    return list(paired_difference(runs.minus(bias), 1 / 8))


def table(plan: Plan) -> Finish:
    cores = _cores(plan)

    def tables() -> Iterator[Table]:
        for k, by_model in cores.items():
            columns = ["Model", "Test MSE", "MSE - Bias", "95% from", "to"]
            rows = [
                [label, r.mean(), *_against_bias(r, by_model["bias"])]
                for label, r in by_model.items()
            ]
            notes = [means_note(plan, by_model.values())]
            if published := sachdeva_figures(plan.reviews, k):
                columns.append("Published MSE")
                rows = [[*row, published[1].get(str(row[0]))] for row in rows]
                notes.append(f"The published figures are for {published[0]}, from one split.")
            if 5 not in cores:
                notes.append(f"The 5-core has fewer than {_FEWEST_ROWS} rows, and was not run.")
            yield Table(
                f"sachdeva-table-{k}-core",
                f"Sachdeva & McAuley's Table 1, {plan.core_name(k)}",
                columns,
                rows,
                notes,
                unit=SQUARED_POINTS,
            )

    return lambda: list(tables())


def k_core_sweep(plan: Plan) -> Finish:
    def roomy(k: int) -> bool:
        return k == 1 or _core_size(plan.reviews, k) >= _FEWEST_ROWS

    ks = list(itertools.takewhile(roomy, _SWEPT_CORES))
    ks.append(list(itertools.takewhile(roomy, itertools.count(ks[-1])))[-1])
    distinct = {_core_size(plan.reviews, k): k for k in ks}
    sweep = {k: _runs(plan, k, plan.seeds[:1]) for k in distinct.values()}
    labels, note = list(sweep[ks[-1]]), "One split. Cores that equal a larger one are left out."

    def tables() -> list[Table]:
        errors: list[list[Value]] = [
            [k, *(r.mean() for r in runs.values())] for k, runs in sweep.items()
        ]
        gaps: list[list[Value]] = [
            [k, *(r.percent_above(runs["bias"]) for r in runs.values())]
            for k, runs in sweep.items()
        ]
        notes = [note, *(f"At k={k}: {splits_note(runs.values())}" for k, runs in sweep.items())]
        return [
            Table(
                "k-core",
                "Test MSE by k-core",
                ["k", *labels],
                errors,
                notes,
                Plot("Test MSE"),
                unit=SQUARED_POINTS,
            ),
            Table(
                "k-core-relative",
                "Test MSE above Bias's by k-core, in percent",
                ["k", *labels],
                gaps,
                ["The fits are those of the table of test MSE by k-core."],
                Plot("% above Bias"),
                unit="percent of Bias's test MSE",
            ),
        ]

    return tables


def _gains_by_coldness(runs: Runs, bias: Runs, counts: np.ndarray) -> list[Value]:
    if problem := runs.problem or bias.problem:
        return [problem] * len(counts)
    gains = np.zeros(len(counts))
    for ours, theirs in zip(runs.outcomes, bias.outcomes, strict=True):
        gains[: len(ours.coldness_rows)] += np.subtract(
            theirs.coldness_errors, ours.coldness_errors
        )
    return list((gains / np.maximum(counts, 1)).tolist())


def coldness(plan: Plan) -> Finish:
    cores = _cores(plan)

    def tables() -> Iterator[Table]:
        for k, by_model in cores.items():
            bias, others = by_model["bias"], {n: r for n, r in by_model.items() if n != "bias"}
            by_seed = [outcome.coldness_rows for outcome in bias.outcomes]
            counts = np.array([sum(n) for n in itertools.zip_longest(*by_seed, fillvalue=0)], int)
            gains = [_gains_by_coldness(runs, bias, counts) for runs in others.values()]
            bands = {
                n: str(n) if n < 2 else f"{2 ** (n - 1)}-{2**n - 1}" for n in np.flatnonzero(counts)
            }
            rows: list[list[Value]] = [
                [band, *(gain[n] for gain in gains)] for n, band in bands.items()
            ]
            sizes = ", ".join(f"{counts[n]:,}" for n in bands)
            notes = [
                f"Higher is better. Test rows in each band, over all splits: {sizes}.",
                splits_note(by_model.values()),
            ]
            title = f"Improvement on Bias by item coldness, {plan.core_name(k)}"
            yield Table(
                f"coldness-{k}-core",
                title,
                ["Item's training rows", *others],
                rows,
                notes,
                Plot("Bias's MSE - the model's"),
                unit=f"{SQUARED_POINTS}, as Bias's test MSE less the model's",
            )

    return lambda: list(tables())


def masking(plan: Plan) -> Finish:
    k = 5 if _core_size(plan.reviews, 5) >= _FEWEST_ROWS else 0
    levels = {share: _runs(plan, k, plan.seeds[:1], share) for share in _MASKED}

    def tables() -> list[Table]:
        rows: list[list[Value]] = [
            [round(100 * share), *(r.mean() for r in runs.values())]
            for share, runs in levels.items()
        ]
        title = f"Test MSE with training reviews blanked, {plan.core_name(k)}"
        notes = ["One split. Blanked reviews keep their ratings.", splits_note(levels[0].values())]
        if not plan.reviews.has_text:
            notes.append("There is no text to blank, so one fit stands at every level.")
        columns = ["% blanked", *levels[0]]
        return [
            Table("masking", title, columns, rows, notes, Plot("Test MSE"), unit=SQUARED_POINTS)
        ]

    return tables


def hit_rate(plan: Plan) -> Finish:
    cores = _cores(plan)

    def row(label: str, runs: Runs) -> list[Value]:
        users = sum(outcome.hit_users for outcome in runs.outcomes)
        hits = sum(outcome.hit_users * outcome.hit_rate for outcome in runs.outcomes)
        if runs.problem:
            return [label, runs.problem, None, None]
        return [label, runs.mean(), 100 * hits / users if users else "no users", users]

    notes = [
        "A user counts once in each split whose test rows hold a top rating and five lower ones of "
        "theirs. Chance is 16.7%."
    ]
    columns = ["Model", "Test MSE", "HR@1 (%)", "Users"]
    return lambda: [
        Table(
            f"hit-rate-{k}-core",
            f"Hit rate, {plan.core_name(k)}",
            columns,
            [row(*x) for x in runs.items()],
            [*notes, splits_note(runs.values())],
            unit=f"MSE in {SQUARED_POINTS}, and HR@1 in percent of the users",
        )
        for k, runs in cores.items()
    ]
