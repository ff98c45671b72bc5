"""A table's cells as a reader sees them, from which the text, the HTML and the LaTeX are made."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from fastrev._utils.display import decimals_for, padded
from fastrev._utils.terminal import printable
from fastrev.studies.report.score import Score, Value

MINUS = "\N{MINUS SIGN}"
DASH = "\N{EN DASH}"
MARKS = {"better": "*", "worse": "\N{DAGGER}"}
BEST_IN_TEXT = "\N{BULLET}"

_P_DECIMALS = 3
_CHARACTERS_ON_A_SCREEN = 130
# A column of nothing but these words is still one of numbers.
_NO_NUMBER = {"not run", "failed", "undefined", "no users"}


class Column(NamedTuple):
    """How one column of a `Table` is shown.

    Attributes
    ----------
    heading : str
        The heading that a reader sees.
    group : str
        A heading above this one, which neighbours of the same group share.
    kind : {"number", "difference", "p"}
        A difference has its sign, and is followed by its interval. A small p-value is shown as a
        bound.
    decimals : int or None
        The columns that leave this at None all get the same number.
    """

    heading: str
    group: str = ""
    kind: Literal["number", "difference", "p"] = "number"
    decimals: int | None = None


class Cell(NamedTuple):
    """A cell in words and digits: its text, and a score's deviation and marks."""

    text: str
    deviation: str = ""
    mark: str = ""
    is_best: bool = False


class ShownColumn(NamedTuple):
    """A column in words and digits. One that `is_text` is aligned to the left."""

    heading: str
    group: str
    is_text: bool
    cells: list[Cell]

    @property
    def has_marks(self) -> bool:
        """Whether its cells must leave room for a mark, so that their digits line up."""
        return any(cell.mark for cell in self.cells)


Grid = list[ShownColumn]


def one_line(text: object) -> str:
    """A user's text with nothing in it that could break a row or steer a terminal."""
    return printable(text).replace("\n", " ").replace("\t", " ")


def _digits(number: float, decimals: int, *, signed: bool = False) -> str:
    """A number that rounds to zero has no sign."""
    sign = "+" if signed and round(number, decimals) else ""
    return f"{number:{sign}z.{decimals}f}".replace("-", MINUS)


def _p_value(p: float) -> str:
    least = 10**-_P_DECIMALS
    return f"<{least}" if p < least else _digits(p, _P_DECIMALS)


def _cell(value: Value, column: Column, decimals: int) -> Cell:
    if value is None:
        return Cell(DASH)
    if isinstance(value, str):
        return Cell(one_line(value))
    if isinstance(value, int):
        return Cell(f"{value:,}")
    if column.kind == "p":
        return Cell(_p_value(value))
    text = _digits(value, decimals, signed=column.kind == "difference")
    if not isinstance(value, Score):
        return Cell(text)
    return Cell(
        text,
        deviation="" if value.deviation is None else _digits(value.deviation, decimals),
        mark=MARKS[value.significantly] if value.significantly else "",
        is_best=bool(value.is_best),
    )


def _interval_cell(value: Value, decimals: int) -> Cell:
    if not isinstance(value, Score) or value.low is None or value.high is None:
        return Cell(DASH)
    low, high = (_digits(end, decimals, signed=True) for end in (value.low, value.high))
    return Cell(f"[{low}, {high}]")


def _shown(values: Sequence[Value], column: Column, decimals: int) -> list[ShownColumn]:
    """The column, and after one of differences their intervals, if any has one."""
    group = one_line(column.group)
    is_text = all(isinstance(value, str) for value in values) and not set(values) <= _NO_NUMBER
    cells = [_cell(value, column, decimals) for value in values]
    shown = [ShownColumn(one_line(column.heading), group, is_text, cells)]
    if column.kind == "difference":
        intervals = [_interval_cell(value, decimals) for value in values]
        if any(cell.text != DASH for cell in intervals):
            shown.append(ShownColumn("95% interval", group, is_text=False, cells=intervals))
    return shown


def as_grid(
    values: Mapping[str, Sequence[Any]],
    layout: Mapping[str, Column | None],
    titles: Mapping[str, str],
) -> Grid:
    """Spell out a table, whose `values` are given column by column.

    A label among the headings, in the first column or under "Model" is replaced by its title.
    """
    values = dict(values)
    for name in {next(iter(values)), "Model"} & values.keys():
        values[name] = [titles.get(cell, cell) for cell in values[name]]
    columns = {}
    for name in values:
        if column := layout.get(name, Column(titles.get(name, name))):
            columns[name] = column
    sharing = [name for name, each in columns.items() if each.decimals is None and each.kind != "p"]
    shared_decimals = decimals_for([cell for name in sharing for cell in values[name]])

    grid = []
    for name, column in columns.items():
        decimals = shared_decimals if column.decimals is None else column.decimals
        grid += _shown(values[name], column, decimals)
    return grid


def groups(grid: Grid) -> list[Grid]:
    """The runs of neighbouring columns that share a group. A column with none stands alone."""
    runs: list[Grid] = []
    for column in grid:
        if runs and column.group and column.group == runs[-1][0].group:
            runs[-1].append(column)
        else:
            runs.append([column])
    return runs


def in_blocks(grid: Grid, fit: Callable[[list[Grid]], bool]) -> list[Grid]:
    """The grid, or else the fewest even parts of it that `fit`. Each repeats the first column."""
    labels, *others = groups(grid)
    for n_blocks in range(1, len(others) + 1):
        size = math.ceil(len(others) / n_blocks)
        blocks = [
            [*labels, *itertools.chain(*others[start : start + size])]
            for start in range(0, len(others), size)
        ]
        if fit(blocks):
            return blocks
    return [grid]


def _text_column(column: ShownColumn) -> list[str]:
    texts = [column.heading]
    for cell in column.cells:
        text = f"{BEST_IN_TEXT} {cell.text}" if cell.is_best else cell.text
        texts.append(f"{text} ± {cell.deviation}" if cell.deviation else text)
    if not column.has_marks:
        return texts
    marks = ["", *(cell.mark for cell in column.cells)]
    return [text + mark.ljust(1) for text, mark in zip(texts, marks, strict=True)]


def _text_group(group: Grid) -> list[str]:
    """The lines of a group's columns, all of one length, under the group's heading."""
    rows = list(zip(*map(_text_column, group), strict=True))
    lines = padded(rows, to_the_left=[column.is_text for column in group]).split("\n")
    width = max(map(len, lines))
    heading = f" {group[0].group} ".center(width, "-") if group[0].group else ""
    return [heading, *(line.ljust(width) for line in lines)]


def _text_block(grid: Grid) -> str:
    by_group = [_text_group(group) for group in groups(grid)]
    lines = list(zip(*by_group, strict=True))
    return padded(lines, to_the_left=[False] * len(by_group)).lstrip("\n")


def blocks_on_a_screen(grid: Grid) -> list[Grid]:
    """The grid in parts that a screen shows whole. Prose can wrap, so it is not cut."""

    def fit(blocks: list[Grid]) -> bool:
        lines = "\n".join(map(_text_block, blocks)).split("\n")
        return max(map(len, lines)) <= _CHARACTERS_ON_A_SCREEN

    return [grid] if grid[-1].is_text else in_blocks(grid, fit)


def as_text(grid: Grid) -> str:
    """The grid as aligned lines."""
    return "\n\n".join(map(_text_block, blocks_on_a_screen(grid)))


def with_hyphens(text: str) -> str:
    """The text with hyphens for minus signs, which any encoding holds and any program reads."""
    return text.replace(MINUS, "-").replace(DASH, "-")
