"""The arguments `data` and `splits`, as named data sets."""

import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from fastrev._utils.files import Pathlike
from fastrev.data.concat import stacked
from fastrev.data.reviews import Reviews
from fastrev.data.splits import DEFAULT_FRACTIONS
from fastrev.errors import DataError, DataWarning
from fastrev.io.embedding import embed_if_asked
from fastrev.io.read import read
from fastrev.studies.audit import Finding, audit, audit_note, id_doubts, leaks, scale_doubts
from fastrev.studies.engine.splits import Split, given_parts
from fastrev.studies.report.notes import describe

Data = Reviews | Pathlike | Sequence[Pathlike] | Mapping[str, Reviews]
"""One data set in memory, a path for each of some data sets, or data sets in memory by name."""

Splits = Iterable[Sequence[Reviews]]
"""The splits of one data set, each as (train, validation, test) or (train, test)."""


@dataclasses.dataclass(frozen=True, eq=False)
class DataSet:
    """The rows that a comparison or a study runs on.

    Attributes
    ----------
    name : str
        Its name in the report.
    reviews : Reviews
        Its rows. Where splits were given, these are the three parts of the first.
    source : Reviews
        The table that a `SplitSpec` is applied to: `reviews`, or every given split end to end.
    given : list of tuple of int
        The `SplitSpec.bounds` of each given split.
    findings : list of dict
        What the audit of the given splits found.
    notes : list of str
        What a reader of the results should know of the given splits.
    """

    name: str
    reviews: Reviews
    source: Reviews
    given: list[tuple[int, ...]] = dataclasses.field(default_factory=list)
    findings: list[Finding] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, name: str | None, reviews: Reviews, k_core: int = 0) -> Self:
        """A data set that is still to be split."""
        if k_core:
            reviews = reviews.k_core(k_core)
        return cls(name or _default_name(reviews), reviews, reviews)

    @classmethod
    def of_splits(cls, name: str | None, splits: object, k_core: int = 0) -> Self:
        """Audit the caller's splits, and warn of what their parts share."""
        listed = _checked_splits(splits)
        if k_core:
            listed = list(k_core_of_splits(listed, k_core))
        source, given = _end_to_end([_with_validation(parts) for parts in listed])

        findings = []
        doubts = []
        for number, bounds in enumerate(given):
            split = Split(*given_parts(source, bounds))
            findings += audit(split, number)
            doubts += [*id_doubts(split), *scale_doubts(split)]
        if found := leaks(findings):
            found.append("That can flatter a model. The rows are used as they were given.")
        if found or doubts:
            warnings.warn(" ".join([*found, *dict.fromkeys(doubts)]), DataWarning, stacklevel=3)

        notes = [audit_note(findings, source)]
        if any(len(parts) == 2 for parts in listed):
            notes.append(
                "No validation set was given, so a ninth of the training rows serve as one."
            )
        first = source.take(slice(0, given[0][-1]))
        return cls(name or _default_name(first), first, source, given, findings, notes)

    def embedded(self, encoder: str | None, device: str | None, progress: bool) -> Self:
        """The same data set with vectors from this sentence-transformers model, if one is named."""
        source = embed_if_asked(self.source, encoder, device=device, progress=progress)
        if source is self.source:
            return self
        reviews = source.take(slice(len(self.reviews)))
        return dataclasses.replace(self, reviews=reviews, source=source)

    def record(self) -> dict[str, Any]:
        """The facts that go with every result on it."""
        facts = describe(self.reviews) | {"fingerprint": self.source.fingerprint}
        if self.given:
            facts |= {"audit": self.findings, "notes": self.notes}
        return facts


def k_core_of_splits(splits: Iterable[Sequence[Reviews]], k: int) -> list[tuple[Reviews, ...]]:
    """Cut each split to the k-core of all its rows. Every row that is left stays in its part."""
    cut = []
    for parts in splits:
        step = {"step": "k_core", "k": int(k)}
        kept = given_parts(stacked(parts), _edges(parts), k_core=k)
        cut.append(tuple(part.take(slice(None), step) for part in kept))
    return cut


def _default_name(reviews: Reviews) -> str:
    return "synthetic reviews" if reviews.is_synthetic else "reviews"


def _checked_splits(splits: Any) -> list[Sequence[Reviews]]:
    listed = list(splits) if isinstance(splits, Iterable) else []
    if listed and all(isinstance(part, Reviews) for part in listed):
        listed = [listed]  # one split, without a list around it

    def is_a_split(parts: object) -> bool:
        if not isinstance(parts, Sequence) or len(parts) not in (2, 3):
            return False
        return all(isinstance(part, Reviews) for part in parts)

    if not (listed and all(map(is_a_split, listed))):
        raise DataError(
            "splits must be a list of (train, validation, test) or (train, test), each part as "
            "Reviews. Pass files and frames through fastrev.read."
        )
    if not all(len(part) for parts in listed for part in parts):
        raise DataError("A part of a given split has no rows.")
    if any(parts[0].has_ratings and not parts[-1].has_ratings for parts in listed):
        raise DataError(
            "The test set has no ratings, so there is nothing to score predictions against. To "
            "judge lists alone, read every part with rating=False (--rating '')."
        )
    return listed


def _with_validation(parts: Sequence[Reviews]) -> Split:
    if len(parts) == 3:
        return Split(*parts)
    train, test = parts
    rest, validation = train.split(fractions=DEFAULT_FRACTIONS[:2])
    return Split(rest, validation, test)


def _edges(parts: Sequence[Reviews]) -> list[int]:
    """Where each table starts when they are laid end to end, and where the last one stops."""
    return [0, *itertools.accumulate(map(len, parts))]


def _end_to_end(splits: Sequence[Split]) -> tuple[Reviews, list[tuple[int, ...]]]:
    """One table of all the splits' rows, in which an id has one code, and each split's bounds."""
    parts = [part for split in splits for part in split]
    edges = _edges(parts)
    bounds = [tuple(edges[first : first + 4]) for first in range(0, len(parts), 3)]
    return stacked(parts), bounds


def _is_in_memory(data: Data) -> bool:
    if isinstance(data, Mapping):
        return len(data) > 0 and all(isinstance(value, Reviews) for value in data.values())
    return isinstance(data, Reviews)


def paths_of(data: Data) -> list[Pathlike]:
    """The data's paths; none if it is in memory. Raises a DataError if it is neither."""
    if _is_in_memory(data):
        return []
    paths: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        raise DataError("A study takes Reviews, paths, or a dict of names and Reviews.")
    return paths


def named_reviews(data: Data, reading: Mapping[str, Any]) -> Mapping[str, Reviews]:
    """Each data set by its name in the report. Paths are read with the keywords in `reading`."""
    if isinstance(data, Reviews):
        return {_default_name(data): data}
    if isinstance(data, Mapping):
        return data
    paths = paths_of(data)
    names = [Path(path).name for path in paths]
    if len(set(names)) < len(names):
        names = [os.fspath(path) for path in paths]
    return {name: read(path, **reading) for name, path in zip(names, paths, strict=True)}
