"""`Metrics`: what `fastrev.evaluate` measured, and what it rests on."""

import dataclasses
import functools
import html
from typing import Any

import numpy as np

from fastrev._utils.display import Tabular, aligned, as_html
from fastrev._version import __version__
from fastrev.data.reviews import Step
from fastrev.errors import SettingError
from fastrev.evaluation.intervals import Interval
from fastrev.evaluation.names import ValuesByName
from fastrev.evaluation.slices import ScoredRows, Slices
from fastrev.evaluation.top_n import RankingBasis

_HEADER = ["Metric", "Value", "95% from", "to"]


@dataclasses.dataclass(frozen=True, repr=False)
class Metrics(Tabular, ValuesByName):
    """A model's metrics on some rows, with a record of where they came from.

    `evaluate` returns this. `metrics["ndcg@10"]` is the value of the metric with that name. It
    prints as a table, with its notes below.

    Attributes
    ----------
    mse : float or None
        The mean squared error, in squared rating points. Every row counts once, whether or not
        the model had seen its user and item. It is None if the model predicts no ratings, or the
        rows have none.
    mae : float or None
        The mean absolute error, in rating points.
    rmse : float or None
        The square root of `mse`.
    values : dict of str to float
        The metrics that were asked for by name, with the coverage if any is a ranking metric.
    intervals : dict of str to Interval
        The `low` and `high` ends of each metric's 95% interval, which takes the users as a sample
        and the fitted model as given. Coverage has none, nor has a test set of one user.
    by_user : dict of str to ndarray
        The column `user`, and each user's own value of each ranking metric but coverage.
        `pandas.DataFrame` takes it. It is empty without ranking metrics.
    ranking : RankingBasis or None
        What the ranking metrics rest on: `min_rating`; the numbers of relevant rows `n_relevant`,
        of users `n_users`, of unknown ones `n_new_users` and of items in the catalogue `n_items`;
        and the relevant rows that no list can hold, as `n_new_item_rows` and `n_seen_rows`.
    n_rows : int
        The number of rows evaluated.
    n_unknown_users : int or None
        The number of rows whose user the model does not know. Like the next two, it is None for
        predictions or another library's model, unless `evaluate` was given `train`.
    n_unknown_items : int or None
        The number of rows whose item the model does not know.
    n_seen_rows : int or None
        The number of rows whose pair the model was trained on. It is 0 for a fair test.
    notes : tuple of str
        What to bear in mind, such as what ranking metrics assume.
    model : str
        The model's name, or "predictions".
    settings : dict
        The model's settings. `random_state` is the seed that the fit used, even if it was None.
        It is empty unless the model is one of fastrev's.
    protocol : tuple of dict
        The steps that made the rows, such as reading, taking a k-core and splitting.
    fingerprint : str
        The fingerprint of the rows evaluated.
    version : str
        The version of fastrev.
    """

    mse: float | None
    mae: float | None
    rmse: float | None
    values: dict[str, float]
    intervals: dict[str, Interval]
    by_user: dict[str, np.ndarray] = dataclasses.field(compare=False)
    ranking: RankingBasis | None
    n_rows: int
    n_unknown_users: int | None
    n_unknown_items: int | None
    n_seen_rows: int | None
    notes: tuple[str, ...]
    model: str
    settings: dict[str, Any]
    protocol: tuple[Step, ...]
    fingerprint: str
    version: str = __version__
    _scored_rows: ScoredRows | None = dataclasses.field(default=None, compare=False)

    @functools.cached_property
    def slices(self) -> Slices:
        """The metrics by how many training rows a test row's user, or its item, has.

        It is a table with the columns `side` ("user" or "item"), `training_rows` ("0", "1", "2-3",
        "4-7" and so on), `n_rows`, `n_users`, `metric`, `value`, `low` and `high`, and `to_frame`
        gives it to pandas. Ranking metrics are sliced by user alone. A slice of fewer than ten
        users has no interval.

        Raises
        ------
        SettingError
            If the training rows are not known, because `evaluate` was not given `train`.
        """
        if self._scored_rows is None:
            raise SettingError(
                "Slices go by each user's and item's training rows, which only fastrev's own "
                "models record. Pass them to evaluate as train=rows (--train FILE)."
            )
        return self._scored_rows.slices()

    @property
    def n_users(self) -> int | None:
        """The number of users whose lists were judged, or None without ranking metrics."""
        return self.ranking.n_users if self.ranking else None

    def to_columns(self) -> dict[str, list[Any]]:
        """The model's name, the metrics and the counts, as a table of one row.

        Returns
        -------
        dict of str to list
            Each column's name, and a list that holds its one value.
        """
        row: dict[str, Any] = {"model": self.model, **self.values}
        if self.ranking:
            row["n_users"] = self.n_users
        row["n_rows"] = self.n_rows
        row["n_unknown_users"] = self.n_unknown_users
        row["n_unknown_items"] = self.n_unknown_items
        return {name: [value] for name, value in row.items()}

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, which JSON can hold.

        Returns
        -------
        dict
            Each metric under its name, and the other attributes but `by_user` and `slices`.
        """
        return {
            "model": self.model,
            **self.values,
            "intervals": {name: ends._asdict() for name, ends in self.intervals.items()},
            "n_rows": self.n_rows,
            "n_unknown_users": self.n_unknown_users,
            "n_unknown_items": self.n_unknown_items,
            "n_seen_rows": self.n_seen_rows,
            "ranking": dataclasses.asdict(self.ranking) if self.ranking else None,
            "notes": list(self.notes),
            "settings": self.settings,
            "protocol": list(self.protocol),
            "fingerprint": self.fingerprint,
            "version": self.version,
        }

    def __repr__(self) -> str:
        table = aligned(_HEADER, self._rows()) if self.ranking else super().__repr__()
        return "\n".join([table, "", *self.notes]) if self.notes else table

    def _repr_html_(self) -> str:
        table = as_html(_HEADER, self._rows()) if self.ranking else super()._repr_html_()
        return f"{table}\n<p>{html.escape(' '.join(self.notes))}</p>" if self.notes else table

    def _shown(self, most: int = 1) -> tuple[list[str], list[Any]]:
        known = {name: value for name, (value,) in self.to_columns().items() if value is not None}
        return list(known), [list(known.values())]

    def _rows(self) -> list[list[Any]]:
        return [
            [name, value, *self.intervals.get(name, (None, None))]
            for name, value in self.values.items()
        ]
