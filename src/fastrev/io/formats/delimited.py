"""Reads delimited text: CSV, TSV, and the like with semicolons, bars, spaces or double colons."""

from collections.abc import Callable, Generator, Iterator
from itertools import chain

import numpy as np

from fastrev._kernels.text.rows import find_rows
from fastrev._utils.ahead import made_ahead
from fastrev._utils.arrays import Int64s
from fastrev._utils.spreadsheet import unguarded
from fastrev.data.cells import Cells, as_list, from_arrow
from fastrev.data.columns import Sample
from fastrev.data.frames import SAMPLE_ROWS
from fastrev.data.kinds import NUMERIC, kind_of_cell, kind_of_column
from fastrev.errors import DataError
from fastrev.io.formats.csv_rows import UNBALANCED_QUOTES, parse_lines
from fastrev.io.formats.dialect import Dialect, find_dialect
from fastrev.io.formats.header import HEADER_WITHIN, Header, find_header
from fastrev.io.formats.lines import LONGEST_RECORD, Block, arrow_input, too_long_error
from fastrev.io.formats.rows import column_sample, first_filled_rows, pick_columns
from fastrev.io.records import (
    ReadContext,
    RecordBatch,
    RecordSource,
    Wanted,
    compact_positions,
    object_cells,
)

# The columns by which the output of `fastrev predict` and `fastrev recommend` is recognised.
_OWN_OUTPUT_COLUMNS = ({"user", "item", "prediction"}, {"rank", "item", "score"})
# Arrow takes only a separator of one byte. This one, ASCII's own, stands in for "::".
_UNIT_SEPARATOR = b"\x1f"


def delimited_source(
    first_block: Block, later_blocks: Iterator[Block], context: ReadContext
) -> RecordSource:
    """The rows of delimited text."""
    top_lines = first_block.lines(SAMPLE_ROWS)
    dialect = find_dialect(top_lines[: 2 * HEADER_WITHIN], context)
    top_rows = first_filled_rows(parse_lines(top_lines, first_block.first_line, dialect).rows)
    if not top_rows:  # A quote in the very first row may be open.
        literal = dialect._replace(quoted=False)
        top_rows = first_filled_rows(parse_lines(top_lines, first_block.first_line, literal).rows)
    header = find_header(top_rows, context)
    sample = column_sample(top_rows, header)

    n_lines_taken = 0
    if header.n_rows_taken:
        number, cells = top_rows[header.n_rows_taken - 1]
        last_line_taken = number + "".join(cells).count("\n")
        n_lines_taken = last_line_taken + 1 - first_block.first_line
    blocks = chain([first_block.after(n_lines_taken)], later_blocks)
    is_own_output = any(columns.issubset(header.names) for columns in _OWN_OUTPUT_COLUMNS)

    def read(wanted: Callable[[], Wanted]) -> Generator[RecordBatch]:
        parser = _Parser(dialect, header, sample, wanted().columns, context)
        with_arrow = not first_block.is_a_small_file()
        if is_own_output:
            yield from map(_without_formula_guards, parser.batches(blocks, with_arrow=with_arrow))
        else:
            yield from made_ahead(
                parser.batches(map(Block.without_marks, blocks), with_arrow=with_arrow)
            )

    return RecordSource(
        header=header.names,
        sample=sample,
        batches=read,
        has_header=not header.is_missing,
        header_is_a_row=True,
        separator=dialect.separator,
    )


def _without_formula_guards(batch: RecordBatch) -> RecordBatch:
    """Take off the apostrophes that fastrev writes before text that looks like a formula."""
    columns = {
        name: object_cells(list(map(unguarded, as_list(cells))))
        for name, cells in batch.columns.items()
    }
    return RecordBatch(batch.positions, columns)


