"""A comparison's metric in slices of the test rows, by how cold their users and items are."""

from collections.abc import Mapping

from fastrev.core.training import SIDE_NAMES, SIDES
from fastrev.evaluation.coldness import band_name
from fastrev.evaluation.names import Metric
from fastrev.studies.report.summary import unit_of
from fastrev.studies.report.table import Row, Table
from fastrev.studies.scores import Scores


def slices_table(
    scores: Mapping[str, Scores], metric: Metric, reference: str, reference_title: str
) -> Table:
    """A row for each side, band and model that has the metric."""
    base = scores[reference]
    measured = {label: own for label, own in scores.items() if own.has(metric)}
    rows: list[Row] = []
    for side in SIDES:
        for where, size in base.slice_sizes(metric, side).items():
            for label, own in measured.items():
                value = own.slice_estimate(metric, where).interval()
                difference: Row = [None, None, None]
                if label != reference:
                    difference = list(own.slice_estimate(metric, where, minus=base).interval())
                place: Row = [SIDE_NAMES[side], band_name(where.band), size, label]
                rows.append([*place, *value, *difference])

    counted = "Users" if metric.is_ranking else "Test rows"
    return Table(
        name="slices",
        title=f"{metric.title} by coldness",
        columns=[
            *["Side", "Training rows", counted, "Model"],
            *[metric.title, "95% from", "to"],
            *[f"{metric.title} - {reference_title}", "Difference from", "Difference to"],
        ],
        rows=rows,
        notes=[
            f"{counted} are pooled over the runs. Each 95% interval stands alone, with no "
            "correction for their number. A slice of fewer than ten users has none."
        ],
        unit=unit_of([metric]),
    )
