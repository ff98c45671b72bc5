"""One table of a report, and how to plot it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastrev._utils.display import Tabular, aligned
from fastrev._utils.terminal import printable

Value = float | int | str | None
Row = list[Value]

SQUARED_POINTS = "squared rating points"


class Plot(NamedTuple):
    """How a table is drawn. Its first column is the x axis, and each later one a series.

    Attributes
    ----------
    y_label : str
        The label of the y axis.
    n_series : int or None
        The number of columns after the first that are drawn. None draws them all.
    joined : bool
        Whether a line joins the points of a series.
    """

    y_label: str
    n_series: int | None = None
    joined: bool = True


class Scatter(NamedTuple):
    """A figure with a point for each row. A row that has no x is drawn as a horizontal line.

    Attributes
    ----------
    x, y : str
        The headings of the columns on the two axes.
    interval : tuple of str
        The headings of an estimate and of its interval's two ends. A point's bar reaches as far
        below and above it as those ends lie from the estimate.
    note : str
        What the bars are.
    """

    x: str
    y: str
    interval: tuple[str, str, str]
    note: str


@dataclasses.dataclass(frozen=True, repr=False)
class Table(Tabular):
    """One table of a `Report`. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    name : str
        Its key in the report, such as `"verdict"`, and the name of its files.
    title : str
        What it shows.
    columns : sequence of str
        The columns' headings. The first column says what each row is about.
    rows : sequence of sequences
        The cells. Where a figure is missing, a word such as `"failed"` or `"not run"` says why, and
        None marks one that does not apply.
    notes : sequence of str
        How the figures were made, and how to read them.
    plot : Plot, Scatter or None
        How the table is drawn, if it has a figure.
    summary : str or None
        The finding in words, for a verdict.
    data : str
        The name of the data set.
    unit : str
        The unit of the figures. It is empty only in a table that has none.
    """

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()
    plot: Plot | Scatter | None = None
    summary: str | None = None
    data: str = ""
    unit: str = ""

    @property
    def caption(self) -> str:
        """The data set's name and the title."""
        return printable(f"{self.data}: {self.title}" if self.data else self.title)

    @property
    def footnotes(self) -> list[str]:
        """The unit, and then the notes."""
        if not self.unit:
            return list(self.notes)
        return [f"Unit: {self.unit}.", *self.notes]

    def to_columns(self) -> dict[str, list[Any]]:
        """The cells, column by column.

        Returns
        -------
        dict of str to list
            Each column's heading and its cells.
        """
        return {
            heading: [row[position] for row in self.rows]
            for position, heading in enumerate(self.columns)
        }

    def __str__(self) -> str:
        lines = [self.caption]
        if self.summary:
            lines.append(printable(self.summary))
        lines.append(aligned(self.columns, self.rows))
        lines += [printable(note) for note in self.footnotes]
        return "\n".join(lines)
