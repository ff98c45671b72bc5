"""Cuts regular blocks of delimited text into columns, with Arrow's parser."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastrev._kernels.text.rows import find_rows
from fastrev._utils.arrays import Int64s
from fastrev.data.cells import Cells, from_arrow
from fastrev.io.formats.csv_rows import parse_lines
from fastrev.io.formats.dialect import Dialect
from fastrev.io.formats.header import Header
from fastrev.io.formats.lines import Block, arrow_input

# Arrow takes only a separator of one byte. This one, ASCII's own, stands in for "::".
_UNIT_SEPARATOR = b"\x1f"
_BYTES_OF_A_FIRST_LINE = 1 << 14


class WholeRows(NamedTuple):
    """The whole rows at the start of a block, in a form that Arrow reads as Python would."""

    block: Block
    dialect: Dialect
    first_lines: Int64s
    """The number of the line on which each row starts."""
    spans_lines: bool
    """Whether any row has several lines."""
    rest: Block
    """The lines of a last row whose quote is still open."""

    def in_pieces(self, n_rows: int) -> Iterator["WholeRows"]:
        """The same rows, so many at a time."""
        blocks = self.block.cut_at(self.first_lines[n_rows::n_rows])
        for start, block in zip(range(0, len(self.first_lines), n_rows), blocks, strict=True):
            yield self._replace(block=block, first_lines=self.first_lines[start : start + n_rows])


def whole_rows(block: Block, dialect: Dialect) -> WholeRows | None:
    """The block's rows, or None if its quotes or spaces are too irregular for Arrow."""
    data = block.data
    separator = dialect.separator.encode()
    if len(separator) > 1:
        if _UNIT_SEPARATOR in data:
            return None
        data = data.replace(separator, _UNIT_SEPARATOR)
        separator = _UNIT_SEPARATOR
    if separator == b" ":
        if not dialect.quoted:
            return None
        data = data.replace(b"\t", b" ")

    found = find_rows(data, separator[0], dialect.quoted)
    if found is None and b'"' not in data:
        data = _without_leading_spaces(data, separator)
        found = find_rows(data, separator[0], dialect.quoted)
    if found is None:
        return None
    first_lines, n_lines, n_bytes, spans_lines = found
    return WholeRows(
        block=Block(block.first_line, data[:n_bytes]),
        dialect=dialect._replace(separator=separator.decode()),
        first_lines=first_lines.astype(np.int64) + block.first_line,
        spans_lines=spans_lines,
        rest=Block(block.first_line + n_lines, data[n_bytes:]),
    )


def _without_leading_spaces(data: bytes, separator: bytes) -> bytes:
    """Text with no quotes, without the spaces at the start of its cells."""
    for start in (separator, b"\n"):
        data = data.replace(start + b" ", start)  # much faster than a pattern, and mostly enough
        data = re.sub(re.escape(start) + b" +", start, data)
    return data.lstrip(b" ")


def arrow_columns(rows: WholeRows, header: Header, names: list[str]) -> dict[str, Cells] | None:
    """The named columns as strings, or None unless every row is data and has the same width."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    if not len(rows.first_lines):
        return None
    width = len(header.names)
    fields = [str(index) for index in range(max(width, _width_of_the_first(rows)))]
    field_of_name = {name: fields[header.names.index(name)] for name in names}
    included = [*field_of_name.values(), *fields[width:]]
    try:
        table = pa.csv.read_csv(
            arrow_input(rows.block.data),
            pa.csv.ReadOptions(
                column_names=fields, use_threads=False, block_size=len(rows.block.data) + 1
            ),
            pa.csv.ParseOptions(
                delimiter=rows.dialect.separator,
                quote_char='"' if rows.dialect.quoted else False,
                newlines_in_values=rows.spans_lines,
            ),
            pa.csv.ConvertOptions(
                include_columns=included,
                column_types=dict.fromkeys(included, pa.string()),
                check_utf8=False,  # Decoding has done that.
            ),
        )
    except pa.ArrowInvalid:
        return None

    columns = {name: table[field] for name, field in field_of_name.items()}
    # Separators may trail after the last column, but nothing else may.
    has_extra_cells = any(
        pc.max(pc.binary_length(table[field])).as_py() for field in fields[width:]
    )
    may_have_an_empty_row = all(
        pc.min(pc.binary_length(column)).as_py() == 0 for column in columns.values()
    )
    may_repeat_the_header = not header.is_missing and all(
        pc.any(pc.starts_with(column, name)).as_py() for name, column in reversed(columns.items())
    )
    if has_extra_cells or may_have_an_empty_row or may_repeat_the_header:
        return None
    if len(table) != len(rows.first_lines):
        return None
    return {name: from_arrow(column) for name, column in columns.items()}


def _width_of_the_first(rows: WholeRows) -> int:
    """How many cells the first row has, or zero if its first line does not show that."""
    line, _, _ = rows.block.data[:_BYTES_OF_A_FIRST_LINE].lstrip(b"\n").partition(b"\n")
    parsed = parse_lines([line.decode(errors="ignore")], 1, rows.dialect)
    return max((len(cells) for _, cells in parsed.rows), default=0)
