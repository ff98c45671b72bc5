"""Assigns rows to the parts of a split, keeping each group of rows in one part.

Groups are given as an array that holds, for each row, the position of the first row of its group.
`Reviews.twin_groups` is such an array, and `numpy.arange(n_rows)` leaves every row on its own.
"""

from collections.abc import Sequence

import numpy as np

from fastrev._utils.arrays import Float64s, Int32s, Int64s
from fastrev._utils.settings import FloatRange, IntRange
from fastrev.errors import DataError, SettingError

DEFAULT_FRACTIONS = (0.8, 0.1, 0.1)
N_FOLDS = IntRange(2, 100)
TRAIN, VALIDATION, TEST = range(3)
# Keeps the draws of validation rows apart from the others that are made from the same seed.
_FOLD_STREAM = 3


def checked_fractions(fractions: Sequence[float]) -> list[float]:
    """Check the sizes that a caller gave for the parts, and scale them to sum to one."""
    has_several = isinstance(fractions, Sequence | np.ndarray) and len(fractions) > 1
    positive = FloatRange(zero=False)
    if not has_several or not all(map(positive.allows, fractions)):
        raise SettingError(f"fractions must be two or more numbers above 0, not {fractions!r}.")
    total = sum(fractions)
    return [float(fraction / total) for fraction in fractions]


def random_parts(groups: Int64s, fractions: Sequence[float], seed: int | list[int]) -> Int64s:
    """The number of each row's part, with the groups taken in a random order."""
    n_rows = len(groups)
    group_sizes = np.bincount(groups, minlength=n_rows)
    # All rows are shuffled, and then only the first of each group is kept. That way a change in one
    # group of twins leaves the other groups in the same order.
    order = np.random.default_rng(seed).permutation(n_rows)
    order = order[group_sizes[order] > 0]
    part_of_group = np.zeros(n_rows, np.int64)
    part_of_group[order] = _consecutive_parts(group_sizes[order], fractions, "distinct reviews")
    return part_of_group[groups]


def time_parts(groups: Int64s, fractions: Sequence[float], times: Float64s) -> Int64s:
    """The number of each row's part, from earliest to latest. Equal times share a part.

    A group goes by the time of its latest row, so that no row from the future is trained on.
    """
    latest = _latest_times(groups, times)
    _, time_ranks, sizes = np.unique(latest, return_inverse=True, return_counts=True)
    return _consecutive_parts(sizes, fractions, "distinct times")[time_ranks]


def last_parts(groups: Int64s, users: Int32s, times: Float64s) -> Int64s:
    """Each row's part if a user's last group is tested, and the one before is for validation."""
    first_rows = np.flatnonzero(groups == np.arange(len(groups)))
    latest = _latest_times(groups, times)
    # By user and then by time. The sort is stable, so equal times keep the order of the rows.
    ordered = first_rows[np.lexsort((latest[first_rows], users[first_rows]))]
    n_groups_of_user = np.bincount(users[ordered])
    last_places = (np.cumsum(n_groups_of_user) - 1)[n_groups_of_user >= 3]
    if not len(last_places):
        raise DataError("Leave-last-out needs users with three reviews, and there is none.")
    part_of_group = np.full(len(groups), TRAIN, np.int64)
    part_of_group[ordered[last_places - 1]] = VALIDATION
    part_of_group[ordered[last_places]] = TEST
    return part_of_group[groups]


def fold_parts(groups: Int64s, n_folds: int, fold: int, seed: int) -> Int64s:
    """Each row's part in the split that tests one of the folds."""
    is_tested = random_parts(groups, [1 / n_folds] * n_folds, seed) == fold
    # A group is tested whole or not at all, so the others' first rows are among the others.
    place_among_others = np.cumsum(~is_tested) - 1
    other_groups = place_among_others[groups[~is_tested]]
    shares = checked_fractions(DEFAULT_FRACTIONS[:TEST])
    part_of_row = np.full(len(groups), TEST, np.int64)
    part_of_row[~is_tested] = random_parts(other_groups, shares, seed=[seed, _FOLD_STREAM, fold])
    return part_of_row


def _latest_times(groups: Int64s, times: Float64s) -> Float64s:
    """For each row, the time of the latest row in its group."""
    group_times = np.full(len(groups), -np.inf)
    np.maximum.at(group_times, groups, times)
    return group_times[groups]


def _consecutive_parts(sizes: Int64s, fractions: Sequence[float], unit: str) -> Int64s:
    """Cut a sequence of groups into parts, none of them empty, and give each group's part.

    `sizes` has the number of rows in each group, and `unit` is what an error calls the groups.
    """
    n_groups = len(sizes)
    n_parts = len(fractions)
    if n_groups < n_parts:
        raise DataError(f"{n_groups} {unit} cannot be split into {n_parts} parts.")

    # A group goes to the part in which its middle row falls.
    middles = np.cumsum(sizes) - sizes / 2
    boundaries = np.cumsum(fractions)[:-1] * sizes.sum()
    cuts = np.searchsorted(middles, boundaries)

    # Every part needs a group, so cut k has k groups before it, and some of the spare ones.
    fewest_before = np.arange(1, n_parts)
    spare_before = np.clip(cuts - fewest_before, 0, n_groups - n_parts)
    cuts = fewest_before + np.maximum.accumulate(spare_before)
    return np.searchsorted(cuts, np.arange(n_groups), side="right")
