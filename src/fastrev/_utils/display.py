"""Rows of values as aligned text, as HTML and as a data frame."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

from fastrev._utils.extras import import_extra
from fastrev._utils.terminal import printable

# These HTML classes stop a notebook from reading dollar signs as mathematics.
NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"

_USUAL_DECIMALS = 4
_MOST_DECIMALS = 12
_MOST_ROWS_SHOWN = 60


def counted(n: int, noun: str) -> str:
    """A number with its noun: "1 split", or "5 splits"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def decimals_for(column: Sequence[Any]) -> int:
    """How many decimals the floats of a column get, going by the largest of them."""
    sizes = [abs(value) for value in column if isinstance(value, float)]
    largest = max(filter(math.isfinite, sizes), default=0) or 1
    exponent = math.floor(math.log10(largest))
    if exponent < -3:
        # Three significant digits are shown, however small the scale is.
        return min(2 - exponent, _MOST_DECIMALS)
    if exponent > 0:
        return max(_USUAL_DECIMALS - exponent, 0)
    return _USUAL_DECIMALS


def _format_cell(value: Any, decimals: int) -> str:
    if isinstance(value, float):
        fixed = f"{value:.{decimals}f}"
        if value and not float(fixed):
            return f"{value:.0e}"  # A tiny p-value must not be shown as zero.
        return fixed
    if isinstance(value, int):
        return f"{value:,}"
    if value is None:
        return ""
    return printable(value).replace("\n", "\\n")


def spelled(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    """Write every cell as text.

    All the floats of a column get the same number of decimals: four, or fewer if the largest is
    ten or more, or more if it is very small.
    """
    decimals = [decimals_for(column) for column in zip(*rows, strict=True)]
    return [
        [_format_cell(value, places) for value, places in zip(row, decimals, strict=True)]
        for row in rows
    ]


def is_text(rows: Sequence[Sequence[Any]], n_columns: int) -> list[bool]:
    """For each column, whether it holds no number, and so should be aligned to the left."""
    return [
        not any(isinstance(row[column], int | float) for row in rows) for column in range(n_columns)
    ]


def padded(table: Sequence[Sequence[str]], to_the_left: Sequence[bool]) -> str:
    """Rows of text as lines, with each column aligned to the left or else to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for cells in table:
        filled = [
            cell.ljust(width) if is_left else cell.rjust(width)
            for cell, width, is_left in zip(cells, widths, to_the_left, strict=True)
        ]
        lines.append("  ".join(filled).rstrip())
    return "\n".join(lines)


def aligned(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Lay a table out as plain text, with text aligned to the left and numbers to the right."""
    return padded(spelled([header, *rows]), to_the_left=is_text(rows, len(header)))


def _html_row(cells: Sequence[str], sides: Sequence[str], tag: str) -> str:
    elements = [
        f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    ]
    return f"<tr>{''.join(elements)}</tr>"


def as_html(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """Lay a table out as HTML, with text aligned to the left and numbers to the right."""
    sides = ["left" if is_left else "right" for is_left in is_text(rows, len(header))]
    titles, *body = spelled([header, *rows])
    lines = [
        f'<table class="{NOT_MATHEMATICS}">',
        _html_row(titles, sides, "th"),
        *(_html_row(cells, sides, "td") for cells in body),
        "</table>",
    ]
    return "\n".join(lines)


def as_frame(columns: Mapping[str, Any]) -> Any:
    """Make a pandas frame of named columns. pandas is optional, so it is imported here."""
    pandas = import_extra("pandas", extra="frames", purpose="A data frame")
    return pandas.DataFrame(columns)


class Tabular:
    """A result that prints as a table, shows as one in a notebook, and converts to pandas.

    Printing shows the first 60 rows. `to_columns` and `to_frame` give all of them.
    """

    def to_columns(self) -> Mapping[str, Sequence[Any]]:
        """Give the table as plain columns, with no need for pandas.

        Returns
        -------
        dict of str to list
            Each column's values under its name. All the columns have the same length.
        """
        raise NotImplementedError

    def to_frame(self) -> Any:
        """Give the table as a pandas frame.

        Returns
        -------
        pandas.DataFrame
            A frame with the columns of `to_columns`.

        Raises
        ------
        MissingExtraError
            If pandas is not installed.
        """
        return as_frame(self.to_columns())

    def _shown(self, most: int = _MOST_ROWS_SHOWN) -> tuple[list[str], list[Sequence[Any]]]:
        """The header and the first rows, with a row of dots if there are more."""
        columns = self.to_columns()
        beginnings = [column[: most + 1] for column in columns.values()]
        rows: list[Sequence[Any]] = list(zip(*beginnings, strict=True))
        if len(rows) > most:
            rows[most] = ["..."] * len(columns)
        return list(columns), rows

    def _repr_html_(self) -> str:
        header, rows = self._shown()
        return as_html(header, rows)

    def __repr__(self) -> str:
        header, rows = self._shown()
        return aligned(header, rows)
