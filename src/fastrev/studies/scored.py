"""Models' runs as the cells and the columns of tables."""

from collections.abc import Mapping
from typing import NamedTuple

from fastrev.core.training import SIDE_NAMES
from fastrev.evaluation.coldness import band_name
from fastrev.evaluation.names import Metric
from fastrev.studies.protocol import splits_phrase
from fastrev.studies.report.grid import DASH, Column
from fastrev.studies.report.marks import as_score
from fastrev.studies.report.names import model_title
from fastrev.studies.report.plots import Curves, Point
from fastrev.studies.report.score import Results, Score, Value
from fastrev.studies.report.summary import difference_heading
from fastrev.studies.runs import Runs
from fastrev.studies.scores import Scores, Slice

# The bars of a smaller slice would be so long that no other could be read.
_LEAST_SLICE_DRAWN = 50


def score_of(scores: Scores, metric: Metric, reference: Scores | None = None) -> Score | None:
    """A model's mean and its difference from the reference, or None if it has no such metric."""
    if not scores.has(metric):
        return None
    difference = None
    if reference is not None and reference is not scores and reference.has(metric):
        difference = scores.estimate(metric, minus=reference)
    return as_score(scores.estimate(metric), scores.deviation(metric), difference)


def cell_of(runs: Runs, metric: Metric, reference: Runs | None = None) -> Value:
    """As `score_of`, or the word that says why a model has no results."""
    theirs = None if reference is None or reference.problem else reference.scores
    return runs.problem or score_of(runs.scores, metric, theirs)


def results_of(data: str, by_label: Mapping[str, Runs], metric: Metric, reference: str) -> Results:
    """Every model's cell. Without a model of the `reference`'s label, none has a difference."""
    theirs = by_label.get(reference)
    cells = {label: cell_of(runs, metric, theirs) for label, runs in by_label.items()}
    return Results(data, metric, cells, reference, runs_phrase(by_label))


def runs_phrase(by_label: Mapping[str, Runs]) -> str:
    """What the models' runs are, such as "5 random 80:10:10 splits"."""
    made = [runs for runs in by_label.values() if runs.experiments]
    return splits_phrase(made[0].specs) if made else "no split"


def difference_layout(metric: Metric, reference: str) -> dict[str, Column | None]:
    """The three columns of `difference_cells`, for the reference that has this title."""
    shown = Column(difference_heading(metric, reference), kind="difference")
    return {f"{metric.title} - {reference}": shown, "95% from": None, "to": None}


def titles_of(by_label: Mapping[str, Runs]) -> dict[str, str]:
    """Each label's proper name, even if its model was not run."""
    return {
        label: runs.experiments[0].title if runs.experiments else model_title(label)
        for label, runs in by_label.items()
    }


class Band(NamedTuple):
    """A slice of the test rows, its size over all the runs, and each model's difference there."""

    where: Slice
    size: int
    differences: Mapping[str, Value]

    @property
    def name(self) -> str:
        """Its numbers of training rows, such as "4-7"."""
        return band_name(self.where.band)

    @property
    def start(self) -> int:
        """The least of those numbers."""
        return (1 << self.where.band) // 2

    @property
    def has_intervals(self) -> bool:
        """Whether it has enough users for its differences to have intervals."""
        cells = self.differences.values()
        return all(cell.low is not None for cell in cells if isinstance(cell, Score))


def band_titles(bands: list[Band]) -> dict[str, str]:
    """A range is printed with a dash."""
    return {band.name: band.name.replace("-", DASH) for band in bands}


def coldness_plot(
    bands: list[Band], *, side: int, title: str, value_label: str, baseline: str, level: float
) -> Curves:
    """Each model's differences, over the numbers of training rows at which the bands start."""
    drawn = [band for band in bands if band.size >= _LEAST_SLICE_DRAWN and band.has_intervals]
    note = "Bars are 95% intervals."
    if len(drawn) < len(bands):
        note += " Bands with too few test rows are left out."
    return Curves(
        title=title,
        note=note,
        value_label=value_label,
        points=[
            Point.of(label, cell, x=band.start)
            for band in drawn
            for label, cell in band.differences.items()
            if isinstance(cell, Score)
        ],
        x_label=f"{SIDE_NAMES[side].capitalize()}'s training rows (start of the band)",
        x_scale="log from 0",
        level=level,
        baseline=baseline,
    )
