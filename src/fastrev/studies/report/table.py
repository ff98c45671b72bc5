"""One table of a report."""

import dataclasses
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from fastrev._utils.display import NOT_MATHEMATICS, Tabular
from fastrev._utils.terminal import printable
from fastrev.studies.report.grid import (
    BEST_IN_TEXT,
    Column,
    Grid,
    as_grid,
    as_text,
    one_line,
    with_hyphens,
)
from fastrev.studies.report.html_table import grid_html
from fastrev.studies.report.names import data_title
from fastrev.studies.report.plots import Plot
from fastrev.studies.report.score import Results, Score, Value

Row = list[Value]

SQUARED_POINTS = "squared rating points"


@dataclasses.dataclass(frozen=True, repr=False)
class Table(Tabular):
    """One table of a `Report`. It prints as text, and shows as HTML in a notebook.

    Its rows and columns hold labels, such as `"hft"`, and numbers. Proper names, deviations and
    marks are added when it is shown.

    Attributes
    ----------
    name : str
        Its key in the report, such as `"verdict"`, and the name of its files.
    title : str
        What it shows.
    columns : sequence of str
        The columns' headings. The first column says what each row is about.
    rows : sequence of sequences
        The cells. A measured number is a `Score`, which is a float. Where a number is missing, a
        word such as `"failed"` or `"not run"` says why, and None marks one that does not apply.
    notes : sequence of str
        How to read the numbers. They stand under the table in every format.
    plot : Plot or None
        The table's figure, if it has one.
    summary : str or None
        The finding in words, for a verdict.
    data : str
        The name of the data set. It is empty in a table of several.
    unit : str
        The unit of the numbers. It is empty only in a table that has none.
    details : sequence of str
        How the numbers were made, where that is more than a paper would print under a table.
    titles : mapping of str to str
        The name that is shown for each label.
    layout : mapping of str to Column or None
        How columns are shown, by their headings. None hides one whose numbers another shows.
    data_title : str
        The name that is shown for the data set. If this is empty, it is made from `data`.
    label : str
        Its LaTeX label. If this is empty, the label is `tab:` and the name of its files.
    results : sequence of Results
        What it adds to a table of models by data sets, in a report that has several.
    """

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()
    plot: Plot | None = None
    summary: str | None = None
    data: str = ""
    unit: str = ""
    details: Sequence[str] = ()
    titles: Mapping[str, str] = dataclasses.field(default_factory=dict)
    layout: Mapping[str, Column | None] = dataclasses.field(default_factory=dict)
    data_title: str = ""
    label: str = ""
    results: Sequence[Results] = ()

    @property
    def caption(self) -> str:
        """The title, and the data set's name."""
        return self._with_data(self.title)

    @property
    def figure_caption(self) -> str | None:
        """The caption of the table's figure, or None if it has nothing to compare."""
        if self.plot is None or self.plot.n_places < 2:
            return None
        return f"{self._with_data(self.plot.title)}. {one_line(self.plot.note)}".strip()

    def _with_data(self, title: str) -> str:
        if not self.data:
            return one_line(title)
        name = self.data_title or data_title(self.data)
        # Not "Hit rate, 5-core (Toys 5-core)".
        name = name.removesuffix(f" {title.rpartition(', ')[2]}")
        return one_line(f"{title} ({name})")

    def footnotes(self, best: str = "Bold") -> list[str]:
        """The unit, what marks the `best`, and then the notes."""
        notes = [f"Unit: {self.unit}."] if self.unit else []
        if any(isinstance(cell, Score) and cell.is_best for row in self.rows for cell in row):
            notes.append(f"{best} marks the best in a column.")
        return [*notes, *self.notes]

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

    def grid(self) -> Grid:
        """The cells as a reader sees them."""
        return as_grid(self.to_columns(), self.layout, self.titles)

    def __str__(self) -> str:
        lines = [self.caption]
        if self.summary:
            lines.append(printable(self.summary))
        lines.append(as_text(self.grid()))
        lines += map(printable, [*self.footnotes(BEST_IN_TEXT), *self.details])
        return with_hyphens("\n".join(lines))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        pieces = [
            f"<h3>{escape(self.caption)}</h3>",
            _paragraph(self.summary or "", "summary"),
            f'<div class="table">{grid_html(self.grid())}</div>',
            _paragraph(" ".join(self.footnotes()), "note"),
            *(_paragraph(detail, "note") for detail in self.details),
        ]
        return f'<section class="{NOT_MATHEMATICS}">{"".join(pieces)}</section>'


def _paragraph(text: str, css_class: str) -> str:
    return f'<p class="{css_class}">{escape(printable(text))}</p>' if text else ""
