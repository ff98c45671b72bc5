"""Cross-validation folds for scikit-learn that keep twins together."""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from fastrev._utils.arrays import Int64s
from fastrev._utils.settings import SEED, IntRange, Rules, check_fields
from fastrev.data.duplicates import pair_keys
from fastrev.data.frames import unrated_rows
from fastrev.data.splits import random_parts
from fastrev.data.values import as_column
from fastrev.errors import DataError


def _first_alike(labels: Any) -> Int64s:
    """For each row, the first row that has its label."""
    _, first, place = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(first[place], np.int64)


def _leaders(groupings: list[Int64s]) -> Int64s:
    """For each row, the first row that a chain of the groupings ties it to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n_rows = len(groupings[0])
    rows = np.tile(np.arange(n_rows), len(groupings))
    ties = coo_array((np.ones(len(rows)), (rows, np.concatenate(groupings))), (n_rows, n_rows))
    return _first_alike(connected_components(ties, directed=False)[1])


@dataclasses.dataclass(frozen=True)
class TwinKFold:
    """Shuffled folds for scikit-learn's `cv=`, in which no test row has a copy in training.

    Twins, which are one user's identical text under several items, stay in one fold. So do the
    rows of a repeated user-item pair, and rows with equal `groups`. Twins are found from the text
    column of X. If X has none, pass `groups=reviews.twin_groups`.
    """

    n_splits: int = 5
    random_state: int = 0

    _setting_rules: ClassVar[Rules] = {
        "n_splits": IntRange(2),
        "random_state": SEED,
    }

    def __post_init__(self) -> None:
        check_fields(self)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Int64s, Int64s]]:
        """For each fold, the positions of its training rows and of its test rows."""
        rows = unrated_rows(X)
        if groups is None and rows.twin_keys() is None:
            raise DataError(
                "TwinKFold finds twins by their text, and X has no text. Put the text column in X, "
                "or pass groups=reviews.twin_groups. Data that never had text can use KFold."
            )
        pairs = pair_keys(rows.user_column.codes, rows.item_column.codes)
        groupings = [rows.twin_groups, _first_alike(pairs)]
        if groups is not None:
            groupings.append(_first_alike(as_column(groups, "groups")))
            if len(groupings[-1]) != len(rows):
                raise DataError(f"There are {len(rows):,} rows but {len(groupings[-1]):,} groups.")
        folds = random_parts(
            _leaders(groupings), [1 / self.n_splits] * self.n_splits, self.random_state
        )
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
