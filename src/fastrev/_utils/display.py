"""Rows of values as aligned text, as HTML and as a data frame."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

from fastrev._utils.extras import import_extra
from fastrev._utils.terminal import printable


def spelled(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    """Each column's floats get as many decimals: four, or what its largest value calls for."""
    places = []
    for column in zip(*rows, strict=True):
        largest = max((abs(x) for x in column if isinstance(x, float)), default=0) or 1
        exponent = math.floor(math.log10(largest))
        small = 2 - exponent if exponent < -3 else 0  # three digits, however small the scale
        places.append(min(max(0, min(4, 4 - exponent), small), 12))
    return [[_spell(x, n) for x, n in zip(row, places, strict=True)] for row in rows]


def _spell(value: Any, places: int) -> str:
    if isinstance(value, float):
        fixed = f"{value:.{places}f}"
        return f"{value:.0e}" if value and not float(fixed) else fixed  # a tiny p is not zero
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else printable(value).replace("\n", "\\n")


def is_text(rows: Sequence[Sequence[Any]], n_columns: int) -> list[bool]:
    return [not any(isinstance(row[n], int | float) for row in rows) for n in range(n_columns)]


def aligned(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    lines, left = spelled([header, *rows]), is_text(rows, len(header))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if text else str.rjust for text in left]
    return "\n".join(
        "  ".join(pad(x, n) for pad, x, n in zip(pads, line, widths, strict=True)).rstrip()
        for line in lines
    )


def as_html(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    sides = ["left" if text else "right" for text in is_text(rows, len(header))]
    lines = []
    for n, line in enumerate(spelled([header, *rows])):
        tag = "td" if n else "th"
        cells = (
            f'<{tag} style="text-align:{side}">{html.escape(x)}</{tag}>'
            for side, x in zip(sides, line, strict=True)
        )
        lines.append(f"<tr>{''.join(cells)}</tr>")
    # The classes stop a notebook from reading dollar signs as mathematics.
    return '<table class="tex2jax_ignore mathjax_ignore">\n' + "\n".join(lines) + "\n</table>"


def as_frame(columns: Mapping[str, Any]) -> Any:
    return import_extra("pandas", "frames", "A data frame").DataFrame(columns)


class Tabular:
    """A result that prints as a table, shows as one in a notebook, and converts to pandas."""

    def to_columns(self) -> Mapping[str, Sequence[Any]]:
        raise NotImplementedError

    def to_frame(self) -> Any:
        return as_frame(self.to_columns())

    def _shown(self, most: int = 60) -> tuple[list[str], list[Sequence[Any]]]:
        columns = self.to_columns()
        rows: list[Sequence[Any]] = list(
            zip(*(column[: most + 1] for column in columns.values()), strict=True)
        )
        return list(columns), rows[:most] + [["..."] * len(columns)] * (len(rows) > most)

    def _repr_html_(self) -> str:
        return as_html(*self._shown())

    def __repr__(self) -> str:
        return aligned(*self._shown())
