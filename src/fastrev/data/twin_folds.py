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


@dataclasses.dataclass(frozen=True)
class TwinKFold:
    """Shuffled folds for scikit-learn's `cv=`, in which no test row has a copy in training.

    Twins are one user's identical text under several items, as when a shop shows a review on each
    variant of a product. A plain `KFold` would train on one twin and test on another, which leaks
    the rating. Here twins stay in one fold. So do the rows of a repeated user-item pair, and rows
    with equal `groups`.

    Twins are found from the text column of `X`. If `X` has none, pass `groups=reviews.twin_groups`
    along with it.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    random_state : int, default 0
        The seed of the shuffle. The same seed and rows give the same folds.

    Raises
    ------
    SettingError
        If `n_splits` or `random_state` is not a whole number in its range.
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
        """Give the number of folds.

        Parameters
        ----------
        X : object, optional
            Not used. It is here because scikit-learn passes it.
        y : object, optional
            Not used.
        groups : object, optional
            Not used.

        Returns
        -------
        int
            `n_splits`.
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Int64s, Int64s]]:
        """Give the training rows and the test rows of each fold in turn.

        Parameters
        ----------
        X : Reviews, data frame or sequence of tuples
            The users, the items and, unless `groups` is given, the texts.
        y : object, optional
            Not used. It is here because scikit-learn passes it.
        groups : array-like of shape (n_rows,), optional
            A label for each row. Rows with equal labels stay in one fold.

        Yields
        ------
        train : ndarray of int
            The positions of the fold's training rows.
        test : ndarray of int
            The positions of its test rows. Each row is tested in exactly one fold.

        Raises
        ------
        DataError
            If there is neither text nor `groups`, if `groups` has the wrong length, or if there
            are fewer distinct reviews than folds.
        """
        rows = unrated_rows(X)
        if groups is None and rows.twin_keys() is None:
            raise DataError(
                "TwinKFold finds twins by their text, and X has no text. Put the text column in X, "
                "or pass groups=reviews.twin_groups. Data that never had text can use KFold."
            )
        pairs = pair_keys(rows.user_column.codes, rows.item_column.codes)
        groupings = [rows.twin_groups, _first_row_with_label(pairs)]
        if groups is not None:
            labels = as_column(groups, "groups")
            if len(labels) != len(rows):
                raise DataError(f"There are {len(rows):,} rows but {len(labels):,} groups.")
            groupings.append(_first_row_with_label(labels))

        fractions = [1 / self.n_splits] * self.n_splits
        fold_of_row = random_parts(_joined_groups(groupings), fractions, self.random_state)
        for fold in range(self.n_splits):
            train = np.flatnonzero(fold_of_row != fold)
            test = np.flatnonzero(fold_of_row == fold)
            yield train, test


def _first_row_with_label(labels: Any) -> Int64s:
    """For each row, the first row that has the same label."""
    _, first_rows, label_numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(first_rows[label_numbers], np.int64)


def _joined_groups(groupings: list[Int64s]) -> Int64s:
    """Join the groups that share a row, and give each row the first row of its joined group.

    Each grouping links every row to the first row of its group. The joined groups are the connected
    components of the graph of all those links.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    n_rows = len(groupings[0])
    rows = np.tile(np.arange(n_rows), len(groupings))
    first_rows = np.concatenate(groupings)
    links = coo_array((np.ones(len(rows)), (rows, first_rows)), shape=(n_rows, n_rows))
    _, components = connected_components(links, directed=False)
    return _first_row_with_label(components)
