"""A comparison as it prints: a heading, a table and footnotes."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastrev._utils.terminal import printable
from fastrev.evaluation.names import Metric
from fastrev.evaluation.paired import Difference
from fastrev.evaluation.scoring import Scoring, relevance_note
from fastrev.studies.report.notes import SearchSummary, origin_notes, tuning_notes
from fastrev.studies.results import ModelResult

_RANKING_DECIMALS = 4
# Less than this would print as 0.0 s.
_MIN_SHARED_SECONDS_SHOWN = 0.05
_LOWEST_P_SHOWN = 0.001


class Printed(NamedTuple):
    """What is shown of a `Comparison`, whose docstring describes these."""

    models: Mapping[str, ModelResult]
    reference: str
    data: Mapping[str, Any]
    protocol: Mapping[str, Any]
    splits: Sequence[Mapping[str, int]]
    shared_seconds: float
    version: str
    n_users: float | None
    scoring: Scoring


def as_text(comparison: Printed) -> str:
    """The whole printout."""
    return "\n".join([*_heading(comparison), "", *_table(comparison), "", *_footnotes(comparison)])


def _heading(comparison: Printed) -> list[str]:
    """The lines above the table, on the data and its splits."""
    data = comparison.data
    protocol = comparison.protocol
    splits = comparison.splits
    kind = "synthetic reviews" if data["synthetic"] else "reviews"
    if not data["has_ratings"]:
        kind = "rows without ratings"
    twins = "kept with their copies" if protocol["group_twins"] else "split like any row"
    runs = f"{protocol['runs']}; {data['twins']:,} twins, {twins}."
    if protocol["split"] == "given":
        first = splits[0]
        which = "the first has" if splits[-1]["fold"] else "it has"
        runs = (
            f"{protocol['runs']}; {which} {first['train_rows']:,} training, "
            f"{first['validation_rows']:,} validation and {first['test_rows']:,} test rows."
        )
    n_test_rows = sum(split["test_rows"] for split in splits)
    new_users = sum(split["test_unknown_users"] for split in splits) / n_test_rows
    new_items = sum(split["test_unknown_items"] for split in splits) / n_test_rows
    lines = [
        f"{data['rows']:,} {kind}, {data['users']:,} users, {data['items']:,} items.",
        *origin_notes(data),
        runs,
        *data.get("notes", []),
        f"Test rows with an unseen user: {new_users:.1%}; with an unseen item: {new_items:.1%}.",
    ]
    if comparison.n_users is not None:
        n_items = statistics.fmean(split["catalogue_items"] for split in splits)
        relevant_share = sum(split["relevant_rows"] for split in splits) / n_test_rows
        lines += [
            f"Lists for {comparison.n_users:,.0f} users a split, from all {n_items:,.0f} items but "
            "the user's own training items.",
            relevance_note(protocol["min_rating"], relevant_share, has_ratings=data["has_ratings"]),
        ]
    return lines


def _decimal_places(comparison: Printed, metric: Metric) -> int:
    """An error gets four decimals on a five-star scale, and about as many digits on any other."""
    if metric.is_ranking:
        return _RANKING_DECIMALS
    _, _, exponent_text = f"{comparison.models['bias'].mse:e}".partition("e")
    exponent = int(exponent_text)
    if exponent < 0:
        return 3 - exponent
    return max(0, 4 - exponent)


def _reference_title(comparison: Printed) -> str:
    return printable(comparison.models[comparison.reference].title)


def _header(comparison: Printed) -> list[str]:
    scoring = comparison.scoring
    header = ["Model"]
    for metric in scoring.metrics:
        header.append(metric.title if metric.is_ranking else f"Test {metric.title}")
        if metric == scoring.main and len(comparison.splits) > 1:
            header.append("SD")
    difference = f"{scoring.main.title} - {_reference_title(comparison)}"
    return [*header, difference, "95% interval", "p", "Fit (s)"]


def _difference_cells(difference: Difference, places: int) -> list[str]:
    interval = "unknown"
    if difference.low is not None:
        interval = f"{difference.low:+.{places}f} to {difference.high:+.{places}f}"
    return [f"{difference.mean:+.{places}f}", interval]


def _p_cell(p_value: float | None) -> str:
    if p_value is not None and p_value < _LOWEST_P_SHOWN:
        return f"<{_LOWEST_P_SHOWN}"
    return _figure(p_value, 3)


def _figure(value: float | None, places: int) -> str:
    return "" if value is None else f"{value:.{places}f}"


def _row(comparison: Printed, label: str, scoring: Scoring) -> list[str]:
    result = comparison.models[label]
    main = scoring.main
    cells = [printable(label)]
    for metric in scoring.metrics:
        places = _decimal_places(comparison, metric)
        cells.append(_figure(result.values.get(str(metric)), places))
        if metric == main and len(comparison.splits) > 1:
            cells.append(_figure(result.deviations[str(main)], places))
    if label == comparison.reference:
        cells += ["", ""]
    else:
        cells += _difference_cells(result.differences[str(main)], _decimal_places(comparison, main))
    return [*cells, _p_cell(result.p_values[str(main)]), f"{result.fit_seconds:.3f}"]


def _table(comparison: Printed) -> list[str]:
    """The table's lines, with the labels aligned to the left and the figures to the right."""
    scoring = comparison.scoring
    rows = [_header(comparison), *(_row(comparison, label, scoring) for label in comparison.models)]
    label_width, *widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for label, *figures in rows:
        padded = [figure.rjust(width) for figure, width in zip(figures, widths, strict=True)]
        lines.append("  ".join([label.ljust(label_width), *padded]))
    return lines


