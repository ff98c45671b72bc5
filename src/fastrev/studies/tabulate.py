"""`fastrev.tabulate`: comparisons on several data sets as one table of models by data sets."""

from collections.abc import Mapping

from fastrev.studies.comparison import Comparison
from fastrev.studies.report.report import Report
from fastrev.studies.report.table import Row, Table


def tabulate(comparisons: Comparison | Mapping[str, Comparison]) -> Report:
    """Make a report whose first table has a row for each model and a column for each data set.

    Parameters
    ----------
    comparisons : Comparison, or dict of str to Comparison
        One comparison, or several by the names of their data sets.

    Returns
    -------
    Report
        It has the table `"comparison"`, and each data set's `"slices"`.
    """
    if isinstance(comparisons, Comparison):
        comparisons = {comparisons.name: comparisons}
    first = next(iter(comparisons.values()))
    metric = first.scoring.main
    labels = dict.fromkeys(
        label for each in comparisons.values() for label in [*each.models, *each.left_out]
    )
    rows: list[Row] = []
    for label in labels:
        cells = [
            each[label][str(metric)] if label in each.models else each.left_out.get(label)
            for each in comparisons.values()
        ]
        rows.append([label, *cells])
    table = Table("comparison", f"Test {metric.title}", ["Model", *comparisons], rows)
    return Report(
        title="Comparison",
        tables=[table, *(each.slices() for each in comparisons.values())],
        data={
            name: each.data | {"steps": each.protocol["steps"]}
            for name, each in comparisons.items()
        },
        protocol={"seeds": list(dict.fromkeys(first.seeds)), "tune": first.protocol["tune"]},
        runs=[run | {"data": name} for name, each in comparisons.items() for run in each.records],
    )
