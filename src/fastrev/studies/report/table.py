"""One table of a report, and how to plot it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastrev._utils.display import Tabular, aligned
from fastrev._utils.terminal import printable

Value = float | int | str | None
SQUARED_POINTS = "squared rating points"


class Plot(NamedTuple):
    """The first column is the x axis, and each later one a series."""

    y_label: str
    n_series: int | None = None
    joined: bool = True


@dataclasses.dataclass(frozen=True, repr=False)
class Table(Tabular):
    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    notes: Sequence[str] = ()
    plot: Plot | None = None
    summary: str | None = None
    data: str = ""
    unit: str = ""
    """Of the figures. Only a table that has none may leave it empty."""

    @property
    def footnotes(self) -> list[str]:
        """The unit, and then the notes."""
        return [f"Unit: {self.unit}.", *self.notes] if self.unit else list(self.notes)

    @property
    def caption(self) -> str:
        return printable(f"{self.data}: {self.title}" if self.data else self.title)

    def to_columns(self) -> dict[str, list[Any]]:
        return {name: [row[n] for row in self.rows] for n, name in enumerate(self.columns)}

    def __str__(self) -> str:
        heading = [self.caption, *([printable(self.summary)] if self.summary else [])]
        grid = aligned(self.columns, self.rows)
        return "\n".join([*heading, grid, *map(printable, self.footnotes)])
