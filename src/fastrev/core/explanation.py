"""Why a model predicted what it did."""

import dataclasses
from typing import Any, NamedTuple

from fastrev._utils.display import Tabular, aligned, as_html
from fastrev._utils.terminal import printable


class Evidence(NamedTuple):
    kind: str
    text: str
    weight: float | None = None


class ScoreTerms(NamedTuple):
    """A model's own part of an explanation. The terms sum to its standardised score."""

    terms: dict[str, float]
    evidence: tuple[Evidence, ...] = ()


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation(Tabular):
    user: str
    item: str
    prediction: float
    terms: dict[str, float]
    """In the ratings' units. They sum to the prediction."""
    evidence: list[Evidence]

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"evidence": [each._asdict() for each in self.evidence]}

    def to_columns(self) -> dict[str, list[Any]]:
        rows = [*(("term", *term) for term in self.terms.items()), *self.evidence]
        return {name: [row[n] for row in rows] for n, name in enumerate(Evidence._fields)}

    def _tables(self) -> list[tuple[list[str], list[Any]]]:
        terms = ["Term", "Rating"], [*self.terms.items(), ("= prediction", self.prediction)]
        evidence = ["Evidence", "Weight", ""], [(x.kind, x.weight, x.text) for x in self.evidence]
        return [terms, evidence] if self.evidence else [terms]

    def _repr_html_(self) -> str:
        return "\n".join(as_html(*table) for table in self._tables())

    def __repr__(self) -> str:
        heading = printable(f"User {self.user!r}, item {self.item!r}")
        return "\n\n".join([heading, *(aligned(*table) for table in self._tables())])
