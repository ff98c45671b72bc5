"""A grid as an HTML table, which needs no style sheet to be read."""

from html import escape

from fastrev._utils.display import NOT_MATHEMATICS
from fastrev.studies.report.grid import Cell, Grid, ShownColumn, blocks_on_a_screen, groups

# The mark takes no room, so the digits of a column line up.
_MARK_STYLE = "display:inline-block;width:0;line-height:0"


def _element(tag: str, content: str, column: ShownColumn) -> str:
    style = "text-align:left" if column.is_text else "text-align:right;white-space:nowrap"
    return f'<{tag} style="{style}">{content}</{tag}>'


def _cell(cell: Cell, column: ShownColumn) -> str:
    content = escape(cell.text)
    if cell.is_best:
        content = f"<b>{content}</b>"
    if cell.deviation:
        content += f" ± {cell.deviation}"
    if cell.mark:
        content += f'<sup style="{_MARK_STYLE}">{cell.mark}</sup>'
    return _element("td", content, column)


def _group_heading(group: Grid) -> str:
    if not group[0].group:
        return "<td></td>"
    return f'<th colspan="{len(group)}" style="text-align:center">{escape(group[0].group)}</th>'


def _table(grid: Grid) -> str:
    head = ["".join(_element("th", escape(column.heading), column) for column in grid)]
    if any(column.group for column in grid):
        head.insert(0, "".join(map(_group_heading, groups(grid))))
    rows = zip(*(column.cells for column in grid), strict=True)
    body = ["".join(map(_cell, cells, grid)) for cells in rows]
    lines = [
        f'<table class="{NOT_MATHEMATICS}"><thead>',
        *(f"<tr>{row}</tr>" for row in head),
        "</thead><tbody>",
        *(f"<tr>{row}</tr>" for row in body),
        "</tbody></table>",
    ]
    return "\n".join(lines)


def grid_html(grid: Grid) -> str:
    """A `table` element, or several if one would be too wide."""
    return "\n".join(map(_table, blocks_on_a_screen(grid)))
