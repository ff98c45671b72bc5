"""What a figure shows, apart from how it is drawn."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Self

from fastrev.studies.report.score import Score


class Point(NamedTuple):
    """One model's value, with the ends of its bar if it has one.

    Attributes
    ----------
    label : str
        The model's label, which decides the colour and the marker.
    value : float
        What was measured.
    low, high : float or None
        The ends of the bar.
    x : float or None
        The place on the x axis, in a `Curves` or a `Scatter`.
    """

    label: str
    value: float
    low: float | None = None
    high: float | None = None
    x: float | None = None

    @classmethod
    def of(cls, label: str, score: Score, x: float | None = None) -> Self:
        """A score with its own interval as the bar."""
        return cls(label, float(score), score.low, score.high, x)

    @classmethod
    def paired(cls, label: str, score: Score, x: float | None = None) -> Self:
        """A score with the interval of its difference as the bar, to be read by the reference."""
        low = score.difference_low
        high = score.difference_high
        if score.difference is None or low is None or high is None:
            return cls(label, float(score), x=x)
        reference = score - score.difference
        return cls(label, float(score), reference + low, reference + high, x)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plot:
    """The figure of a `Table`, which is a `Curves`, a `Dots` or a `Scatter`.

    Attributes
    ----------
    title : str
        What it shows.
    note : str
        What its bars are.
    value_label : str
        The label of the axis of the values.
    """

    title: str
    note: str
    value_label: str

    @property
    def labels(self) -> list[str]:
        """The label of each point's model."""
        raise NotImplementedError

    @property
    def n_places(self) -> int:
        """The number of places that it compares. With fewer than two, it is not drawn."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Curves(Plot):
    """A line for each model over a numeric x axis.

    Attributes
    ----------
    points : sequence of Point
        The points of all the models.
    x_label : str
        The label of the x axis.
    x_scale : {"linear", "log", "log from 0"}
        The last is linear from 0 to 1, and then logarithmic.
    level : float
        The size of the metric, in the unit of the values. It sets the axis's least span.
    baseline : str or None
        If the values are differences, the label of the model that stands at zero.
    """

    points: Sequence[Point]
    x_label: str
    x_scale: Literal["linear", "log", "log from 0"] = "linear"
    level: float
    baseline: str | None = None

    @property
    def labels(self) -> list[str]:
        """The baseline's label, and that of each point's model."""
        return [*filter(None, [self.baseline]), *(point.label for point in self.points)]

    @property
    def n_places(self) -> int:
        """The number of distinct values of x."""
        return len({point.x for point in self.points})


class Panel(NamedTuple):
    """One data set's part of a `Dots`.

    Attributes
    ----------
    points : sequence of Point
        A point for each row that has a value.
    level : float
        The size of the metric, which sets the axis's least span.
    line : float
        Where the reference stands.
    """

    points: Sequence[Point]
    level: float
    line: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dots(Plot):
    """A row for each model, with its value as a dot and a bar, beside a line for the reference.

    Attributes
    ----------
    panels : mapping of str to Panel
        The panels by their headings. A single one has no heading.
    variants_of : str or None
        If the rows are variants of one model, its label. They then all have its colour.
    """

    panels: Mapping[str, Panel]
    variants_of: str | None = None

    @property
    def rows(self) -> list[str]:
        """The distinct labels of the points."""
        points = [point for panel in self.panels.values() for point in panel.points]
        return list(dict.fromkeys(point.label for point in points))

    @property
    def labels(self) -> list[str]:
        """The labels of the models."""
        return [self.variants_of] if self.variants_of else self.rows

    @property
    def n_places(self) -> int:
        """The number of points."""
        return sum(len(panel.points) for panel in self.panels.values())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scatter(Plot):
    """A point for each model. One that has no x is drawn as a horizontal line.

    Attributes
    ----------
    points : sequence of Point
        The values are shares, so their axis starts at zero.
    x_label : str
        The label of the x axis.
    """

    points: Sequence[Point]
    x_label: str

    @property
    def labels(self) -> list[str]:
        """The label of each point's model."""
        return [point.label for point in self.points]

    @property
    def n_places(self) -> int:
        """The number of points that have an x."""
        return sum(point.x is not None for point in self.points)
