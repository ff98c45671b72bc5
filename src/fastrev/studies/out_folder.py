"""The options `out` and `export`: what is checked and written before the fits, and after them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from fastrev._utils.files import Pathlike, refuse_to_overwrite
from fastrev._utils.settings import OneOf
from fastrev.core.model import Model
from fastrev.errors import SettingError
from fastrev.io.parts import source_files
from fastrev.studies.engine.trials import TrialStore
from fastrev.studies.export import export_predictions, export_splits, folder_names
from fastrev.studies.plan import Plan
from fastrev.studies.report.report import Report, files_replaced

EXPORT_FORMATS = "csv", "tsv", "jsonl", "parquet", "csv.gz", "tsv.gz", "jsonl.gz"


class OutFolder(NamedTuple):
    """Where a report goes, if anywhere, and the format in which rows are exported, if they are."""

    path: Path | None
    export: str | None

    @classmethod
    def chosen(cls, out: Pathlike | None, export: str | None) -> Self:
        """Check a caller's options."""
        OneOf(*EXPORT_FORMATS).check("export", export, optional=True)
        if out is None:
            if export is not None:
                raise SettingError("export needs a folder to write to. Name it with out= (--out).")
            return cls(None, None)
        path = Path(out).expanduser()
        if path.is_file():
            raise SettingError(f"out must be a folder, and {str(out)!r} is a file.")
        return cls(path, export)

    def refuse_to_overwrite(self, sources: Sequence[Pathlike], models: Iterable[Model]) -> None:
        """Raise if a file of data, or one that a model's settings name, could be replaced."""
        if self.path is None:
            return
        replaced = files_replaced(self.path)
        if self.export:
            for pattern in "splits/*/*/*", "predictions/*/*":
                replaced += self.path.glob(f"{pattern}.{self.export}")
        if not replaced:
            return
        inputs = [*source_files(sources), *(path for each in models for path in each.input_files())]
        for path in replaced:
            refuse_to_overwrite(path, inputs)

    def trial_store(self) -> TrialStore:
        """The finished trials in this folder."""
        return TrialStore(None if self.path is None else self.path / "trials")

    def begin(self, plans: Sequence[Plan]) -> None:
        """Make the folder and export the splits, so that a failure to do so costs no fit."""
        if self.path is None:
            return
        self.path.mkdir(parents=True, exist_ok=True)
        if self.export:
            for plan, name in zip(plans, folder_names(plans), strict=True):
                export_splits(plan, self.path / "splits" / name, self.export)

    def finish(self, plans: Sequence[Plan], report: Report) -> None:
        """Save the report, and export the predictions."""
        if self.path is None:
            return
        report.save(self.path)
        if self.export:
            for plan, name in zip(plans, folder_names(plans), strict=True):
                export_predictions(plan, self.path / "predictions" / name, self.export)
