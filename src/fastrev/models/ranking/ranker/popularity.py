"""What is popular now. How far back "now" reaches is learned, since fashions differ in speed."""

from typing import Any

import numpy as np

from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Float64s, Int32s
from fastrev.models.ranking.ranker.rows import AGE, LIKING

HALF_LIVES = 0.01, 0.04, 0.15
"""The shares of all rows after which a row counts half in each of the three trends."""

# The latest share of the rows, which the earlier rows' trends are mixed to predict.
_SHARE_PREDICTED = 0.15
_MOST_ROWS_PREDICTED = 100_000
_EM_STEPS = 50


def trends(items: Any, ages: Any, n_items: int) -> list[Any]:
    """For each half-life, each item's number of rows, in which the old ones count for less."""
    return [np.bincount(items, np.exp2(-ages / life), n_items) for life in HALF_LIVES]


def expected_shares(histories: Links, users: Int32s, counts: list[Any]) -> Float64s:
    """Each item's share of the next rows: a mixture of its `trends` and, last, its plain count."""
    shares = np.zeros(histories.n_targets)
    for weight, count in zip(_mixture(histories, users), counts, strict=True):
        if weight:
            shares += weight * count / count.sum()
    return shares


def _mixture(histories: Links, users: Int32s) -> Any:
    """The weights under which the earlier rows best predict the latest, by maximum likelihood."""
    items = histories.targets
    ages = histories.values[:, AGE]
    is_earlier = ages > _SHARE_PREDICTED
    earlier_items = items[is_earlier]
    earlier_ages = (ages[is_earlier] - _SHARE_PREDICTED) / (1 - _SHARE_PREDICTED)
    degrees = np.bincount(earlier_items, minlength=histories.n_targets)
    latest = np.flatnonzero(~is_earlier & (degrees[items] > 0))
    if not len(latest):
        return [0] * len(HALF_LIVES) + [1]

    # Each user counts once, and a row as much as it was liked.
    row_weights = histories.values[latest, LIKING] / np.bincount(users[latest])[users[latest]]
    some = slice(None, None, 1 + len(latest) // _MOST_ROWS_PREDICTED)
    counts = [*trends(earlier_items, earlier_ages, histories.n_targets), degrees]
    chances = np.array([count[items[latest[some]]] / count.sum() for count in counts])
    weights = np.full(len(counts), 1 / len(counts))
    for _ in range(_EM_STEPS):
        parts = weights[:, None] * chances
        weights = (parts / parts.sum(axis=0) * row_weights[some]).sum(axis=1)
        weights /= weights.sum()
    return weights
