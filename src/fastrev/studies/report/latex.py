"""Tables and figures as LaTeX floats that fit a two-column page. A table needs only booktabs."""

import itertools
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from fastrev.studies.report.grid import Cell, Grid, ShownColumn, groups, in_blocks, one_line
from fastrev.studies.report.latex_text import escaped, stand_ins, width_in_ems
from fastrev.studies.report.table import Table

_HEADING_CHARACTERS = 14
_BOLD_WIDENING = 1.11
_MOST_ROWS = 42
_ROWS_OF_A_HEADING = 4


class _Fit(NamedTuple):
    """One way to set a table. The lengths are in points, and are those of ACM's sigconf."""

    environment: str
    room: float
    size: str
    em: float
    padding: float


# From the most to the least wanted. Text is never set smaller than a footnote.
_FITS = (
    _Fit("table", room=241, size=r"\small", em=8, padding=6),
    _Fit("table", room=241, size=r"\small", em=8, padding=4),
    _Fit("table", room=241, size=r"\footnotesize", em=7, padding=3.5),
    _Fit("table*", room=506, size=r"\small", em=8, padding=6),
    _Fit("table*", room=506, size=r"\small", em=8, padding=4),
    _Fit("table*", room=506, size=r"\footnotesize", em=7, padding=3.5),
)

# This shrinks a table only on a narrower page than ACM's, and only if graphicx is loaded.
_SHRINK_TO_FIT = (
    r"\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
)


def _heading_lines(column: ShownColumn) -> list[str]:
    """A heading is broken at its spaces where it is much longer than the cells below it."""
    longest = max((len(cell.text + cell.deviation) for cell in column.cells), default=0)
    width = max(longest + 3, _HEADING_CHARACTERS)
    lines = textwrap.wrap(column.heading, width, break_long_words=False, break_on_hyphens=False)
    return lines or [""]


def _cell_ems(cell: Cell) -> float:
    ems = width_in_ems(cell.text) * (_BOLD_WIDENING if cell.is_best else 1)
    return ems + (width_in_ems(f" ±{cell.deviation}") if cell.deviation else 0)


def _column_widths(grid: Grid, fit: _Fit) -> list[float]:
    widths = []
    for group in groups(grid):
        below = []
        for column in group:
            ems = [*map(width_in_ems, _heading_lines(column)), *map(_cell_ems, column.cells)]
            below.append(max(ems) * fit.em + 2 * fit.padding)
        # TeX gives the last column whatever more the group's heading needs.
        above = width_in_ems(group[0].group) * fit.em + 2 * fit.padding
        below[-1] += max(above - sum(below), 0)
        widths += below
    return widths


def _fits(blocks: Sequence[Grid], fit: _Fit) -> bool:
    """Whether blocks that stand one below another, and share their columns, have room."""
    by_column = itertools.zip_longest(*(_column_widths(each, fit) for each in blocks), fillvalue=0)
    return sum(map(max, by_column)) <= fit.room