def _tuning_footnotes(comparison: Printed) -> list[str]:
    searches = []
    n_diverged = 0
    for label, result in comparison.models.items():
        for run in result.runs:
            searches.append(SearchSummary(label, run.trials, run.at_edge))
            n_diverged += run.diverged_trials
    return [
        *tuning_notes(comparison.protocol["tune"], searches),
        f"{comparison.scoring.main.title} chose the trial. {n_diverged} trials diverged. "
        "Times are the chosen fit's.",
    ]


def _reading_note(comparison: Printed) -> str:
    return (
        f"An interval that spans 0 does not show a difference from {_reference_title(comparison)}."
    )


def _error_footnotes(comparison: Printed, scoring: Scoring) -> list[str]:
    units = "MAE is in rating points, and MSE, its SD and its interval in squared rating points."
    if comparison.protocol["metrics"] != ["mse", "mae"]:
        units = "MSE is in squared rating points, and MAE and RMSE in rating points."
    reading = f"Lower is better. {_reading_note(comparison)}"
    if scoring.ranking:
        reading = "Lower errors are better. A top-N model predicts no ratings, so it has none."
    unclipped = [
        printable(label)
        for label, result in comparison.models.items()
        if result.mse is not None and not result.settings.get("clip", True)
    ]
    exceptions = f", except for {', '.join(unclipped)}" if unclipped else ""
    return [units, reading, f"Predictions are clipped to the training ratings' range{exceptions}."]


def _footnotes(comparison: Printed) -> list[str]:
    """The lines below the table, on how to read it and how it was made."""
    scoring = comparison.scoring
    lines = []
    if scoring.ranking:
        lines += [
            f"Higher is better. {_reading_note(comparison)}",
            "Coverage is the share of the items that are in some user's list.",
            "Unseen users count. An unseen item is a miss, and so is a listed validation item.",
        ]
    if scoring.errors:
        lines += _error_footnotes(comparison, scoring)
    lines.append(f"Intervals: {comparison.protocol['interval']}.")
    if len(comparison.models) > 2:
        lines.append(
            "Each interval stands alone, but p has Holm's correction for the number of models."
        )
    if comparison.protocol["tune"] != 1:
        lines += _tuning_footnotes(comparison)
    if comparison.shared_seconds >= _MIN_SHARED_SECONDS_SHOWN:
        lines.append(
            f"Word vectors took another {comparison.shared_seconds:.1f} s a split, shared."
        )
    fingerprint = comparison.data["fingerprint"]
    lines.append(f"fastrev {comparison.version}, data fingerprint {fingerprint}.")
    return lines
