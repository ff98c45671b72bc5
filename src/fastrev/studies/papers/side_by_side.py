"""A paper's Table 1 under fastrev's defaults and under the paper's recipe, side by side."""

from collections.abc import Mapping

from fastrev.evaluation.names import MSE
from fastrev.studies.report.grid import MINUS, Column
from fastrev.studies.report.marks import difference_cells, judged
from fastrev.studies.report.summary import Summary
from fastrev.studies.report.table import SQUARED_POINTS, Row, Table
from fastrev.studies.runs import Runs, intervals_note
from fastrev.studies.scored import cell_of, results_of, titles_of

_DEFAULT = "Default"
_PAPER = "Paper's recipe"
_LAYOUT = {
    "Paper - default": Column(f"Paper's {MINUS} default", kind="difference"),
    "95% from": None,
    "to": None,
}


def recipes_table(
    default: Mapping[str, Runs],
    paper: Mapping[str, Runs],
    reference: str,
    *,
    name: str,
    title_ending: str = "",
) -> Table:
    """Each model's test MSE under both recipes on the same splits, and their difference."""
    titles = titles_of(default)
    results = [
        results_of(_DEFAULT, default, MSE, reference),
        results_of(_PAPER, paper, MSE, reference),
    ]
    summary = Summary(results, titles)
    by_default, by_paper = (judged(each.cells, MSE) for each in results)

    rows: list[Row] = []
    for label, runs in paper.items():
        if not runs.experiments or runs.experiments[0].by_paper:
            gap = difference_cells(cell_of(runs, MSE, default[label]))
        else:
            gap = [None] * len(_LAYOUT)
        rows.append([label, by_default[label], by_paper[label], *gap])
    return Table(
        name=name,
        title=f"Test MSE under both recipes{title_ending}",
        columns=["Model", _DEFAULT, _PAPER, *_LAYOUT],
        rows=rows,
        notes=[*summary.notes(), "A model without a difference is the same in both columns."],
        plot=summary.differences_plot(title_ending),
        unit=SQUARED_POINTS,
        details=[intervals_note(default.values())],
        titles=titles,
        layout=_LAYOUT,
    )
