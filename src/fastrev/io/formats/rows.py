"""Turns rows of cells, from delimited text or a worksheet, into columns."""

import functools
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from operator import itemgetter
from typing import Any

from fastrev.data.cells import object_cells
from fastrev.data.columns import Sample
from fastrev.data.frames import SAMPLE_ROWS
from fastrev.data.kinds import is_blank
from fastrev.io.formats.header import (
    COMMENT_MARKS,
    Header,
    NumberedRow,
    as_names,
    find_header,
    without_trailing_blanks,
)
from fastrev.io.records import (
    BrokenRows,
    ReadContext,
    RecordBatch,
    RecordSource,
    Wanted,
    compact_positions,
)


def row_source(rows: list[NumberedRow], context: ReadContext) -> RecordSource:
    """The records in all the rows of a worksheet."""
    top_rows = first_filled_rows(rows)
    header = find_header(top_rows, context)
    last_taken = top_rows[header.n_rows_taken - 1][0] if header.n_rows_taken else 0

    def read(wanted: Callable[[], Wanted]) -> Generator[RecordBatch]:
        data_rows = ((number, cells) for number, cells in rows if number > last_taken)
        yield pick_columns(data_rows, wanted().columns, header, context.broken)

    return RecordSource(
        header=header.names,
        sample=column_sample(top_rows, header),
        batches=read,
        unit="row",
        has_header=not header.is_missing,
        header_is_a_row=True,
        header_is_borrowed=header.is_borrowed,
    )


def first_filled_rows(rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    """The rows by which a table's header and columns are judged."""
    filled = ((number, cells) for number, cells in rows if not all(map(is_blank, cells)))
    return list(islice(filled, SAMPLE_ROWS))


def column_sample(top_rows: list[NumberedRow], header: Header) -> Sample:
    """A function from a column's name to its cells in the first rows."""
    index_of_name = {name: index for index, name in enumerate(header.names)}

    @functools.cache
    def sample(name: str) -> list[Any]:
        index = index_of_name[name]
        rows = top_rows[header.n_rows_taken :]
        return [cells[index] if index < len(cells) else None for _, cells in rows]

    return sample


def pick_columns(
    rows: Iterable[NumberedRow],
    names: list[str],
    header: Header,
    broken: BrokenRows,
    *,
    may_be_short: bool = True,
) -> RecordBatch:
    """The named columns of those rows that hold data.

    A row with too few cells is filled up with blanks if it `may_be_short`, and is otherwise broken.
    """
    width = len(header.names)
    indexes = [header.names.index(name) for name in names]
    # Looking at one cell is enough to pass nearly every row as neither empty nor a header.
    probe = indexes[0]
    probe_name = None if header.is_missing else header.names[probe]
    positions = []
    kept_rows = []
    for position, cells in rows:
        if len(cells) != width or is_blank(cells[probe]) or str(cells[probe]).strip() == probe_name:
            is_short = len(cells) < width
            cells = without_trailing_blanks(cells)
            # The header comes again where several files were joined.
            if not cells or (not header.is_missing and as_names(cells) == header.names):
                continue
            if len(cells) == 1 < width and str(cells[0]).startswith(COMMENT_MARKS):
                continue
            if len(cells) > width:
                broken.add("more fields than the header", position)
                continue
            if is_short and not may_be_short:
                broken.add("fewer fields than the header", position)
                continue
            cells += [None] * (width - len(cells))
        positions.append(position)
        kept_rows.append(cells)
    columns = {
        name: object_cells(list(map(itemgetter(index), kept_rows)))
        for name, index in zip(names, indexes, strict=True)
    }
    return RecordBatch(compact_positions(positions), columns)
