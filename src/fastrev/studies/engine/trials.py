"""A trial, which is one fit on one split: what identifies it, its outcome, and their storage."""

import base64
import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common import cpu
from fastrev._utils.arrays import Float64s
from fastrev._utils.files import write_whole
from fastrev._version import __version__
from fastrev.core.model import Model
from fastrev.evaluation.names import Metric
from fastrev.evaluation.scoring import Scoring
from fastrev.studies.engine.own_code import fastrev_digest, library_versions
from fastrev.studies.engine.splits import SplitSpec
from fastrev.studies.engine.user_code import digest_of

# The fields of an outcome that come from a model's lists, and from its predicted ratings.
_OF_LISTS = "ranking", "ranked_users", "relevant_share"
_OF_RATINGS = "validation_mse", "mse", "mae", "hit_rate", "hit_users"
_STORED_NUMBERS = "<f8"

PREDICTIONS = "predictions"
"""The key of the predicted test ratings in `Outcome.arrays`."""


class CodeDigests(NamedTuple):
    """Digests of the code that a trial runs: all of fastrev, and the model's class."""

    fastrev: str
    model: str

    @classmethod
    def of(cls, kind: type[Model]) -> Self:
        """The digests for a class of model, as the code stands in this process."""
        return cls(fastrev=fastrev_digest(), model=digest_of(kind))


DigestsByClass = Mapping[type[Model], CodeDigests]
"""Each class of model in a study, with its code as the calling process has it."""


def settings_that_matter(model: Model) -> dict[str, Any]:
    """A model's settings without `n_threads`, on which no result depends."""
    return {name: value for name, value in model.settings().items() if name != "n_threads"}


