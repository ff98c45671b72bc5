"""One fit on one split: running it, and keeping what came of it."""

import dataclasses
import functools
import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common import cpu
from fastrev._utils.files import write_whole
from fastrev._version import __version__
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews
from fastrev.errors import DataError, DivergenceError
from fastrev.evaluation.ranking import hit_rate
from fastrev.models.hft.model import HFT
from fastrev.studies.designs import Design, twins_in_training
from fastrev.studies.own_code import fastrev_digest, library_versions
from fastrev.studies.user_code import digest_of


class Code(NamedTuple):
    """Digests of the code that a trial runs."""

    fastrev: str
    model: str

    @classmethod
    def of(cls, kind: type[Model]) -> Self:
        """As it stands in this process."""
        return cls(fastrev_digest(), digest_of(kind))


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    fingerprint: str
    design: Design
    model: Model
    code: Code

    @functools.cached_property
    def identity(self) -> dict[str, Any]:
        """Everything that the outcome depends on."""
        settings, kind = self.model.settings(), type(self.model)
        del settings["n_threads"]
        files = map(os.stat, self.model.input_files())
        return {
            "data": self.fingerprint,
            "design": self.design._asdict(),
            "model": f"{kind.__module__}.{kind.__qualname__}",
            "settings": json.loads(json.dumps(settings, default=digest_of)),
            "files": [[file.st_size, file.st_mtime_ns] for file in files],
            "version": __version__,
            "code": self.code._asdict(),
            "kernels": cpu.selected(),
            "libraries": library_versions(),
        }

    @functools.cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class Outcome:
    failure: str | None = None
    """Why there is no result."""
    lasting: bool = True
    """False for a failure that another attempt might not meet."""
    validation_mse: float = 0.0
    mse: float = 0.0
    mae: float = 0.0
    best_epoch: int = 0
    seconds: float = 0.0
    rows: list[int] = dataclasses.field(default_factory=list)
    """In training, validation and test."""
    test_twins: int = 0
    hit_rate: float = 0.0
    hit_users: int = 0
    coldness_rows: list[int] = dataclasses.field(default_factory=list)
    """Test rows whose item has 0, 1, 2-3, 4-7... training rows."""
    coldness_errors: list[float] = dataclasses.field(default_factory=list)
    """Their summed squared errors."""
    topics: list[list[str]] = dataclasses.field(default_factory=list)


class Bench:
    """Runs trials on some data sets. It keeps the last splits, and so their word vectors."""

    def __init__(self, data: dict[str, Reviews]) -> None:
        self._data = data
        self._parts = functools.lru_cache(3)(lambda name, design: design.parts(data[name]))

    def run(self, trial: Trial, n_threads: int) -> Outcome:
        model, started = dataclasses.replace(trial.model, n_threads=n_threads), time.perf_counter()
        try:
            train, validation, test = self._parts(trial.fingerprint, trial.design)
            predictions = model.fit(train, validation=validation).predict(test, unknown="ignore")
        except (DataError, DivergenceError, MemoryError) as error:
            return Outcome(f"{type(error).__name__}: {error}", not isinstance(error, MemoryError))
        misses, items = predictions - test.ratings, train.item_column
        coldness = np.frexp(
            np.bincount(items.codes, minlength=len(items.names))[test.item_column.codes]
        )[1]
        top = self._data[trial.fingerprint].ratings.max()
        hits, n_users = hit_rate(
            test.user_column.codes, test.ratings, predictions, top, trial.design.seed
        )
        return Outcome(
            validation_mse=model.history_[model.best_epoch_ - 1].validation_mse or 0.0,
            mse=float(np.mean(misses**2)),
            mae=float(np.mean(np.abs(misses))),
            best_epoch=model.best_epoch_,
            seconds=time.perf_counter() - started,
            rows=[len(train), len(validation), len(test)],
            test_twins=twins_in_training(train, test),
            hit_rate=hits,
            hit_users=n_users,
            coldness_rows=np.bincount(coldness).tolist(),
            coldness_errors=np.bincount(coldness, misses**2).tolist(),
            topics=model.top_words(8) if isinstance(model, HFT) else [],
        )


class TrialStore:
    """A JSON file for each finished trial, named by its key. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        if folder:
            os.makedirs(folder, exist_ok=True)

    def get(self, trial: Trial) -> Outcome | None:
        if self._folder is None:
            return None
        try:
            return Outcome(
                **json.loads((self._folder / f"{trial.key}.json").read_bytes())["outcome"]
            )
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None  # never run, or damaged: either way it runs now

    def put(self, trial: Trial, outcome: Outcome) -> None:
        if self._folder and outcome.lasting:
            record = trial.identity | {"outcome": dataclasses.asdict(outcome)}
            write_whole(self._folder / f"{trial.key}.json", json.dumps(record))
