"""CSV and workbooks in which a spreadsheet takes users' text as text."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any

from fastrev.errors import DataError

# Text that only has apostrophes before a formula gets one more, so that one can always come off.
_FORMULA = re.compile(r"'*+(?:(?!-\d+\Z)[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n])")
_MOST_ROWS = 1_048_576
_LONGEST_CELL = 32_767


def _guarded(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: Any) -> Any:
    """The cell without the apostrophe that `write_csv` gave it, if it gave one."""
    is_guarded = isinstance(cell, str) and cell.startswith("'") and _FORMULA.match(cell)
    return cell[1:] if is_guarded else cell


def write_csv(out: IO[str], rows: Iterable[Sequence[Any]], separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe first."""
    # Quoted text stays in one cell even where the spreadsheet splits at semicolons.
    writer = csv.writer(out, delimiter=separator, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_guarded, row) for row in rows)


def require_room_in_a_workbook(n_rows: int) -> None:
    """Raise unless a sheet holds this many rows under its header."""
    if n_rows >= _MOST_ROWS:
        raise DataError(
            f"A workbook holds {_MOST_ROWS - 1:,} rows under its header, and this output has up to "
            f"{n_rows:,}. Write CSV or Parquet instead."
        )


def _write_text_cell(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
        raise DataError(
            f"A workbook's cell holds {_LONGEST_CELL:,} characters, and the text that begins "
            f"{text[:40]!r} is longer. Write CSV or Parquet instead."
        )
    if text.startswith("<r>"):  # XlsxWriter would take the whole of this for its own markup
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """Text cells are typed as text, so that 007 keeps its zeros too."""
    import xlsxwriter

    # Packed in memory, since an archive that meets a full disk fails again when it is collected.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch})
        sheet = book.add_worksheet()
        try:
            for row, cells in enumerate(rows):
                require_room_in_a_workbook(row)
                for column, cell in enumerate(cells):
                    if isinstance(cell, str):
                        _write_text_cell(sheet, row, column, cell)
                    else:
                        sheet.write(row, column, cell)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            sheet.row_data_fh.close()
    path.write_bytes(packed.getbuffer())
