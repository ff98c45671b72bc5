"""Assigns rows to the parts of a split. Rows with one leader always land in one part."""

from collections.abc import Sequence

import numpy as np

from fastrev._utils.arrays import Float64s, Int64s
from fastrev._utils.settings import FloatRange
from fastrev.errors import DataError, SettingError

DEFAULT_FRACTIONS = (0.8, 0.1, 0.1)


def checked_fractions(fractions: Sequence[float]) -> list[float]:
    """The parts' shares, scaled to sum to one."""
    sized = isinstance(fractions, Sequence | np.ndarray) and len(fractions) > 1
    if not (sized and all(map(FloatRange(zero=False).allows, fractions))):
        raise SettingError(f"fractions must be two or more numbers above 0, not {fractions!r}.")
    return [float(fraction / sum(fractions)) for fraction in fractions]


def _deal(sizes: Int64s, fractions: Sequence[float], unit: str) -> Int64s:
    """The part of each group, taking the groups in order and leaving no part empty."""
    if len(sizes) < len(fractions):
        raise DataError(f"{len(sizes)} {unit} cannot be split into {len(fractions)} parts.")
    middles = np.cumsum(sizes) - sizes / 2
    cuts = np.searchsorted(middles, np.cumsum(fractions)[:-1] * sizes.sum())
    rank = np.arange(1, len(fractions))
    cuts = rank + np.maximum.accumulate(np.clip(cuts - rank, 0, len(sizes) - len(fractions)))
    return np.searchsorted(cuts, np.arange(len(sizes)), side="right")


def random_parts(leaders: Int64s, fractions: Sequence[float], seed: int) -> Int64s:
    sizes = np.bincount(leaders, minlength=len(leaders))
    # Every row draws a place, so a change in one group of twins leaves the others in order.
    order = np.random.default_rng(seed).permutation(len(leaders))
    order = order[sizes[order] > 0]
    part = np.zeros(len(leaders), np.int64)
    part[order] = _deal(sizes[order], fractions, "distinct reviews")
    return part[leaders]


def time_parts(leaders: Int64s, fractions: Sequence[float], times: Float64s) -> Int64s:
    """Equal times share a part. Twins follow the latest of them, so no future row is trained on."""
    latest = np.full(len(leaders), -np.inf)
    np.maximum.at(latest, leaders, times)
    _, moment, sizes = np.unique(latest[leaders], return_inverse=True, return_counts=True)
    return _deal(sizes, fractions, "distinct times")[moment]
