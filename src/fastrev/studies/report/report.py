"""What a study found, with all that is needed to repeat it."""

import dataclasses
import io
import json
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from fastrev._utils.display import as_frame
from fastrev._utils.files import Pathlike, write_whole
from fastrev._utils.spreadsheet import write_csv
from fastrev._utils.terminal import printable
from fastrev._version import __version__
from fastrev.studies.notes import Tuned, origin_notes, tuning_notes
from fastrev.studies.report.figures import render
from fastrev.studies.report.latex import as_latex
from fastrev.studies.report.page import as_page, table_html
from fastrev.studies.report.table import Table, Value


def files_replaced(folder: Path) -> list[Path]:
    """The files already in a folder that saving a report there could replace."""
    patterns = "report.html", "results.json", "tables/*", "figures/*"
    return [path for pattern in patterns for path in folder.glob(pattern)]


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    title: str
    tables: list[Table]
    data: dict[str, dict[str, Any]]
    protocol: dict[str, Any]
    runs: list[dict[str, Any]]
    """For each model and split: the design, the chosen settings, and their outcome."""
    version: str = __version__

    def __getitem__(self, name: str) -> Table:
        """The first table of that name."""
        return {table.name: table for table in reversed(self.tables)}[name]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def to_frame(self) -> Any:
        """Every table's cells as one pandas frame, a row for each. Tables have `to_frame` too."""
        cells = [
            (table.data, table.name, row[0], column, value, table.unit)
            for table in self.tables
            for row in table.rows
            for column, value in zip(table.columns[1:], row[1:], strict=True)
        ]
        names = "data", "table", "row", "column", "value", "unit"
        return as_frame({name: [cell[n] for cell in cells] for n, name in enumerate(names)})

    def _method(self) -> list[str]:
        notes = [
            f"{printable(name)}: {note}"
            for name, facts in self.data.items()
            for note in origin_notes(facts)
        ]
        if (budget := self.protocol["tune"]) == 1 or not self.runs:
            notes.append("Settings were not tuned.")
        else:
            searches = (Tuned(run["model"], run["trials"], run["at_edge"]) for run in self.runs)
            notes += tuning_notes(budget, searches)
        seeds = ", ".join(map(str, self.protocol["seeds"]))
        return [*notes, f"Validation rows chose the epoch. Seeds: {seeds}. fastrev {self.version}."]

    def _failures(self) -> list[Table]:
        found = Counter(
            (run["data"], run["model"], why) for run in self.runs for why in run["failures"]
        )
        rows: list[list[Value]] = [[data, model, n, why] for (data, model, why), n in found.items()]
        return [
            Table("failures", "Failed trials", ["Data", "Model", "Trials", "Cause"], rows)
        ] * bool(rows)

    def _protocol(self) -> list[Table]:
        fields = ["rows", "users", "items", "twins", "fingerprint"]
        sets = [[name, *(facts[field] for field in fields)] for name, facts in self.data.items()]
        designs = Counter(
            (
                run["data"],
                d["k_core"],
                ":".join(f"{100 * x:g}" for x in d["fractions"]),
                "together" if d["group_twins"] else "split",
                d["min_words"],
                d["min_training_rows"],
                f"{d['masked']:.0%}",
                "shuffled" if d["shuffled"] else "own",
            )
            for run in self.runs
            for d in [run["design"]]
        )
        columns = [
            "Data",
            "k-core",
            "Split",
            "Twins",
            "Fewest words",
            "Fewest training rows",
            "Blanked",
            "Texts",
        ]
        return [
            Table("data", "Data", ["Data", *map(str.capitalize, fields)], sets, self._method()),
            Table("designs", "Designs", columns, list(designs)),
        ]

    def _settings(self) -> list[Table]:
        values: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
        for run in self.runs:
            for name, value in run["settings"].items():
                values[run["model"].removesuffix(", shuffled")][name][
                    f"{value:.3g}" if isinstance(value, float) else str(value)[:80]
                ] = None
        rows = [
            [
                model,
                ", ".join(
                    f"{k}={' / '.join(v)}" for k, v in settings.items() if k != "random_state"
                ),
            ]
            for model, settings in values.items()
        ]
        note = "Where runs differ, every value is listed. results.json has each run's own."
        return [Table("settings", "Chosen settings", ["Model", "Settings"], rows, [note])]

    def save(self, folder: Pathlike) -> None:
        """Write report.html, results.json, and each table as CSV, LaTeX, PNG and PDF."""
        folder, images, stems = Path(folder).expanduser(), [], Counter[str]()
        for part in "tables", "figures":
            (folder / part).mkdir(parents=True, exist_ok=True)
        write_whole(folder / "results.json", json.dumps(self.to_dict(), indent=1))
        for table in self.tables:
            stems[table.name] += 1
            stem, text = (
                table.name + f"-{stems[table.name]}" * (stems[table.name] > 1),
                io.StringIO(),
            )
            rows = ([printable(table.data), *row, table.unit] for row in table.rows)
            write_csv(text, [["Data", *table.columns, "Unit"], *rows])
            write_whole(folder / "tables" / f"{stem}.csv", text.getvalue())
            write_whole(folder / "tables" / f"{stem}.tex", as_latex(table))
            if (png := render(table, "png")) and (pdf := render(table, "pdf")):
                write_whole(folder / "figures" / f"{stem}.png", png)
                write_whole(folder / "figures" / f"{stem}.pdf", pdf)
                images.append((table, png))
            else:  # an earlier run's figure would pass for this table's
                (folder / "figures" / f"{stem}.png").unlink(missing_ok=True)
                (folder / "figures" / f"{stem}.pdf").unlink(missing_ok=True)
        closing = {"Protocol": self._protocol(), "Settings": self._settings()}
        page = as_page(self.title, [*self.tables, *self._failures()], images, closing)
        write_whole(folder / "report.html", page)

    def __str__(self) -> str:
        return "\n\n".join(
            [self.title, *map(str, [*self.tables, *self._failures()]), "\n".join(self._method())]
        )

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return "\n".join(map(table_html, [*self.tables, *self._failures()]))
