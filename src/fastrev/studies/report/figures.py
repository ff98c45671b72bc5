"""A table as a figure."""

import io
import itertools
import math
import textwrap
import warnings
from typing import Any

from fastrev._utils.terminal import printable
from fastrev.studies.report.table import Plot, Scatter, Table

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


def _new_axes(table: Table) -> Any:
    """The Matplotlib axes of a new figure, under the table's caption."""
    from matplotlib.figure import Figure

    axes = Figure(_SIZE_IN_INCHES, layout="constrained").subplots()
    axes.set_title(textwrap.fill(table.caption, _CHARACTERS_PER_TITLE_LINE), fontsize=10)
    axes.ticklabel_format(useOffset=False)
    axes.grid(alpha=0.3)
    return axes


def _draw_series(table: Table, plot: Plot) -> Any:
    """A figure, or None without numbers. The rows are evenly spaced along the x axis."""
    series = _series(table, plot)
    if not series:
        return None
    axes = _new_axes(table)
    line_style = "-" if plot.joined else ""
    lines = []
    for values, marker in zip(series.values(), itertools.cycle(_MARKERS)):
        lines += axes.plot(values, line_style + marker)

    x_label = table.columns[0]
    ticks = [str(cell) for cell in table.to_columns()[x_label]]
    axes.set_xticks(range(len(ticks)), ticks)
    axes.set(xlabel=x_label, ylabel=plot.y_label, xlim=(-0.4, len(ticks) - 0.6))
    if len(_drawn_columns(table, plot)) > 1:
        axes.figure.legend(lines, list(series), loc="outside right center", frameon=False)
    return axes.figure


def _draw_scatter(table: Table, plot: Scatter) -> Any:
    """A figure, or None without a point. Its y axis starts at 0, so as not to inflate noise."""
    records: list[dict[str, Any]] = [
        dict(zip(table.columns, row, strict=True)) for row in table.rows
    ]
    records = [record for record in records if isinstance(record[plot.y], float)]
    if all(record[plot.x] is None for record in records):
        return None
    axes = _new_axes(table)
    markers = itertools.cycle(_MARKERS)
    handles = []
    for position, record in enumerate(records):
        colour = f"C{position}"
        if record[plot.x] is None:
            handles.append(axes.axhline(record[plot.y], color=colour, linestyle="--"))
            axes.update_datalim([(0, record[plot.y])], updatex=False)
            continue
        estimate, low, high = (record[heading] for heading in plot.interval)
        bar = None if low is None else [[estimate - low], [high - estimate]]
        point = axes.errorbar(
            record[plot.x], record[plot.y], bar, fmt=next(markers), color=colour, capsize=3
        )
        handles.append(point)

    axes.update_datalim([(0, 0)], updatex=False)
    axes.autoscale_view()
    axes.set_ylim(bottom=0)
    axes.set(xlabel=plot.x, ylabel=plot.y)
    axes.figure.supxlabel(plot.note, fontsize=8)
    labels = [printable(record[table.columns[0]]) for record in records]
    axes.figure.legend(handles, labels, loc="outside right center", frameon=False)
    return axes.figure


def render(table: Table, file_format: str) -> bytes | None:
    """The table's figure as a "png" or "pdf" file, or None if it has no plot or no numbers."""
    if table.plot is None:
        return None
    import matplotlib

    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if isinstance(table.plot, Scatter):
            figure = _draw_scatter(table, table.plot)
        else:
            figure = _draw_series(table, table.plot)
        if figure is None:
            return None
        figure.savefig(file, format=file_format, dpi=_DOTS_PER_INCH)
    return file.getvalue()
