"""What a study found, with all that is needed to repeat it."""

import dataclasses
import io
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastrev._utils.display import as_frame
from fastrev._utils.files import Pathlike, write_whole
from fastrev._utils.spreadsheet import write_csv
from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.studies.report.appendices import (
    data_table,
    failures_table,
    settings_table,
    splits_table,
)
from fastrev.studies.report.figures import render
from fastrev.studies.report.latex import as_latex
from fastrev.studies.report.notes import SearchSummary, origin_notes, tuning_notes
from fastrev.studies.report.page import Image, as_page, table_html
from fastrev.studies.report.table import Table


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What a study found, with all that is needed to repeat it.

    `study` and `reproduce` return this. It prints as text, and shows as HTML in a notebook.
    `report["verdict"]` is the first `Table` of that name; with several data sets, each has its
    own in `tables`.

    Attributes
    ----------
    title : str
        The study's or the paper's name.
    tables : list of Table
        Every table, data set by data set.
    data : dict of str to dict
        For each data set's name, the facts that `Comparison.data` has, and the `steps` that made
        its rows.
    protocol : dict
        The `seeds`, and the option `tune`. The study `"ranking"` adds `metrics` and `min_rating`.
    runs : list of dict
        An entry for each model on each split, with these keys:

        - `data` and `model`: the data set's name and the model's label.
        - `design`: how the split was made, with its seed.
        - `settings`: those of the trial that did best on the validation rows.
        - `trials`: the number of trials.
        - `at_edge`: the settings that tuning took to their `"lowest"` or `"highest"` value.
        - `failures`: the cause of each trial that failed.
        - `outcome`: the best trial's `mse`, `mae`, `validation_mse`, `best_epoch`, `seconds` and
          other measurements, or None if every trial failed. In the study `"ranking"`, the key
          `ranking` holds the ranking metrics, and a top-N model has no errors.
    version : str
        The version of fastrev.
    """

    title: str
    tables: list[Table]
    data: dict[str, dict[str, Any]]
    protocol: dict[str, Any]
    runs: list[dict[str, Any]]
    version: str = __version__

    def __getitem__(self, name: str) -> Table:
        for table in self.tables:
            if table.name == name:
                return table
        raise KeyError(name)

    def __str__(self) -> str:
        tables = [str(table) for table in self._tables_and_failures()]
        return "\n\n".join([self.title, *tables, "\n".join(self._method_notes())])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return "\n".join(table_html(table) for table in self._tables_and_failures())

    def to_dict(self) -> dict[str, Any]:
        """Everything in the report as plain values, ready for `json.dumps`.

        Returns
        -------
        dict
            A key for each attribute. This is what `results.json` holds.
        """
        return dataclasses.asdict(self)

    def to_frame(self) -> Any:
        """The cells of every table as one pandas frame. Each table has its own `to_frame` too.

        Returns
        -------
        pandas.DataFrame
            A row for each cell, with the columns `data`, `table`, `row`, `column`, `value` and
            `unit`.

        Raises
        ------
        MissingExtraError
            If pandas is not installed.
        """
        names = "data", "table", "row", "column", "value", "unit"
        frame: dict[str, list[Any]] = {name: [] for name in names}
        for table in self.tables:
            for row_label, *values in table.rows:
                for heading, value in zip(table.columns[1:], values, strict=True):
                    frame["data"].append(table.data)
                    frame["table"].append(table.name)
                    frame["row"].append(row_label)
                    frame["column"].append(heading)
                    frame["value"].append(value)
                    frame["unit"].append(table.unit)
        return as_frame(frame)

    def save(self, folder: Pathlike) -> None:
        """Write the report's files.

        They are `report.html`, which is self-contained; `results.json`; each table as CSV and
        LaTeX (booktabs) in `tables`; and each figure as PNG and PDF in `figures`.

        Parameters
        ----------
        folder : str or path
            It is made if it does not exist. Files of the same names are replaced.
        """
        folder = Path(folder).expanduser()
        (folder / "tables").mkdir(parents=True, exist_ok=True)
        (folder / "figures").mkdir(exist_ok=True)
        write_whole(folder / "results.json", json.dumps(self.to_dict(), indent=1))

        images = []
        for table, stem in zip(self.tables, _file_stems(self.tables), strict=True):
            write_whole(folder / "tables" / f"{stem}.csv", _as_csv(table))
            write_whole(folder / "tables" / f"{stem}.tex", as_latex(table))
            png = _save_figure(table, folder / "figures" / f"{stem}.png")
            _save_figure(table, folder / "figures" / f"{stem}.pdf")
            if png is not None:
                images.append(Image(table.caption, png))

        appendices = {
            "Protocol": [data_table(self.data, self._method_notes()), splits_table(self.runs)],
            "Settings": [settings_table(self.runs)],
        }
        page = as_page(self.title, self._tables_and_failures(), images, appendices)
        write_whole(folder / "report.html", page)

    def _tables_and_failures(self) -> list[Table]:
        failures = failures_table(self.runs)
        return [*self.tables, failures] if failures.rows else self.tables

    def _method_notes(self) -> list[str]:
        """What was done to each data set, how the models were tuned, and the seeds."""
        notes = []
        for name, facts in self.data.items():
            notes += [f"{printable(name)}: {note}" for note in origin_notes(facts)]
        budget = self.protocol["tune"]
        if budget == 1 or not self.runs:
            notes.append("Settings were not tuned.")
        else:
            searches = [
                SearchSummary(run["model"], run["trials"], run["at_edge"]) for run in self.runs
            ]
            notes += tuning_notes(budget, searches)
        seeds = ", ".join(map(str, self.protocol["seeds"]))
        notes.append(f"Validation rows chose the epoch. Seeds: {seeds}. fastrev {self.version}.")
        return notes


def files_replaced(folder: Path) -> list[Path]:
    """The files already in a folder that saving a report there could replace."""
    patterns = "report.html", "results.json", "tables/*", "figures/*"
    return [path for pattern in patterns for path in folder.glob(pattern)]


def _file_stems(tables: Sequence[Table]) -> list[str]:
    """Each table's name, numbered from the second that has it: "alpha", "alpha-2"."""
    stems = []
    counts: Counter[str] = Counter()
    for table in tables:
        counts[table.name] += 1
        count = counts[table.name]
        stems.append(table.name if count == 1 else f"{table.name}-{count}")
    return stems


def _as_csv(table: Table) -> str:
    header = ["Data", *table.columns, "Unit"]
    rows = [[printable(table.data), *row, table.unit] for row in table.rows]
    text = io.StringIO()
    write_csv(text, [header, *rows])
    return text.getvalue()


def _save_figure(table: Table, path: Path) -> bytes | None:
    """Write the table's figure in the format of the path's suffix, and return it if it has one."""
    content = render(table, path.suffix.removeprefix("."))
    if content is None:
        path.unlink(missing_ok=True)  # an earlier run's figure would pass for this table's
    else:
        write_whole(path, content)
    return content