def _pages(grid: Grid) -> list[list[Grid]]:
    """The blocks of each float. A table that is longer than a page takes several."""
    n_rows = len(grid[0].cells)
    blocks = [
        [column._replace(cells=column.cells[start : start + _MOST_ROWS]) for column in block]
        for block in in_blocks(grid, lambda parts: _fits(parts, _FITS[-1]))
        for start in range(0, n_rows or 1, _MOST_ROWS)
    ]
    size = max(_MOST_ROWS // (n_rows + _ROWS_OF_A_HEADING), 1)
    return [blocks[start : start + size] for start in range(0, len(blocks), size)]


def _cell(cell: Cell, column: ShownColumn) -> str:
    source = escaped(cell.text)
    if not column.is_text:
        source = source.replace("+", "$+$")  # as wide as a minus sign
    if cell.is_best:
        source = rf"\textbf{{{source}}}"
    if cell.deviation:
        source += rf"\,$\pm$\,{cell.deviation}"
    if cell.mark:
        # The mark takes no room, so the digits of a column line up.
        symbol = "*" if cell.mark == "*" else r"\dagger"
        source += rf"\rlap{{$^{{{symbol}}}$}}"
    return source


def _alignment(column: ShownColumn) -> str:
    return "l" if column.is_text else "r"


def _heading(column: ShownColumn) -> str:
    lines = [escaped(line) for line in _heading_lines(column)]
    side = "c" if any(cell.deviation for cell in column.cells) else _alignment(column)
    source = r"\\".join(lines)
    if len(lines) > 1:
        source = rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{source}\end{{tabular}}"
    return rf"\multicolumn{{1}}{{c}}{{{source}}}" if side == "c" else source


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _group_rows(grid: Grid) -> list[str]:
    """The headings of the groups, and the rules under them."""
    headings = []
    rules = []
    first = 1
    for group in groups(grid):
        if group[0].group:
            headings.append(rf"\multicolumn{{{len(group)}}}{{c}}{{{escaped(group[0].group)}}}")
            rules.append(rf"\cmidrule(lr){{{first}-{first + len(group) - 1}}}")
        else:
            headings.append("")
        first += len(group)
    return [_row(headings), "".join(rules)] if rules else []


def _block(grid: Grid) -> list[str]:
    rows = zip(*(column.cells for column in grid), strict=True)
    return [
        *_group_rows(grid),
        _row([_heading(column) for column in grid]),
        r"\midrule",
        *(_row(list(map(_cell, cells, grid))) for cells in rows),
    ]


def _tabular(blocks: Sequence[Grid]) -> list[str]:
    widest = max(blocks, key=len)
    alignments = "".join(map(_alignment, widest))
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", *_block(blocks[0])]
    for block in blocks[1:]:
        lines += [r"\midrule[\heavyrulewidth]", *_block(block)]
    return [*lines, r"\bottomrule", r"\end{tabular}%"]


def _caption(text: str) -> str:
    # The list of tables is set outside the float, where the stand-ins are not known.
    in_list = "" if text.isascii() else f"[{escaped(text.encode('ascii', 'ignore').decode())}]"
    return rf"\caption{in_list}{{{escaped(text)}}}"


def _float(environment: str, body: Sequence[str]) -> str:
    lines = [
        rf"\begin{{{environment}}}[tbp]",
        *stand_ins("".join(body)),
        *body,
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _as_sentence(caption: str) -> str:
    """A caption with a full stop, unless it asks a question or has one."""
    return caption if caption.endswith((".", "!")) or "?" in caption else f"{caption}."


def _table_float(blocks: Sequence[Grid], captioning: Sequence[str], notes: str) -> str:
    fit = next((fit for fit in _FITS if _fits(blocks, fit)), _FITS[-1])
    body = [
        *captioning,
        rf"\centering{fit.size}\setlength{{\tabcolsep}}{{{fit.padding:g}pt}}",
        r"\sbox0{%",
        *_tabular(blocks),
        "}",
        _SHRINK_TO_FIT,
        r"\usebox0\par\smallskip",
    ]
    if notes:
        width = r"\linewidth" if fit.environment == "table" else r"\wd0"
        body.append(rf"\parbox{{{width}}}{{\footnotesize\raggedright {escaped(notes)}}}")
    return _float(fit.environment, body)


def table_latex(table: Table, label: str) -> str:
    """A float in one column if the table fits there, and otherwise across both."""
    first, *further = _pages(table.grid())
    notes = " ".join(table.footnotes())
    captioning = [_caption(_as_sentence(table.caption)), rf"\label{{{label}}}"]
    continued = [rf"\caption{{Table~\ref{{{label}}}, continued.}}"]
    pieces = [
        *(f"% {one_line(detail)}\n" for detail in table.details),
        _table_float(first, captioning, notes),
        *(_table_float(blocks, continued, notes) for blocks in further),
    ]
    return "".join(pieces)


def figure_latex(path: str, caption: str, label: str, *, is_wide: bool) -> str:
    """A float for the figure in a file. It needs graphicx."""
    body = [
        r"\centering",
        rf"\includegraphics[width=\linewidth]{{{path}}}",
        _caption(caption),
        rf"\label{{{label}}}",
        # ACM asks for a description of each figure, for readers who cannot see it.
        rf"\ifdefined\Description\Description{{{escaped(caption)}}}\fi",
    ]
    return _float("figure*" if is_wide else "figure", body)
