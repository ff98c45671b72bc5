"""The table of models by data sets, and the differences from the reference that lie behind it."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from fastrev.evaluation.names import MSE, Metric
from fastrev.studies.report.grid import MINUS, Column
from fastrev.studies.report.marks import decimals_of, difference_of, judged, marks_note
from fastrev.studies.report.names import data_titles
from fastrev.studies.report.notes import by_place, listed
from fastrev.studies.report.plots import Dots, Panel, Point
from fastrev.studies.report.score import Results, Score, Value
from fastrev.studies.report.table import SQUARED_POINTS, Row, Table

_NOT_RUN = "not run"


def unit_of(metrics: Iterable[Metric]) -> str:
    """The unit of each metric, or the one that they share."""

    def unit(metric: Metric) -> str:
        if metric.is_ranking:
            return "a share from 0 to 1"
        return SQUARED_POINTS if metric == MSE else "rating points"

    return by_place((metric.title, unit(metric)) for metric in metrics)


def better_note(metric: Metric) -> str:
    """Which sign of a difference is the good one."""
    return f"{'Above' if metric.is_ranking else 'Below'} zero is better."


def difference_heading(metric: Metric, reference: str) -> str:
    """The heading of differences from the model that has this title."""
    return f"{metric.title} {MINUS} {reference}"


@dataclasses.dataclass(frozen=True)
class Summary:
    """Results on some data sets, in the order of their columns, and each label's title."""

    results: Sequence[Results]
    titles: Mapping[str, str]

    @property
    def _metrics(self) -> list[Metric]:
        return list(dict.fromkeys(each.metric for each in self.results))

    @property
    def _labels(self) -> list[str]:
        return list(dict.fromkeys(label for each in self.results for label in each.cells))

    def _of_first_metric(self) -> Self:
        results = [each for each in self.results if each.metric == self._metrics[0]]
        return dataclasses.replace(self, results=results)

    def _data_title(self, results: Results) -> str:
        return data_titles(each.data for each in self.results)[results.data]

    def _reference_title(self, results: Results) -> str:
        return self.titles.get(results.reference, results.reference)

    def _references(self) -> str:
        """The reference's title, or if there are several, where each one applies."""
        pairs = {(each.metric, each.reference) for each in self.results}
        goes_by_metric = len(pairs) == len(self._metrics)
        phrase = by_place(
            (
                each.metric.title if goes_by_metric else self._data_title(each),
                self._reference_title(each),
            )
            for each in self.results
        )
        has_several = len({each.reference for each in self.results}) > 1
        return f"the reference ({phrase})" if has_several else phrase

    def _column(self, results: Results) -> Column:
        data = self._data_title(results)
        decimals = decimals_of(results.metric, results.scores)
        if len(self._metrics) == 1:
            return Column(data, decimals=decimals)
        return Column(results.metric.title, group=data, decimals=decimals)

    def _default_title(self) -> str:
        titles_by_best = defaultdict(list)
        for metric in self._metrics:
            titles_by_best["higher" if metric.is_ranking else "lower"].append(metric.title)
        phrases = [f"{listed(own)} ({best} is better)" for best, own in titles_by_best.items()]
        return f"Test {', and '.join(phrases)}"

    def notes(self) -> list[str]:
        """What the numbers are, and what their marks mean."""
        scores = [score for each in self.results for score in each.scores]
        runs = by_place((self._data_title(each), each.runs) for each in self.results)
        if any(score.deviation is not None for score in scores):
            notes = [f"Mean ± standard deviation over {runs}."]
        else:
            notes = [f"Measured on {runs}."]
        tested = [each for each in self.results if each.has_tests]
        if not tested:
            return notes
        notes.append(marks_note(dataclasses.replace(self, results=tested)._references()))
        tested_data = {each.data for each in tested}
        untested = [self._data_title(each) for each in self.results if each.data not in tested_data]
        return [*notes, f"No test could be made on {listed(untested)}."] if untested else notes

    def table(self, name: str, title: str | None = None) -> Table:
        """Each model's mean and deviation, with the best and the significant ones marked."""
        columns = [judged(each.cells, each.metric) for each in self.results]
        return Table(
            name=name,
            title=title or self._default_title(),
            columns=["Model", *(each.heading for each in self.results)],
            rows=[
                [label, *(column.get(label, _NOT_RUN) for column in columns)]
                for label in self._labels
            ],
            notes=self.notes(),
            unit=unit_of(self._metrics),
            titles=self.titles,
            layout={each.heading: self._column(each) for each in self.results},
        )

    def differences_table(self, name: str) -> Table | None:
        """The first metric's differences from the reference, or None if there are none."""
        metric = self._metrics[0]
        results = self._of_first_metric().results
        columns = [judged(each.cells, metric) for each in results]
        rows: list[Row] = []
        for label in self._labels:
            cells = [column.get(label, _NOT_RUN) for column in columns]
            if any(difference_of(cell) is not None for cell in cells):
                rows.append([label, *(part for cell in cells for part in _test_cells(cell))])
        if not rows:
            return None

        layout = {}
        for each in results:
            group = self._data_title(each) if len(results) > 1 else ""
            decimals = decimals_of(metric, each.scores)
            layout[f"{each.data} difference"] = Column("Difference", group, "difference", decimals)
            layout[f"{each.data} p_holm"] = Column("p", group, "p")
        plot = self.differences_plot()
        return Table(
            name=name,
            title=plot.title,
            columns=["Model", *layout],
            rows=rows,
            notes=[
                better_note(metric),
                "Each interval stands alone, and p has Holm's correction within the column.",
            ],
            plot=plot,
            data=results[0].data if len(results) == 1 else "",
            unit=unit_of([metric]),
            titles=self.titles,
            layout=layout,
        )

    def differences_plot(self, title_ending: str = "") -> Dots:
        """The first metric's differences from the reference, with a panel for each data set."""
        metric = self._metrics[0]
        first = self._of_first_metric()
        panels = {}
        for each in first.results:
            differences = {label: difference_of(cell) for label, cell in each.cells.items()}
            points = [Point.of(label, gap) for label, gap in differences.items() if gap is not None]
            level = each.cells.get(each.reference)
            panels[self._data_title(each)] = Panel(points, level if isinstance(level, float) else 0)
        references = {self._reference_title(each) for each in first.results}
        reference = references.pop() if len(references) == 1 else "the reference"
        return Dots(
            title=f"Difference in test {metric.title} from {first._references()}{title_ending}",
            note=f"Bars are 95% intervals. {better_note(metric)}",
            value_label=difference_heading(metric, reference),
            panels=panels,
        )


def _test_cells(cell: Value) -> tuple[Value, Value]:
    """A score's difference and its corrected p-value. A word stands in place of the first."""
    return (difference_of(cell), cell.p_holm) if isinstance(cell, Score) else (cell, None)


def across_data_sets(tables: Sequence[Table]) -> list[Table]:
    """For each table that several data sets have results in, one of models by data sets."""
    by_name = defaultdict(list)
    for table in tables:
        if table.results:
            by_name[table.name].append(table)
    joined = []
    for name, own in by_name.items():
        if len({table.data for table in own}) < 2:
            continue
        results = [each for table in own for each in table.results]
        titles = {label: title for table in own for label, title in table.titles.items()}
        summary = Summary(results, titles)
        # Files that were cut to different cores have different titles, and none fits them all.
        shared_titles = {each.title for each in own}
        title = shared_titles.pop() if len(shared_titles) == 1 else None
        plot = summary.differences_plot()
        if title and isinstance(own[0].plot, Dots):
            plot = dataclasses.replace(plot, title=own[0].plot.title)
        joined.append(dataclasses.replace(summary.table(f"{name}-all", title), plot=plot))
    return joined
