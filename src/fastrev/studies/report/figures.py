"""Draws a plot at the size at which a two-column paper prints it."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastrev.studies.report.grid import one_line
from fastrev.studies.report.plots import Curves, Dots, Plot, Point, Scatter
from fastrev.studies.report.styles import Style

# Sizes are in inches. The widths are those of a column and of a page of ACM's sigconf.
_COLUMN_WIDTH = 3.33
_PAGE_WIDTH = 7.0
_AXES_HEIGHT = 2.0
_ROW_HEIGHT = 0.16
_PANEL_MARGIN = 0.4
_HEADING_HEIGHT = 0.3
_DOTS_PER_INCH = 300

# An axis spans at least this share of the metric, so that a negligible difference looks small.
_LEAST_SPAN = 0.02
# How far apart the models' points are set, in printer's points, so that no bar hides another.
_DODGE = 1.5
_MOST_DODGE = 9.0
_MOST_PANELS_ACROSS = 4
_MOST_X_TICKS = 8
_LEGEND_CHARACTERS = 62
_NAME_CHARACTERS = 24

_RC: Any = {
    # Names are text, not mathematics.
    "text.parse_math": False,
    # Publishers refuse Matplotlib's usual Type 3 fonts.
    "pdf.fonttype": 42,
    # Both come with Matplotlib. The first suits a paper's text, and is far quicker to embed.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.8,
    "lines.markeredgewidth": 0.4,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.4,
    "legend.labelspacing": 0.3,
}


class Image(NamedTuple):
    """A figure's two files, and whether it spans both columns of a page."""

    png: bytes
    pdf: bytes
    is_wide: bool


class _Cast(NamedTuple):
    """Each label's title and style."""

    titles: Mapping[str, str]
    styles: Mapping[str, Style]

    def name(self, label: str) -> str:
        return _wrapped(self.titles.get(label, label))


def _wrapped(name: str) -> str:
    return textwrap.fill(one_line(name), _NAME_CHARACTERS, max_lines=3, placeholder="…")


def value_limits(values: Iterable[float | None], level: float) -> tuple[float, float]:
    """The ends of an axis that shows all the values, and spans at least 2% of the level."""
    numbers = [value for value in values if value is not None]
    middle = (min(numbers) + max(numbers)) / 2
    span = max(1.1 * (max(numbers) - min(numbers)), _LEAST_SPAN * abs(level)) or 1.0
    return middle - span / 2, middle + span / 2


def _extents(points: Iterable[Point]) -> list[float | None]:
    return [end for point in points for end in (point.value, point.low, point.high)]


def _new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained")


