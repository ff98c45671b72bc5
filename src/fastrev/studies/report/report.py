"""What a study found, with all that is needed to repeat it."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from fastrev._utils.display import as_frame
from fastrev._utils.files import Pathlike, write_whole
from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.core.recipes import with_recipe
from fastrev.studies.report.appendices import (
    data_table,
    failures_table,
    settings_table,
    splits_table,
)
from fastrev.studies.report.files import file_stems, save_figure, save_table, table_record
from fastrev.studies.report.names import data_titles
from fastrev.studies.report.notes import SearchSummary, origin_notes, tuning_notes
from fastrev.studies.report.page import as_page
from fastrev.studies.report.score import STATISTICS, plain, statistics_of
from fastrev.studies.report.styles import styles_of
from fastrev.studies.report.summary import across_data_sets
from fastrev.studies.report.table import Table


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What a study found, with all that is needed to repeat it.

    `study`, `reproduce` and `tabulate` return this. It prints as text, and as HTML in a notebook.
    `report["verdict"]` is the first `Table` of that name; with several data sets, each has its
    own in `tables`.

    Attributes
    ----------
    title : str
        The study's or the paper's name.
    tables : list of Table
        Every table, data set by data set. Where several data sets have a paper's Table 1, a table
        of models by data sets is added, whose name ends in `-all`.
    data : dict of str to dict
        For each data set's name, the facts that `Comparison.data` has, and the `steps` that made
        its rows.
    protocol : dict
        The `seeds` and the option `tune`. A study adds the kind of `split`, the `recipe`, and any
        `folds`, `metrics` and `min_rating`. `tabulate` adds each comparison's own, in `by_data`.
    runs : list of dict
        An entry for each model on each split, with these keys:

        - `data`, `model` and `title`: the data set's name, and the model's label and proper name.
        - `recipe`: `"paper"` for a model that `from_paper` made, and otherwise `"default"`.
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

    def __post_init__(self) -> None:
        names = {table.name for table in self.tables}
        joined = [table for table in across_data_sets(self.tables) if table.name not in names]
        # Only here is it known whether two data sets' names would look alike.
        places = data_titles(self.data)
        tables = [
            dataclasses.replace(table, data_title=places.get(table.data, table.data_title))
            for table in self.tables
        ]
        object.__setattr__(self, "tables", [*tables, *joined])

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
        return "\n".join(table._repr_html_() for table in self._tables_and_failures())

    def to_dict(self) -> dict[str, Any]:
        """Everything in the report as plain values, ready for `json.dumps`.

        Returns
        -------
        dict
            A key for each attribute. This is what `results.json` holds.
        """
        record = dataclasses.asdict(dataclasses.replace(self, tables=[]))
        return record | {"tables": [table_record(table) for table in self.tables]}

    def to_frame(self) -> Any:
        """The cells of every table as one pandas frame. Each table has its own `to_frame` too.

        Returns
        -------
        pandas.DataFrame
            A row for each cell, with the columns `data`, `table`, `row`, `column`, `value` and
            `unit`, and one for each statistic of a `Score`, such as `deviation` and `p_holm`.

        Raises
        ------
        MissingExtraError
            If pandas is not installed.
        """
        records = [
            {
                "data": table.data,
                "table": table.name,
                "row": row_label,
                "column": heading,
                "value": plain(cell),
                "unit": table.unit,
                **statistics_of(cell),
            }
            for table in self.tables
            for row_label, *cells in table.rows
            for heading, cell in zip(table.columns[1:], cells, strict=True)
        ]
        names = "data", "table", "row", "column", "value", "unit", *STATISTICS
        return as_frame({name: [record.get(name) for record in records] for name in names})

    def save(self, folder: Pathlike) -> None:
        """Write the report's files.

        They are `report.html`, which is self-contained; `results.json`; each table as CSV and
        LaTeX (booktabs) in `tables`; and each figure as PNG, PDF and a LaTeX float in `figures`.

        Parameters
        ----------
        folder : str or path
            It is made if it does not exist. Files of the same names are replaced.
        """
        folder = Path(folder).expanduser()
        (folder / "tables").mkdir(parents=True, exist_ok=True)
        (folder / "figures").mkdir(exist_ok=True)
        write_whole(folder / "results.json", json.dumps(self.to_dict(), indent=1))

        styles = styles_of(
            label for table in self.tables if table.plot for label in table.plot.labels
        )
        images = []
        for table, stem in zip(self.tables, file_stems(self.tables), strict=True):
            save_table(table, folder / "tables", stem)
            if image := save_figure(table, folder / "figures", stem, styles):
                images.append((str(table.figure_caption), image))

        appendices = {
            "Protocol": [data_table(self.data, self._method_notes()), splits_table(self.runs)],
            "Settings": [settings_table(self.runs)],
        }
        page = as_page(self.title, self._tables_and_failures(), images, appendices)
        write_whole(folder / "report.html", page)

    def _tables_and_failures(self) -> list[Table]:
        """The tables in the order of reading, in which those of several data sets come first."""
        tables = list(self.tables)
        if len(self.data) > 1:
            tables.sort(key=lambda table: bool(table.data))
        failures = failures_table(self.runs)
        return [*tables, failures] if failures.rows else tables

    def _method_notes(self) -> list[str]:
        """What was done to each data set, how the models were tuned, and the seeds."""
        notes = []
        for name, title in data_titles(self.data).items():
            facts = self.data[name]
            own = [*origin_notes(facts), *facts.get("notes", [])]
            notes += [printable(f"{title}: {note}") for note in own]
        budget = self.protocol["tune"]
        if budget == 1 or not self.runs:
            notes.append("Settings were not tuned.")
        else:
            searches = []
            for run in self.runs:
                label = with_recipe(run["model"], by_paper=run["recipe"] == "paper")
                searches.append(SearchSummary(label, run["trials"], run["at_edge"]))
            notes += tuning_notes(budget, searches)
        seeds = ", ".join(map(str, self.protocol["seeds"]))
        notes.append(f"Validation rows chose the epoch. Seeds: {seeds}. fastrev {self.version}.")
        return notes


def files_replaced(folder: Path) -> list[Path]:
    """The files already in a folder that saving a report there could replace."""
    patterns = "report.html", "results.json", "tables/*", "figures/*"
    return [path for pattern in patterns for path in folder.glob(pattern)]
