"""A fitted model's error on held-out rows."""

import dataclasses
import math
from typing import Any

import numpy as np

from fastrev._utils.display import Tabular
from fastrev._version import __version__
from fastrev.core.checks import require_rows
from fastrev.core.model import Model
from fastrev.data.reviews import Reviews, Step


@dataclasses.dataclass(frozen=True)
class Metrics(Tabular):
    """Every row counts once, whether or not the model had seen its user and item."""

    mse: float
    mae: float
    rmse: float
    n_rows: int
    n_unknown_users: int
    """Rows whose user was not in training."""
    n_unknown_items: int
    model: str = dataclasses.field(repr=False)
    settings: dict[str, Any] = dataclasses.field(repr=False)
    protocol: tuple[Step, ...] = dataclasses.field(repr=False)
    fingerprint: str = dataclasses.field(repr=False)
    """Of the rows evaluated."""
    version: str = dataclasses.field(default=__version__, repr=False)

    def to_columns(self) -> dict[str, list[Any]]:
        shown = (field.name for field in dataclasses.fields(self) if field.repr)
        return {name: [getattr(self, name)] for name in ("model", *shown)}


def evaluate(model: Model, test: Reviews, *, unknown: str = "warn") -> Metrics:
    require_rows(test, "test set")
    misses = model.predict(test, unknown=unknown) - test.ratings
    users, items = model.locate(test)
    mse = float(np.mean(misses**2))
    return Metrics(
        mse=mse,
        mae=float(np.mean(np.abs(misses))),
        rmse=math.sqrt(mse),
        n_rows=len(test),
        n_unknown_users=int((users < 0).sum()),
        n_unknown_items=int((items < 0).sum()),
        model=model.name(),
        settings=model.settings() | {"random_state": model.fitted_.seed},
        protocol=test.protocol,
        fingerprint=test.fingerprint,
    )