def _axes_under_legend(names: Sequence[str]) -> tuple[Any, int]:
    """Axes as wide as a column with room for a legend, and the legend's number of columns."""
    longest = max(len(line) for name in names for line in name.split("\n"))
    n_columns = max(1, min(len(names), _LEGEND_CHARACTERS // (longest + 7)))
    n_rows = math.ceil(len(names) / n_columns)
    axes = _new_figure(_COLUMN_WIDTH, _AXES_HEIGHT + n_rows * _ROW_HEIGHT).subplots()
    axes.grid(axis="y")
    return axes, math.ceil(len(names) / n_rows)


def _draw_points(axes: Any, points: Sequence[Point], style: Style, **options: Any) -> Any:
    """Points with upright bars. Returns the line through them."""
    barred = [point for point in points if point.low is not None]
    axes.vlines(
        [point.x for point in barred],
        [point.low for point in barred],
        [point.high for point in barred],
        color=style.colour,
        linewidth=0.7,
        alpha=0.7,
        transform=options.get("transform", axes.transData),
    )
    [line] = axes.plot(
        [point.x for point in points],
        [point.value for point in points],
        color=style.colour,
        marker=style.marker,
        **options,
    )
    return line


def _set_x_axis(axes: Any, plot: Curves) -> None:
    places = sorted({point.x for point in plot.points if point.x is not None})
    if plot.x_scale == "log":
        axes.set_xscale("log")
    elif plot.x_scale == "log from 0":
        # With this scale, the step from 0 to 1 is as long as a doubling.
        axes.set_xscale("symlog", base=2, linthresh=1, linscale=0.5)
    to_page = axes.xaxis.get_transform()
    on_page = to_page.transform(places)
    length = on_page[-1] - on_page[0]
    ends = [on_page[0] - 0.06 * length, on_page[-1] + 0.06 * length]
    axes.set_xlim(to_page.inverted().transform(ends))
    axes.set_xlabel(plot.x_label)
    if plot.x_scale == "linear":
        return

    # A logarithmic axis is marked at the places that were measured, as far as there is room.
    ticks = []
    next_free = -math.inf
    for place, position in zip(places, on_page, strict=True):
        if position >= next_free:
            ticks.append(place)
            next_free = position + length / (_MOST_X_TICKS + 2)
    axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    axes.minorticks_off()


def _draw_curves(plot: Curves, cast: _Cast) -> Any:
    from matplotlib.transforms import offset_copy

    labels = list(dict.fromkeys(plot.labels))
    names = [cast.name(label) for label in labels]
    axes, n_legend_columns = _axes_under_legend(names)
    _set_x_axis(axes, plot)
    zero = [] if plot.baseline is None else [0.0]
    axes.set_ylim(value_limits([*_extents(plot.points), *zero], plot.level))
    axes.set_ylabel(plot.value_label)

    lines = []
    if plot.baseline is not None:
        lines.append(axes.axhline(0, color=cast.styles[plot.baseline].colour, linestyle="--"))
    curves = [label for label in labels if label != plot.baseline]
    step = min(_DODGE, _MOST_DODGE / len(curves))
    for position, label in enumerate(curves):
        shift = step * (position - (len(curves) - 1) / 2)
        shifted = offset_copy(axes.transData, axes.figure, x=shift, units="points")
        points = [point for point in plot.points if point.label == label]
        lines.append(_draw_points(axes, points, cast.styles[label], transform=shifted))
    axes.figure.legend(lines, names, loc="outside upper center", ncols=n_legend_columns)
    return axes.figure


def _draw_scatter(plot: Scatter, cast: _Cast) -> Any:
    names = [cast.name(label) for label in plot.labels]
    axes, n_legend_columns = _axes_under_legend(names)
    lines = []
    for point in plot.points:
        style = cast.styles[point.label]
        if point.x is None:
            line = axes.axhline(point.value, color=style.colour, linestyle="--")
            line.set(marker=style.marker, clip_on=False)
        else:
            line = _draw_points(axes, [point], style, linestyle="")
        lines.append(line)

    places = [point.x for point in plot.points if point.x is not None]
    axes.set_xlim(value_limits(places, level=min(places)))
    axes.set_ylim(0, value_limits([*_extents(plot.points), 0.0], level=0.0)[1])
    axes.locator_params(axis="x", nbins=5)
    axes.set(xlabel=plot.x_label, ylabel=plot.value_label)
    axes.figure.legend(lines, names, loc="outside upper center", ncols=n_legend_columns)
    return axes.figure


def _draw_dots(plot: Dots, cast: _Cast) -> Any:
    panels = {heading: panel for heading, panel in plot.panels.items() if panel.points}
    rows = plot.rows
    names = [cast.name(label) for label in rows]
    n_down = math.ceil(len(panels) / _MOST_PANELS_ACROSS)
    n_across = math.ceil(len(panels) / n_down)
    n_lines = max(name.count("\n") + 1 for name in names)
    margin = _PANEL_MARGIN + (_HEADING_HEIGHT if len(plot.panels) > 1 else 0)
    height = n_down * (len(rows) * n_lines * _ROW_HEIGHT + margin) + _ROW_HEIGHT
    figure = _new_figure(_COLUMN_WIDTH if n_across == 1 else _PAGE_WIDTH, height)

    for number, (heading, panel) in enumerate(panels.items()):
        axes = figure.add_subplot(n_down, n_across, number + 1)
        axes.axvline(panel.line, color="black", linewidth=0.6, linestyle="--")
        for point in panel.points:
            style = cast.styles[plot.variants_of or point.label]
            row = rows.index(point.label)
            if point.low is not None:
                axes.plot([point.low, point.high], [row, row], color=style.colour)
            axes.plot(point.value, row, color=style.colour, marker=style.marker)
        axes.set_xlim(value_limits([*_extents(panel.points), panel.line], panel.level))
        axes.set_ylim(len(rows) - 0.4, -0.6)
        axes.locator_params(axis="x", nbins=5 if n_across <= 2 else 4)
        axes.grid(axis="x")
        if number % n_across == 0:
            axes.set_yticks(range(len(rows)), names)
        else:
            axes.set_yticks([])
        if len(plot.panels) > 1:
            axes.set_title(_wrapped(heading))
    if len(panels) == 1:
        axes.set_xlabel(one_line(plot.value_label), wrap=True)
    else:
        figure.supxlabel(one_line(plot.value_label), fontsize="medium")
    return figure


def draw(plot: Plot, titles: Mapping[str, str], styles: Mapping[str, Style]) -> Any:
    """The plot as a Matplotlib figure."""
    cast = _Cast(titles, styles)
    if isinstance(plot, Curves):
        return _draw_curves(plot, cast)
    if isinstance(plot, Scatter):
        return _draw_scatter(plot, cast)
    assert isinstance(plot, Dots)
    return _draw_dots(plot, cast)


def render(plot: Plot, titles: Mapping[str, str], styles: Mapping[str, Style]) -> Image:
    """The plot's files. They do not depend on the user's Matplotlib settings, or on the date."""
    import matplotlib.style

    png = io.BytesIO()
    pdf = io.BytesIO()
    with matplotlib.style.context(["default", _RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw(plot, titles, styles)
        # Laid out once here, the figure is drawn once for each file, and not twice.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(png, format="png", dpi=_DOTS_PER_INCH)
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Image(png.getvalue(), pdf.getvalue(), is_wide=figure.get_figwidth() > _COLUMN_WIDTH)
