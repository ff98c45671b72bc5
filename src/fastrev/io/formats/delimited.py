"""Reads delimited text: CSV, TSV, and the like with semicolons, bars, spaces or double colons."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from itertools import chain

import numpy as np

from fastrev._utils.ahead import mapped_ahead
from fastrev._utils.arrays import Int64s
from fastrev._utils.spreadsheet import unguarded
from fastrev.data.cells import Cells, arrow_strings, as_list, in_arrow, object_cells
from fastrev.data.columns import Sample
from fastrev.data.frames import SAMPLE_ROWS
from fastrev.data.kinds import NUMERIC, kind_of_cell, kind_of_column
from fastrev.errors import DataError
from fastrev.io.formats.csv_arrow import WholeRows, arrow_columns, whole_rows
from fastrev.io.formats.csv_rows import UNBALANCED_QUOTES, parse_lines
from fastrev.io.formats.dialect import Dialect, find_dialect
from fastrev.io.formats.header import HEADER_WITHIN, Header, NumberedRow, find_header
from fastrev.io.formats.lines import LONGEST_RECORD, Block, too_long_error
from fastrev.io.formats.rows import column_sample, first_filled_rows, pick_columns
from fastrev.io.records import (
    ReadContext,
    RecordBatch,
    RecordSource,
    Wanted,
    compact_positions,
)

# The columns by which the output of `fastrev predict` and `fastrev recommend` is recognised.
_OWN_OUTPUT_COLUMNS = ({"user", "item", "prediction"}, {"rank", "item", "score"})
# How the header of an exported split or of its predictions begins. Few other programs quote it.
_EXPORT_HEADERS = b'"user","item"', b'"user"\t"item"'
_ROWS_PER_PIECE = 1000
_FEWEST_ROWS_JUDGED = 20


def delimited_source(
    first_block: Block, later_blocks: Iterator[Block], context: ReadContext
) -> RecordSource:
    """The rows of delimited text."""
    top_lines = first_block.lines(SAMPLE_ROWS)
    dialect = find_dialect(top_lines[: 2 * HEADER_WITHIN], context)
    top_rows = first_filled_rows(parse_lines(top_lines, first_block.first_line, dialect).rows)
    if len(top_rows) < _FEWEST_ROWS_JUDGED:  # NumPy prints a vector on hundreds of lines.
        every_line = parse_lines(first_block.lines(), first_block.first_line, dialect)
        top_rows = first_filled_rows(every_line.rows)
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
    is_export = first_block.data.startswith(_EXPORT_HEADERS)

    def read(wanted: Callable[[], Wanted]) -> Generator[RecordBatch]:
        with_arrow = not first_block.is_a_small_file()
        parser = _Parser(dialect, header, sample, wanted().columns, context, with_arrow=with_arrow)
        batches = parser.batches(blocks if is_own_output else map(Block.without_marks, blocks))
        yield from map(_without_formula_guards, batches) if is_own_output or is_export else batches

    return RecordSource(
        header=header.names,
        sample=sample,
        batches=read,
        has_header=not header.is_missing,
        header_is_a_row=True,
        header_is_borrowed=header.is_borrowed,
        separator=dialect.separator,
    )


def _without_formula_guards(batch: RecordBatch) -> RecordBatch:
    """Take off the apostrophes that fastrev writes before text that looks like a formula."""
    columns = {name: _unguarded_cells(cells) for name, cells in batch.columns.items()}
    return RecordBatch(batch.positions, columns)


def _unguarded_cells(cells: Cells) -> Cells:
    if in_arrow(cells):
        import pyarrow.compute as pc

        if not pc.any(pc.starts_with(cells, "'")).as_py():
            return cells
    return object_cells(list(map(unguarded, as_list(cells))))


class _Parser:
    """Parses the blocks under a header into the columns `names`."""

    def __init__(
        self,
        dialect: Dialect,
        header: Header,
        sample: Sample,
        names: list[str],
        context: ReadContext,
        *,
        with_arrow: bool,
    ) -> None:
        self._dialect = dialect
        self._header = header
        self._sample = sample
        self._names = names
        self._context = context
        self._with_arrow = with_arrow
        self._has_seen_several_lines = False

    def batches(self, blocks: Iterator[Block]) -> Generator[RecordBatch]:
        """The rows of all the blocks."""
        with contextlib.closing(mapped_ahead(self._try_arrow, self._pieces(blocks))) as outcomes:
            for outcome in outcomes:
                yield from self._batches_of(outcome)

    def _pieces(self, blocks: Iterator[Block]) -> Iterator[WholeRows | RecordBatch]:
        """Each block's whole rows, found for Arrow or else parsed by Python.

        A row whose quote is still open at the end of a block waits for the next.
        """
        unfinished = Block(1, b"")
        for block in blocks:
            if unfinished.data:
                block = Block(unfinished.first_line, unfinished.data + block.data)
            if not block.data:
                continue
            rows = whole_rows(block, self._dialect) if self._with_arrow else None
            if rows is None:
                batch, unfinished = self._parse_with_python(block)
                yield batch
            else:
                if rows.spans_lines:
                    n_lines = rows.rest.first_line - block.first_line
                    self._refuse_swallowed_rows(block, rows.first_lines, n_lines)
                unfinished = rows.rest
                yield rows
            is_too_long = len(unfinished.data.decode()) > LONGEST_RECORD
            if is_too_long and not self._give_up_quotes(unfinished):
                raise too_long_error(unfinished.first_line)

        if unfinished.data and self._give_up_quotes(unfinished):
            batch, unfinished = self._parse_with_python(unfinished)
            yield batch
        if unfinished.data:
            n_lines = unfinished.data.count(b"\n")
            self._context.broken.add(UNBALANCED_QUOTES, unfinished.first_line, count=n_lines)

    def _try_arrow(self, piece: WholeRows | RecordBatch) -> WholeRows | RecordBatch:
        """The piece as a batch, or as it is if Arrow cannot parse it. Any thread may call this."""
        if isinstance(piece, RecordBatch):
            return piece
        columns = arrow_columns(piece, self._header, self._names)
        if columns is None:
            return piece
        return RecordBatch(compact_positions(piece.first_lines), columns)

    def _batches_of(self, outcome: WholeRows | RecordBatch) -> Iterator[RecordBatch]:
        """A batch as it is, or else the batches of rows that Arrow could not parse together."""
        if isinstance(outcome, RecordBatch):
            yield outcome
        elif len(outcome.first_lines) > _ROWS_PER_PIECE:
            # One odd row should not send a whole block to the slow parser.
            for piece in outcome.in_pieces(_ROWS_PER_PIECE):
                yield from self._batches_of(self._try_arrow(piece))
        else:
            block = outcome.block
            parsed = parse_lines(block.lines(), block.first_line, outcome.dialect)
            yield self._picked(parsed.rows)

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
        return self._picked(parsed.rows), block.after(parsed.n_lines)

    def _picked(self, rows: list[NumberedRow]) -> RecordBatch:
        # Between spaces an empty cell leaves no trace, so any cell of a short row may be missing.
        may_be_short = self._dialect.separator != " "
        positions, columns = pick_columns(
            rows, self._names, self._header, self._context.broken, may_be_short=may_be_short
        )
        if self._with_arrow and len(positions):  # The later steps are faster on Arrow's strings.
            for name, cells in columns.items():
                columns[name] = arrow_strings([cell or "" for cell in cells.tolist()])
        return RecordBatch(positions, columns)

    def _give_up_quotes(self, block: Block) -> bool:
        """Take quotes as ordinary characters from here on, if then every line is a whole row.

        Tab-separated text is often written with no quoting at all, and commas never can be.
        """
        if self._dialect.separator != "\t" or self._dialect.quoting_is_known:
            return False
        if self._has_seen_several_lines:  # Quotes have been doing their job.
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
            self._has_seen_several_lines |= len(row_lines) > 1
            if len(row_lines) > 1 and all(map(self._looks_like_a_row, row_lines)):
                raise DataError(
                    f"The quote mark in line {first_lines[row]:,} opens a cell that takes in the "
                    f"next {len(row_lines) - 1:,} line(s), which look like rows of their own. If "
                    "they are, pass quoting=False (--no-quoting), and if not, quoting=True "
                    "(--quoting)."
                )

    @functools.cached_property
    def _number_columns(self) -> list[int]:
        kinds = (kind_of_column(self._sample(name)) for name in self._header.names)
        return [index for index, kind in enumerate(kinds) if kind in NUMERIC]

    def _looks_like_a_row(self, line: str) -> bool:
        """Whether the line has a cell for each column, and a number in each column of numbers."""
        cells = line.split(self._dialect.separator)
        if len(cells) != len(self._header.names) or not self._number_columns:
            return False
        numbers = (cells[index] for index in self._number_columns)
        return all(kind_of_cell(cell) in NUMERIC and cell[0] != " " for cell in numbers)
