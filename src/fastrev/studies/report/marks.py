"""Scores from estimates, and which of a column's are the best or differ significantly."""

import dataclasses
from collections.abc import Iterable, Mapping

from fastrev._utils.display import decimals_for
from fastrev.evaluation.names import Metric
from fastrev.evaluation.paired import Estimate, holm
from fastrev.studies.report.grid import MARKS
from fastrev.studies.report.score import Score, Value

_SIGNIFICANCE = 0.05
_RANKING_DECIMALS = 4


def as_score(
    estimate: Estimate, deviation: float | None = None, difference: Estimate | None = None
) -> Score:
    """A mean with its interval, and with its `difference` from the reference if it has one."""
    _, low, high = estimate.interval()
    score = Score(estimate.mean, deviation=deviation, low=low, high=high)
    if difference is None:
        return score
    _, low, high = difference.interval()
    return dataclasses.replace(
        score,
        difference=difference.mean,
        difference_low=low,
        difference_high=high,
        p_value=difference.p_value,
    )


def difference_of(cell: Value) -> Score | None:
    """A cell's difference from the reference, as a number of its own with its interval."""
    if not isinstance(cell, Score) or cell.difference is None:
        return None
    return Score(cell.difference, low=cell.difference_low, high=cell.difference_high)


def difference_cells(cell: Value) -> list[Value]:
    """A cell's difference from the reference, and the two ends of its interval."""
    difference = difference_of(cell)
    return [None] * 3 if difference is None else [difference, difference.low, difference.high]


def decimals_of(metric: Metric, cells: Iterable[Value]) -> int:
    """An error gets four decimals on a five-star scale, and about as many digits on any other."""
    return _RANKING_DECIMALS if metric.is_ranking else decimals_for(list(cells))


def judged(cells: Mapping[str, Value], metric: Metric) -> dict[str, Value]:
    """A column's cells, with the best marked, and its p-values corrected by Holm's method."""
    scores = {label: cell for label, cell in cells.items() if isinstance(cell, Score)}
    decimals = decimals_of(metric, scores.values())
    better = 1 if metric.is_ranking else -1
    merits = {label: better * round(score, decimals) for label, score in scores.items()}
    corrected = holm({label: score.p_value for label, score in scores.items()})

    marked = dict(cells)
    for label, score in scores.items():
        p_holm = corrected[label]
        significantly = None
        if score.difference and p_holm is not None and p_holm < _SIGNIFICANCE:
            significantly = "better" if better * score.difference > 0 else "worse"
        is_best = len(scores) > 1 and merits[label] == max(merits.values())
        marked[label] = dataclasses.replace(
            score, p_holm=p_holm, significantly=significantly, is_best=is_best
        )
    return marked


def marks_note(reference: str) -> str:
    """What the marks of significance mean. `reference` is that model's title."""
    return (
        f"Better ({MARKS['better']}) or worse ({MARKS['worse']}) than {reference} in a paired "
        f"test, at p<{_SIGNIFICANCE} with Holm's correction within the column."
    )
