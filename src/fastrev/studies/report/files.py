"""A table's and a figure's files, and the plain records that programs read."""

import dataclasses
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fastrev._utils.files import write_whole
from fastrev._utils.spreadsheet import write_csv
from fastrev._utils.terminal import printable
from fastrev.studies.report.figures import Image, render
from fastrev.studies.report.latex import figure_latex, table_latex
from fastrev.studies.report.score import STATISTICS, plain, statistics_of
from fastrev.studies.report.styles import Style
from fastrev.studies.report.table import Table

_FIGURE_FORMATS = "png", "pdf", "tex"


def file_stems(tables: Sequence[Table]) -> list[str]:
    """Each table's name, numbered from the second that has it: "alpha", "alpha-2"."""
    stems = []
    counts: Counter[str] = Counter()
    for table in tables:
        counts[table.name] += 1
        count = counts[table.name]
        stems.append(table.name if count == 1 else f"{table.name}-{count}")
    return stems


def table_record(table: Table) -> dict[str, Any]:
    """The table as plain values. `statistics` has a dict for each cell of `rows`."""
    record = {field.name: getattr(table, field.name) for field in dataclasses.fields(table)}
    del record["layout"], record["results"]
    record["rows"] = [[plain(cell) for cell in row] for row in table.rows]
    record["statistics"] = [[statistics_of(cell) for cell in row] for row in table.rows]
    record["plot"] = None if table.plot is None else dataclasses.asdict(table.plot)
    return record


def _as_csv(table: Table) -> str:
    """The table's own columns, its unit, and then a column for each statistic that it has."""
    header = ["Data", *table.columns, "Unit"]
    rows = [[printable(table.data), *map(plain, row), table.unit] for row in table.rows]
    for heading, cells in table.to_columns().items():
        by_row = [statistics_of(cell) for cell in cells]
        for name in STATISTICS:
            if any(name in statistics for statistics in by_row):
                header.append(f"{heading} {name}")
                for row, statistics in zip(rows, by_row, strict=True):
                    row.append(statistics.get(name))
    text = io.StringIO()
    write_csv(text, [header, *rows])
    return text.getvalue()


def _label(table: Table, stem: str) -> str:
    return table.label or f"tab:{stem}"


def save_table(table: Table, folder: Path, stem: str) -> None:
    """Write the table as CSV and as LaTeX."""
    write_whole(folder / f"{stem}.csv", _as_csv(table))
    write_whole(folder / f"{stem}.tex", table_latex(table, _label(table, stem)))


def save_figure(table: Table, folder: Path, stem: str, styles: Mapping[str, Style]) -> Image | None:
    """Write the table's figure as PNG, PDF and a LaTeX float, and return it if there is one."""
    png, pdf, tex = (folder / f"{stem}.{suffix}" for suffix in _FIGURE_FORMATS)
    caption = table.figure_caption
    if table.plot is None or caption is None:
        for path in png, pdf, tex:
            path.unlink(missing_ok=True)  # an earlier run's figure would pass for this table's
        return None
    image = render(table.plot, table.titles, styles)
    label = f"fig:{_label(table, stem).removeprefix('tab:')}"
    write_whole(png, image.png)
    write_whole(pdf, image.pdf)
    write_whole(
        tex, figure_latex(f"{folder.name}/{pdf.name}", caption, label, is_wide=image.is_wide)
    )
    return image