class Goal(NamedTuple):
    """What a trial measures besides the errors of a rating model, and what tuning goes by.

    Attributes
    ----------
    scoring : Scoring
        The metrics. It may have none.
    by_main_metric : bool
        Whether every model is tuned by the main metric, and makes its lists in its own way.
        Otherwise a rating model is tuned by its MSE, and lists items by their predicted ratings.
    """

    scoring: Scoring = Scoring(metrics=())
    by_main_metric: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """One fit to be made. It is small enough to send to a worker, which has the data already.

    Attributes
    ----------
    fingerprint : str
        The fingerprint of the data set.
    split_spec : SplitSpec
        How the data set is split.
    model : Model
        The unfitted model, with the settings to try.
    code : CodeDigests
        The code that the fit must run.
    goal : Goal
        What to measure.
    """

    fingerprint: str
    split_spec: SplitSpec
    model: Model
    code: CodeDigests
    goal: Goal

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that the outcome depends on, as plain values."""
        kind = type(self.model)
        # A value that JSON cannot hold, such as a function, stands as its digest.
        settings_json = json.dumps(settings_that_matter(self.model), default=digest_of)
        files = [os.stat(path) for path in self.model.input_files()]
        return {
            "data": self.fingerprint,
            "design": self.split_spec._asdict(),
            "model": f"{kind.__module__}.{kind.__qualname__}",
            "settings": json.loads(settings_json),
            "metrics": list(map(str, self.goal.scoring.metrics)),
            "min_rating": self.goal.scoring.min_rating,
            "by_main_metric": self.goal.by_main_metric,
            "files": [[file.st_size, file.st_mtime_ns] for file in files],
            "version": __version__,
            "code": self.code._asdict(),
            "kernels": cpu.selected(),
            "libraries": library_versions(),
        }

    @functools.cached_property
    def key(self) -> str:
        """A digest of `identity`. Trials with one key have one outcome."""
        identity_json = json.dumps(self.identity, sort_keys=True)
        return hashlib.sha256(identity_json.encode()).hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class Outcome:
    """All that any study needs of a trial. The fields' names are keys in `results.json`.

    Attributes
    ----------
    failure : str or None
        Why there is no result. The measurements of a failed trial keep their defaults.
    lasting : bool
        False for a failure that another attempt might not meet, which is therefore not stored.
    validation_mse : float
        The error on the validation rows.
    mse, mae : float
        The errors on the test rows.
    best_epoch : int
        The epoch that the validation rows chose.
    seconds : float
        The time that the whole trial took.
    fit_seconds : float
        The time of the fit alone, without `shared_seconds`.
    shared_seconds : float
        The time of the work that other fits on the split reuse, such as training word vectors.
    rows : list of int
        The numbers of training, validation and test rows.
    test_twins : int
        The number of test rows whose user wrote the same text in a training row.
    hit_rate : float
        HR@1 on the test rows, as a share.
    hit_users : int
        The number of users that `hit_rate` rests on.
    topics : list of list of str
        Each topic's top words, for a model that gives its users or items topics.
    ranking : dict of str to float
        The ranking metrics on the test rows, if the trial asked for any.
    ranked_users : int
        The number of users that they rest on.
    relevant_share : float
        The share of the test rows that the lists were to find.
    validation_metric : str or None
        The metric that tuning goes by, if it is not the MSE.
    validation_value : float or None
        Its value on the validation rows.
    arrays : dict of str to ndarray
        The prediction for each test row, and under a ranking metric's name each user's value of it.
    """

    failure: str | None = None
    lasting: bool = True
    validation_mse: float = 0.0
    mse: float = 0.0
    mae: float = 0.0
    best_epoch: int = 0
    seconds: float = 0.0
    fit_seconds: float = 0.0
    shared_seconds: float = 0.0
    rows: list[int] = dataclasses.field(default_factory=list)
    test_twins: int = 0
    hit_rate: float = 0.0
    hit_users: int = 0
    topics: list[list[str]] = dataclasses.field(default_factory=list)
    ranking: dict[str, float] = dataclasses.field(default_factory=dict)
    ranked_users: int = 0
    relevant_share: float = 0.0
    validation_metric: str | None = None
    validation_value: float | None = None
    arrays: dict[str, Float64s] = dataclasses.field(default_factory=dict, compare=False)

    @property
    def validation_loss(self) -> float:
        """What tuning minimises."""
        if self.validation_value is None:
            return self.validation_mse
        is_gain = Metric.named(self.validation_metric).is_ranking
        return -self.validation_value if is_gain else self.validation_value

    def record(self) -> dict[str, Any]:
        """The fields as plain values, without the arrays and what was not measured."""
        left_out = ["arrays"]
        if not self.ranking:
            left_out += _OF_LISTS
        if PREDICTIONS not in self.arrays:
            left_out += _OF_RATINGS
        if self.validation_value is None:
            left_out += ["validation_metric", "validation_value"]
        return {name: value for name, value in vars(self).items() if name not in left_out}


class TrialStore:
    """A JSON file for each finished trial, named by its key. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        if folder is not None:
            os.makedirs(folder, exist_ok=True)

    def get(self, trial: Trial) -> Outcome | None:
        """The stored outcome, or None if the trial was never run or its file is damaged."""
        if self._folder is None:
            return None
        try:
            record = json.loads((self._folder / f"{trial.key}.json").read_bytes())
            arrays = {
                name: np.frombuffer(base64.b64decode(text), _STORED_NUMBERS)
                for name, text in record["arrays"].items()
            }
            return Outcome(**record["outcome"], arrays=arrays)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def put(self, trial: Trial, outcome: Outcome) -> None:
        """Store an outcome, unless it is a failure that another attempt might not meet."""
        if self._folder is not None and outcome.lasting:
            arrays = {
                name: base64.b64encode(array.astype(_STORED_NUMBERS).tobytes()).decode()
                for name, array in outcome.arrays.items()
            }
            record = trial.identity | {"outcome": outcome.record(), "arrays": arrays}
            write_whole(self._folder / f"{trial.key}.json", json.dumps(record))
