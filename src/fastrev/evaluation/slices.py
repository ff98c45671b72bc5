"""Metrics for groups of test rows, by how many training rows their user or their item has."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Float64s, Int32s
from fastrev._utils.display import Tabular
from fastrev.core.training import SIDE_NAMES, USERS
from fastrev.evaluation.coldness import FEWEST_USERS, band_name
from fastrev.evaluation.intervals import share_interval
from fastrev.evaluation.names import Metric
from fastrev.evaluation.rating_errors import Measured, rating_errors
from fastrev.evaluation.scoring import Scoring
from fastrev.evaluation.top_n import ListScores


class Slice(NamedTuple):
    """One metric on the test rows of one band. `Slices` describes the fields."""

    side: str
    training_rows: str
    n_rows: int
    n_users: int
    metric: str
    value: float
    low: float | None
    high: float | None


@dataclasses.dataclass(frozen=True, repr=False)
class Slices(Tabular):
    """Metrics by how many training rows a test row's user, or its item, has.

    It prints as a table, and `to_frame` gives a pandas frame.

    Attributes
    ----------
    rows : list of Slice
        One for each metric, side and band that has test rows. `side` is "user" or "item", and
        `training_rows` is the band: "0", "1", "2-3", "4-7" and so on. `n_rows` and `n_users` count
        the band's test rows and their users; for a ranking metric, the relevant ones. `low` and
        `high` are the ends of the 95% interval of `value`, or None for fewer than ten users.
    """

    rows: list[Slice]

    def to_columns(self) -> dict[str, list[Any]]:
        """The slices as plain columns.

        Returns
        -------
        dict of str to list
            The values of each field of a `Slice`, under its name.
        """
        return {name: [getattr(row, name) for row in self.rows] for name in Slice._fields}

    def _shown(self, most: int = 0) -> tuple[list[str], list[Any]]:
        return super()._shown(len(self.rows))


class ScoredRows(NamedTuple):
    """What `evaluate` keeps of each test row, so that slices cost nothing until they are wanted.

    Attributes
    ----------
    scoring : Scoring
        The metrics that were asked for.
    bands : list of ndarray
        Each row's band, by its user and by its item.
    users : ndarray
        Each row's user, as a number.
    residuals : ndarray or None
        Each row's prediction less its rating.
    lists : ListScores or None
        Each user's ranking metrics.
    """

    scoring: Scoring
    bands: list[NDArray[np.int8]]
    users: Int32s
    residuals: Float64s | None
    lists: ListScores | None

    def slices(self) -> Slices:
        """The slices of every metric but coverage, which is no mean over rows or users."""
        found: list[Slice] = []
        if self.residuals is not None:
            found += self._of_errors(self.residuals)
        if self.lists is not None:
            found += self._of_lists(self.lists)
        names = map(str, self.scoring.metrics)
        return Slices([row for name in names for row in found if row.metric == name])

    def _of_errors(self, residuals: Float64s) -> Iterator[Slice]:
        for side, bands in enumerate(self.bands):
            for band in np.flatnonzero(np.bincount(bands)).tolist():
                rows = np.flatnonzero(bands == band)
                users = self.users[rows]
                n_users = int(np.count_nonzero(np.bincount(users)))
                for metric, measured in rating_errors(residuals[rows], users).items():
                    yield _slice(side, band, len(rows), n_users, metric, measured)

    def _of_lists(self, lists: ListScores) -> Iterator[Slice]:
        bands = self.bands[USERS][lists.first_rows]
        for band in np.unique(bands).tolist():
            users = np.flatnonzero(bands == band)
            n_rows = int(lists.n_relevant[users].sum())
            for metric, of_all_users in lists.by_user.items():
                scores = of_all_users[users]
                measured = Measured(float(scores.mean()), share_interval(scores))
                yield _slice(USERS, band, n_rows, len(users), metric, measured)


def _slice(
    side: int, band: int, n_rows: int, n_users: int, metric: Metric, measured: Measured
) -> Slice:
    interval = measured.interval if n_users >= FEWEST_USERS else None
    low, high = interval or (None, None)
    return Slice(
        SIDE_NAMES[side], band_name(band), n_rows, n_users, str(metric), measured.value, low, high
    )
