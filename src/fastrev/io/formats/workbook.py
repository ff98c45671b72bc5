"""Reads spreadsheet workbooks, such as xlsx and xls files."""

import io
from typing import IO, Any

from fastrev.errors import DataError
from fastrev.io.formats.header import HEADER_WITHIN, NumberedRow, header_score
from fastrev.io.formats.rows import row_source
from fastrev.io.records import ReadContext, RecordSource

# An xlsx file is a zip archive, and an xls file is an OLE compound file.
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def workbook_source(stream: IO[bytes], context: ReadContext) -> RecordSource:
    """The rows of the sheet that the caller named, or else of the one that holds the reviews."""
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
    if context.options.sheet is None:
        names = book.sheet_names
    elif context.options.sheet in book.sheet_names:
        names = [context.options.sheet]
    else:
        raise DataError(
            f"There is no sheet {context.options.sheet!r}. The sheets are: {book.sheet_names}."
        )
    sheets = {name: _sheet_rows(book, name) for name in names}
    best = _best_sheet(sheets, context)
    if sum(map(bool, sheets.values())) > 1:
        context.assume(f"the reviews are on the sheet {best!r}")
    return row_source(sheets[best], context)


def _sheet_rows(book: Any, name: str) -> list[NumberedRow]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    # The empty rows above the first cell are not given, but they count in the row numbers.
    n_rows_above, _ = sheet.start or (0, 0)
    return list(enumerate(sheet.to_python(), n_rows_above + 1))


def _best_sheet(sheets: dict[str, list[NumberedRow]], context: ReadContext) -> str:
    """The sheet whose header names the most wanted columns, and of those the longest."""
    scores = {}
    for name, rows in sheets.items():
        row_scores = [header_score(cells, context.options) for _, cells in rows[:HEADER_WITHIN]]
        scores[name] = max(row_scores, default=0)
    fitting = [name for name, score in scores.items() if score >= len(context.options.required)]
    if len(fitting) > 1:
        raise DataError(
            f"Sheets {fitting} could each hold the reviews. Choose with sheet=NAME (--sheet NAME)."
        )
    best = max(sheets, key=lambda name: (scores[name], len(sheets[name])))
    others = [name for name, rows in sheets.items() if rows and name != best]
    # A sheet without a header may go on from the last one, or be the very table that was meant.
    doubtful = [name for name in others if not fitting or _is_like(sheets[name], sheets[best])]
    if doubtful:
        context.doubt(
            f"The sheet {best!r} was read, and {doubtful} passed over. Choose with sheet=NAME "
            "(--sheet NAME)."
        )
    return best


def _is_like(rows: list[NumberedRow], other_rows: list[NumberedRow]) -> bool:
    """Whether a sheet begins with a row like the one that ends another sheet."""
    _, first = rows[0]
    _, last = other_rows[-1]
    return list(map(type, first)) == list(map(type, last)) and len(set(map(type, first))) > 1
