"""Why a model predicted what it did."""

import dataclasses
import html
from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fastrev._utils.display import Tabular, aligned, as_html
from fastrev._utils.terminal import printable
from fastrev.core.tasks import RatingScale

# In deviations of the ratings. A float32 score cannot tell a smaller term from zero.
_ZERO = 1e-7
# Likewise in deviations. On sparse data, most factors shrink to nearly nothing.
_SMALLEST_PART_SHOWN = 1e-3


class Evidence(NamedTuple):
    """Something that a model drew on for one prediction, such as a topic or a neighbour.

    Attributes
    ----------
    kind : str
        What it is.
    text : str
        Its words, or its name.
    weight : float or None
        How much it counted, if the model can say.
    """

    kind: str
    text: str
    weight: float | None = None


class ScoreTerms(NamedTuple):
    """A model's own part of an explanation, which its `_account` returns.

    Attributes
    ----------
    terms : dict of str to float
        Named parts that sum to the standardised score.
    evidence : tuple of Evidence
        The words or neighbours behind them.
    reason : str
        A sentence for the customer, if the model can give one.
    """

    terms: dict[str, float]
    evidence: tuple[Evidence, ...] = ()
    reason: str = ""


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation(Tabular):
    """One prediction as a sum of terms, with the words or neighbours that the model used.

    Attributes
    ----------
    user, item : str
        The pair that was asked about.
    prediction : float
        The predicted rating, or a top-N model's score.
    terms : dict of str to float
        Named parts, in the ratings' units, that sum to the prediction. The first is the mean
        training rating, except in a top-N model. Other terms are left out where they are zero.
    evidence : list of Evidence
        The topics, words, phrases, reviews or neighbours that the model drew on.
    is_rating : bool
        False if the prediction is a top-N model's score.
    reason : str
        Why the item is recommended, in a sentence that a customer can read. It is empty for a
        model that gives none.
    """

    user: str
    item: str
    prediction: float
    terms: dict[str, float]
    evidence: list[Evidence]
    is_rating: bool = True
    reason: str = ""

    def to_dict(self) -> dict[str, Any]:
        """The explanation as plain values that JSON can hold."""
        evidence = [each._asdict() for each in self.evidence]
        return dataclasses.asdict(self) | {"evidence": evidence}

    def to_columns(self) -> dict[str, list[Any]]:
        """The columns `kind`, `text` and `weight`, with a row for each term and each evidence."""
        terms = [Evidence("term", name, value) for name, value in self.terms.items()]
        rows = terms + self.evidence
        return {column: [getattr(row, column) for row in rows] for column in Evidence._fields}

    def _tables(self) -> list[tuple[list[str], list[Any]]]:
        total = "= prediction" if self.is_rating else "= score"
        term_rows = [*self.terms.items(), (total, self.prediction)]
        unit = "Rating" if self.is_rating else "Score"
        tables: list[tuple[list[str], list[Any]]] = [(["Term", unit], term_rows)]
        if self.evidence:
            evidence_rows = [(each.kind, each.weight, each.text) for each in self.evidence]
            tables.append((["Evidence", "Weight", ""], evidence_rows))
        return tables

    def _repr_html_(self) -> str:
        reason = f"<p>{html.escape(self.reason)}</p>\n" if self.reason else ""
        return reason + "\n".join(as_html(*table) for table in self._tables())

    def __repr__(self) -> str:
        heading = printable(f"User {self.user!r}, item {self.item!r}")
        if self.reason:
            heading += f"\n{printable(self.reason)}"
        return "\n\n".join([heading, *(aligned(*table) for table in self._tables())])


def numbered_terms(
    noun: str, parts: NDArray[Any], order: Iterable[int], most_shown: int | None = None
) -> dict[str, float]:
    """Terms such as "factor 3" for the parts that matter, in this order, and one for the rest."""
    order = list(order)
    shown = [k for k in order if abs(parts[k]) >= _SMALLEST_PART_SHOWN][:most_shown]
    rest = [k for k in order if k not in shown]
    terms = {f"{noun} {k}": parts[k] for k in shown}
    terms[f"other {noun}s" if shown else f"all {noun}s"] = parts[rest].sum()
    return terms


def rating_terms(score_terms: dict[str, float], scale: RatingScale | None) -> dict[str, float]:
    """The mean, then each of a score's terms in the ratings' units, unless it is zero.

    A top-N model's score has no scale and no mean, and its terms stay as they are.
    """
    if scale is None:
        return {name: float(term) for name, term in score_terms.items() if abs(term) > _ZERO}
    terms = {"mean": scale.mean}
    for name, term in score_terms.items():
        if abs(term) > _ZERO and scale.deviation:
            terms[name] = scale.deviation * float(term)
    return terms
