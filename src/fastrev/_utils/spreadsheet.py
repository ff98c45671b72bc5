"""Writes CSV and workbooks in which a spreadsheet takes users' text as text, never as a formula."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from fastrev.errors import DataError

# Text that a spreadsheet would run. It is guarded by putting an apostrophe before it.
_FORMULA = re.compile(
    r"""
    '*+                 # Text that looks guarded is guarded again, so that one can always come off.
    (?:
        (?!-\d+\Z)      # A negative whole number is harmless.
        [\s\ufeff]*
        [=+\-@\uff1d\uff0b\uff0d\uff20]     # These signs, or their full-width forms, start one.
      | [\t\r\n]
    )
    """,
    re.VERBOSE,
)
# The limits of the xlsx format. A cell's length is counted in UTF-16 code units.
_MOST_ROWS = 1_048_576
_LONGEST_CELL = 32_767
_ROWS_PER_BLOCK = 256


def in_blocks(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    """The rows in lists, each of which can be checked whole with no step of Python for a cell."""
    remaining = iter(rows)
    while block := list(islice(remaining, _ROWS_PER_BLOCK)):
        yield block


def texts_in(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """The cells that are text."""
    return filter(str.__instancecheck__, chain.from_iterable(rows))


def _guarded(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell):
        return f"'{cell}"
    return cell


def unguarded(cell: Any) -> Any:
    """The cell without the apostrophe that `write_csv` put before it, if it put one there."""
    if isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell):
        return cell[1:]
    return cell


def write_csv(out: IO[str], rows: Iterable[Sequence[Any]], separator: str = ",") -> None:
    """Write rows as CSV, with an apostrophe before any text that a spreadsheet would run."""
    # Quoted text stays in one cell even where the spreadsheet splits at semicolons.
    writer = csv.writer(out, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for block in in_blocks(rows):
        if any(map(_FORMULA.match, texts_in(block))):
            writer.writerows(map(_guarded, row) for row in block)
        else:
            writer.writerows(block)


def require_room_in_a_workbook(n_rows: int) -> None:
    """Raise a `DataError` unless a sheet can hold this many rows under its header."""
    if n_rows >= _MOST_ROWS:
        raise DataError(
            f"A workbook holds {_MOST_ROWS - 1:,} rows under its header, and this output has up to "
            f"{n_rows:,}. Write CSV or Parquet instead."
        )


def _write_text_cell(sheet: Any, row: int, column: int, text: str) -> None:
    n_code_units = len(text.encode("utf-16-le")) // 2
    if n_code_units > _LONGEST_CELL:
        raise DataError(
            f"A workbook's cell holds {_LONGEST_CELL:,} characters, and the text that begins "
            f"{text[:40]!r} is longer. Write CSV or Parquet instead."
        )
    if text.startswith("<r>"):
        # XlsxWriter would take this text for its own markup, unless it is given in pieces.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _fill_sheet(sheet: Any, rows: Iterable[Sequence[Any]]) -> None:
    for row, cells in enumerate(rows):
        require_room_in_a_workbook(row)
        for column, cell in enumerate(cells):
            if isinstance(cell, str):
                _write_text_cell(sheet, row, column, cell)
            else:
                sheet.write(row, column, cell)


def write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Write rows as an xlsx file. Text cells are typed as text, so that 007 keeps its zeros."""
    import xlsxwriter

    # The archive is built in memory. One that met a full disk would fail a second time when the
    # garbage collector closed it.
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(archive, {"constant_memory": True, "tmpdir": scratch})
        sheet = book.add_worksheet()
        try:
            _fill_sheet(sheet, rows)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            os_error = error.args[0]
            raise os_error from None
        finally:
            sheet.row_data_fh.close()
    path.write_bytes(archive.getbuffer())
