"""A table as a figure."""

import io
import itertools
import math
import textwrap
import warnings
from typing import Any

from fastrev.studies.report.table import Plot, Table

_MARKERS = "osD^v<>PX*"
_SIZE_IN_INCHES = 7.5, 4.2
_DOTS_PER_INCH = 130
_CHARACTERS_PER_TITLE_LINE = 80
_STYLE: Any = {
    # Names are text, not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    # With TrueType fonts, a PDF keeps them as characters.
    "pdf.fonttype": 42,
}


def _drawn_columns(table: Table, plot: Plot) -> dict[str, list[Any]]:
    """The columns that the plot asks for, whether or not they hold numbers."""
    _, *columns = table.to_columns().items()
    return dict(columns[: plot.n_series])


def _series(table: Table, plot: Plot) -> dict[str, list[float]]:
    """The drawn columns that hold a number. Any other cell becomes NaN, which leaves a gap."""
    return {
        label: [cell if isinstance(cell, float) else math.nan for cell in cells]
        for label, cells in _drawn_columns(table, plot).items()
        if any(isinstance(cell, float) for cell in cells)
    }


def _draw(table: Table, plot: Plot, series: dict[str, list[float]]) -> Any:
    """A Matplotlib figure. The rows are evenly spaced along the x axis, whatever their values."""
    from matplotlib.figure import Figure

    figure = Figure(_SIZE_IN_INCHES, layout="constrained")
    axes = figure.subplots()
    line_style = "-" if plot.joined else ""
    lines = []
    for values, marker in zip(series.values(), itertools.cycle(_MARKERS)):
        lines += axes.plot(values, line_style + marker)

    x_label = table.columns[0]
    ticks = [str(cell) for cell in table.to_columns()[x_label]]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel=x_label, ylabel=plot.y_label, xlim=(-0.4, len(ticks) - 0.6))
    axes.set_title(textwrap.fill(table.caption, _CHARACTERS_PER_TITLE_LINE), fontsize=10)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(alpha=0.3)
    if len(_drawn_columns(table, plot)) > 1:
        figure.legend(lines, list(series), loc="outside right center", frameon=False)
    return figure


def render(table: Table, file_format: str) -> bytes | None:
    """The table's figure as a "png" or "pdf" file, or None if it has no plot or no numbers."""
    if table.plot is None:
        return None
    series = _series(table, table.plot)
    if not series:
        return None
    import matplotlib

    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _draw(table, table.plot, series)
        figure.savefig(file, format=file_format, dpi=_DOTS_PER_INCH)
    return file.getvalue()
