"""A measured number in a table, which is a float that also knows how certain it is."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from fastrev.evaluation.names import Metric


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Score(float):
    """A measured number in a `Table`. It is a float, with its statistics as attributes.

    A statistic is None where it does not apply, or where the runs cannot show it.

    Attributes
    ----------
    value : float
        The number itself, which is the mean over the runs.
    deviation : float or None
        The sample standard deviation over the runs.
    low, high : float or None
        The ends of the number's 95% interval.
    difference : float or None
        The number less that of the table's reference, on the same test rows.
    difference_low, difference_high : float or None
        The ends of that difference's 95% interval.
    p_value : float or None
        The two-sided p-value of the difference.
    p_holm : float or None
        That p-value after Holm's correction for all the tests in the column.
    significantly : {"better", "worse"} or None
        How the model stands to the reference, if `p_holm` is below 0.05.
    is_best : bool or None
        Whether it is the best of its column, or equals the best in every printed digit.
    """

    value: float
    _: dataclasses.KW_ONLY
    deviation: float | None = None
    low: float | None = None
    high: float | None = None
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    p_value: float | None = None
    p_holm: float | None = None
    significantly: str | None = None
    is_best: bool | None = None

    def __new__(cls, value: float, **_statistics: Any) -> Self:
        """A float is fixed when it is made, before the attributes are set."""
        return super().__new__(cls, value)


Value = float | int | str | None
"""A table's cell: a number, a label, a word such as "failed", or None where nothing applies."""

STATISTICS = [field.name for field in dataclasses.fields(Score) if field.name != "value"]


class Results(NamedTuple):
    """Every model's score in one metric on one data set, which is a column of the summary.

    Attributes
    ----------
    data : str
        The data set's name.
    metric : Metric
        What was measured.
    cells : mapping of str to Value
        Each label's `Score`, a word such as "failed", or None if it has no such metric.
    reference : str
        The label of the model from which the scores have their differences.
    runs : str
        What the means are over, such as "5 random 80:10:10 splits".
    """

    data: str
    metric: Metric
    cells: Mapping[str, Value]
    reference: str
    runs: str

    @property
    def heading(self) -> str:
        """Its column's heading for programs, such as "Toys MSE"."""
        return f"{self.data} {self.metric.title}"

    @property
    def scores(self) -> list[Score]:
        """The cells that hold a number."""
        return [cell for cell in self.cells.values() if isinstance(cell, Score)]

    @property
    def has_tests(self) -> bool:
        """Whether any model was tested against the reference."""
        return any(score.p_value is not None for score in self.scores)


def statistics_of(cell: Value) -> dict[str, Any]:
    """The statistics that a cell has, by name."""
    if not isinstance(cell, Score):
        return {}
    values = {name: getattr(cell, name) for name in STATISTICS}
    return {name: value for name, value in values.items() if value is not None}


def plain(cell: Value) -> Value:
    """The cell without its statistics."""
    return float(cell) if isinstance(cell, Score) else cell