class _Parser:
    """Parses the blocks under a header into the columns `names`."""

    def __init__(
        self,
        dialect: Dialect,
        header: Header,
        sample: Sample,
        names: list[str],
        context: ReadContext,
    ) -> None:
        self._dialect = dialect
        self._header = header
        self._sample = sample
        self._names = names
        self._context = context

    def batches(self, blocks: Iterator[Block], *, with_arrow: bool) -> Iterator[RecordBatch]:
        """A batch for each block. A row whose quote is open at the end waits for the next."""
        unfinished = Block(1, b"")
        for block in blocks:
            if unfinished.data:
                block = Block(unfinished.first_line, unfinished.data + block.data)
            if not block.data:
                continue
            parsed = self._parse_with_arrow(block) if with_arrow else None
            batch, unfinished = parsed or self._parse_with_python(block)
            yield batch
            is_too_long = len(unfinished.data.decode()) > LONGEST_RECORD
            if is_too_long and not self._give_up_quotes(unfinished):
                raise too_long_error(unfinished.first_line)

        if unfinished.data and self._give_up_quotes(unfinished):
            batch, unfinished = self._parse_with_python(unfinished)
            yield batch
        if unfinished.data:
            n_lines = unfinished.data.count(b"\n")
            self._context.broken.add(UNBALANCED_QUOTES, unfinished.first_line, count=n_lines)

    def _parse_with_python(self, block: Block) -> tuple[RecordBatch, Block]:
        """The whole rows of any block, and the lines that are left over."""
        lines = block.lines()
        parsed = parse_lines(lines, block.first_line, self._dialect)
        if parsed.unbalanced and self._give_up_quotes(block):
            parsed = parse_lines(lines, block.first_line, self._dialect)
        broken = self._context.broken
        for row_lines in parsed.unbalanced:
            broken.add(UNBALANCED_QUOTES, row_lines.start, count=len(row_lines))
        if len(parsed.rows) < parsed.n_lines and not parsed.unbalanced:
            first_lines = np.array([number for number, _ in parsed.rows])
            self._refuse_swallowed_rows(block, first_lines, parsed.n_lines)
        # Between spaces an empty cell leaves no trace, so any cell of a short row may be missing.
        may_be_short = self._dialect.separator != " "
        batch = pick_columns(
            parsed.rows, self._names, self._header, broken, may_be_short=may_be_short
        )
        return batch, block.after(parsed.n_lines)

    def _parse_with_arrow(self, block: Block) -> tuple[RecordBatch, Block] | None:
        """The same as `_parse_with_python` would give, or None if the block is irregular."""
        data = block.data
        separator = self._dialect.separator.encode()
        if len(separator) > 1:
            if _UNIT_SEPARATOR in data:
                return None
            data = data.replace(separator, _UNIT_SEPARATOR)
            separator = _UNIT_SEPARATOR
        if separator == b" " and not self._dialect.quoted:
            return None
        found = find_rows(data, separator[0], self._dialect.quoted)
        if found is None:
            return None
        first_lines, n_lines, n_bytes, spans_lines = found
        columns = self._arrow_columns(memoryview(data)[:n_bytes], separator, spans_lines)
        if columns is None or len(columns[self._names[0]]) != len(first_lines):
            return None

        positions = first_lines.astype(np.int64) + block.first_line
        if spans_lines:
            self._refuse_swallowed_rows(block, positions, n_lines)
        unfinished = Block(block.first_line + n_lines, data[n_bytes:])
        return RecordBatch(compact_positions(positions), columns), unfinished

    def _arrow_columns(
        self, rows: memoryview, separator: bytes, spans_lines: bool
    ) -> dict[str, Cells] | None:
        """The cells as strings, or None unless every row is a row of data of the same width."""
        import pyarrow as pa
        import pyarrow.compute as pc
        import pyarrow.csv

        width = len(self._header.names)
        first_row = parse_lines([_first_line(rows)], 1, self._dialect).rows
        n_fields = max([width, *(len(cells) for _, cells in first_row)])
        fields = [str(index) for index in range(n_fields)]
        field_of_name = {name: fields[self._header.names.index(name)] for name in self._names}
        included = [*field_of_name.values(), *fields[width:]]
        try:
            table = pa.csv.read_csv(
                arrow_input(rows),
                pa.csv.ReadOptions(
                    column_names=fields, use_threads=False, block_size=len(rows) + 1
                ),
                pa.csv.ParseOptions(
                    delimiter=separator.decode(),
                    quote_char='"' if self._dialect.quoted else False,
                    newlines_in_values=spans_lines,
                ),
                pa.csv.ConvertOptions(
                    include_columns=included,
                    column_types=dict.fromkeys(included, pa.string()),
                    check_utf8=False,  # Decoding has done that.
                ),
            )
        except pa.ArrowInvalid:
            return None

        # Separators may trail after the last column, but nothing else may.
        if any(pc.max(pc.binary_length(table[field])).as_py() for field in fields[width:]):
            return None
        columns = {name: table[field] for name, field in field_of_name.items()}
        may_have_an_empty_row = all(
            pc.min(pc.binary_length(column)).as_py() == 0 for column in columns.values()
        )
        may_repeat_the_header = not self._header.is_missing and all(
            pc.any(pc.starts_with(column, name)).as_py()
            for name, column in reversed(columns.items())
        )
        if may_have_an_empty_row or may_repeat_the_header:
            return None
        return {name: from_arrow(column) for name, column in columns.items()}

    def _give_up_quotes(self, block: Block) -> bool:
        """Take quotes as ordinary characters from here on, if then every line is a whole row.

        Tab-separated text is often written with no quoting at all, and commas never can be.
        """
        if self._dialect.separator != "\t" or self._dialect.quoting_is_known:
            return False
        n_tabs = len(self._header.names) - 1
        if any(line and line.count("\t") != n_tabs for line in block.lines()):
            return False
        self._dialect = Dialect("\t", quoted=False, quoting_is_known=True)
        self._context.assume("quotation marks are ordinary characters, as they do not pair up")
        return True

    def _refuse_swallowed_rows(self, block: Block, first_lines: Int64s, n_lines: int) -> None:
        """Raise a `DataError` if each line of a quoted cell looks like a row of its own."""
        if self._dialect.quoting_is_known or not len(first_lines):
            return
        starts = first_lines - block.first_line
        stops = np.r_[starts[1:], n_lines]
        lines = block.lines()
        for row in np.flatnonzero(stops - starts > 1):
            row_lines = [line for line in lines[starts[row] : stops[row]] if line]
            if len(row_lines) > 1 and all(map(self._looks_like_a_row, row_lines)):
                raise DataError(
                    f"The quote mark in line {first_lines[row]:,} opens a cell that takes in the "
                    f"next {len(row_lines) - 1:,} line(s), which look like rows of their own. If "
                    "they are, pass quoting=False (--no-quoting), and if not, quoting=True "
                    "(--quoting)."
                )

    def _looks_like_a_row(self, line: str) -> bool:
        """Whether the line has a cell for each column, and a number in each column of numbers."""
        cells = line.split(self._dialect.separator)
        if len(cells) != len(self._header.names):
            return False
        number_cells = [
            cell
            for name, cell in zip(self._header.names, cells, strict=True)
            if kind_of_column(self._sample(name)) in NUMERIC
        ]
        are_numbers = all(kind_of_cell(cell) in NUMERIC and cell[0] != " " for cell in number_cells)
        return are_numbers and bool(number_cells)


def _first_line(rows: memoryview) -> str:
    """The first line, as far as it is needed to count the cells of a usual row."""
    line, _, _ = bytes(rows[: 1 << 14]).lstrip(b"\n").partition(b"\n")
    return line.decode(errors="ignore")
