"""Puts a table of predictions in the order of the test rows, or says why that cannot be done."""

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from fastrev._kernels.common.pairs import find_pairs
from fastrev._utils.arrays import Bools, Float64s, Int64s
from fastrev.core.predictions import checked_predictions
from fastrev.data.columns import choose_columns
from fastrev.data.frames import first_cells
from fastrev.data.ids import IdColumn, IdIndex
from fastrev.data.reading import quoted, some_of
from fastrev.data.reviews import Reviews
from fastrev.data.values import as_ratings
from fastrev.errors import DataError, DataWarning
from fastrev.evaluation.prediction_columns import prediction_columns

# Two numbers are one if they differ by no more than a trip through float32 can make them.
_TOLERANCE = 1e-5


class _Repeats(NamedTuple):
    """The rows of a table beyond one for each test row's pair, and the test row of each."""

    rows: Int64s
    test_rows: Int64s


_NO_REPEATS = _Repeats(np.zeros(0, np.int64), np.zeros(0, np.int64))


def _row_number(row: int) -> str:
    return f"row {row + 1:,}"


@dataclasses.dataclass(frozen=True, eq=False)
class PredictionTable:
    """Every row of a file or frame of predictions.

    Attributes
    ----------
    name : str
        What messages call it.
    predictions : dict of str to ndarray
        Each column of predictions, under its name.
    pairs : pair of IdColumn, or None
        Each row's user and item. Without them, the rows are in the order of the test rows.
    ratings : ndarray or None
        The true ratings, if it has them too.
    place : callable
        Says where a row is, as in "line 7".
    """

    name: str
    predictions: dict[str, Float64s]
    pairs: tuple[IdColumn, IdColumn] | None = None
    ratings: Float64s | None = None
    place: Callable[[int], str] = _row_number

    def __len__(self) -> int:
        return len(next(iter(self.predictions.values())))

    @classmethod
    def of_frame(cls, frame: Any, header: list[str]) -> Self:
        """From a frame with a user, an item and one prediction in each row."""
        name = "The frame of predictions"
        sample = functools.partial(first_cells, frame)
        ids = choose_columns(header, {"user": None, "item": None}, required=(), sample=sample)
        if len(ids) < 2:
            raise DataError(
                f"{name} needs the columns 'user', 'item' and 'prediction', and it has "
                f"{some_of(list(map(quoted, header)))}. Rename them or, if its rows are in the "
                "test set's order, pass the one column of predictions."
            )
        columns = prediction_columns(header, sample, ids.values())
        column, *others = columns.predictions
        if others:
            raise DataError(
                f"{name} has several columns that could hold them: "
                f"{some_of(list(map(quoted, columns.predictions)))}. Pass one at a time, as in "
                f"frame[{[*ids.values(), column]}]."
            )
        users = IdColumn.of(frame[ids["user"]], "user")
        items = IdColumn.of(frame[ids["item"]], "item")
        values = checked_predictions(frame[column], len(users.codes), name)
        ratings = None if columns.rating is None else as_ratings(frame[columns.rating])
        return cls(name, {str(column): values}, (users, items), ratings)

    def matched_to(self, test: Reviews, *, expects_extra: bool = False) -> dict[str, Float64s]:
        """Each column of predictions, with one value for each test row.

        Parameters
        ----------
        test : Reviews
            The rows that were predicted. If the table has no ids, it must have as many.
        expects_extra : bool, default False
            Whether to pass over predictions of other pairs without a warning.

        Raises
        ------
        DataError
            If a test row has no prediction, two that differ, or another true rating in the table.
        """
        rows = np.arange(len(self))
        repeats = _NO_REPEATS
        if self.pairs is not None:
            rows, repeats = self._rows_of(self.pairs, test, expects_extra)
        self._refuse_other_predictions(test, rows, repeats)
        self._refuse_other_ratings(test, rows, repeats)
        matched = {column: values[rows] for column, values in self.predictions.items()}
        for column, values in matched.items():
            if np.array_equal(values, test.ratings):
                _warn(
                    f"{self.name}: Column {quoted(column)} equals the true rating in every row. "
                    "Is it the column of predictions?"
                )
        return matched

    def _rows_of(
        self, pairs: tuple[IdColumn, IdColumn], test: Reviews, expects_extra: bool
    ) -> tuple[Int64s, _Repeats]:
        """The table's row for each test row, and its further rows of the same pairs."""
        users, test_users = IdIndex.build(test.user_column)
        items, test_items = IdIndex.build(test.item_column)
        own_users = users.rows(pairs[0])
        own_items = items.rows(pairs[1])
        if np.array_equal(own_users, test_users) and np.array_equal(own_items, test_items):
            return np.arange(len(test)), _NO_REPEATS

        rows = find_pairs((own_users, own_items), (test_users, test_items))
        is_missing = rows < 0
        if is_missing.any():
            first = _pair(test, int(np.argmax(is_missing)))
            raise DataError(
                f"{self.name} has no prediction for {is_missing.sum():,} of the {len(test):,} test "
                f"rows (first: {first}). Every one needs a prediction, even if "
                "its user or item is new. Check that this is the same split, that the user and "
                "the item are not swapped, and that ids are spelled alike (007 is not 7)."
            )
        is_used = np.zeros(len(self), bool)
        is_used[rows] = True
        unused = np.flatnonzero(~is_used)
        test_rows = find_pairs((test_users, test_items), (own_users[unused], own_items[unused]))
        is_extra = test_rows < 0
        if is_extra.any() and not expects_extra:
            _warn(
                f"{self.name}: {is_extra.sum():,} of {len(self):,} predictions are of pairs that "
                f"are not among the test rows (first: {self.place(unused[is_extra][0])}). They "
                "were left out."
            )
        return rows, _Repeats(unused[~is_extra], test_rows[~is_extra])

    def _refuse_other_predictions(self, test: Reviews, rows: Int64s, repeats: _Repeats) -> None:
        twins = rows[repeats.test_rows]
        for values in self.predictions.values():
            differs = ~_agree(values[repeats.rows], values[twins])
            if differs.any():
                first = repeats.rows[differs][0]
                second = twins[differs][0]
                raise DataError(
                    f"{self.name}: {differs.sum():,} of {len(self):,} rows repeat a pair with "
                    f"another prediction (first: {_pair(test, repeats.test_rows[differs][0])} has "
                    f"{values[first]:g} in {self.place(first)} and {values[second]:g} in "
                    f"{self.place(second)}). Keep one row of each pair."
                )

    def _refuse_other_ratings(self, test: Reviews, rows: Int64s, repeats: _Repeats) -> None:
        if self.ratings is None:
            return
        agrees = _agree(self.ratings[rows], test.ratings)
        # Of a pair that was rated twice, the test set has kept one rating.
        repeat_agrees = _agree(self.ratings[repeats.rows], test.ratings[repeats.test_rows])
        agrees[repeats.test_rows[repeat_agrees]] = True
        if agrees.all():
            return
        first = int(np.argmin(agrees))
        raise DataError(
            f"{self.name}: Its true rating is not the test set's in {np.sum(~agrees):,} of "
            f"{len(test):,} rows (first: {self.ratings[rows[first]]:g} in "
            f"{self.place(rows[first])}, where {_pair(test, first)} has {test.ratings[first]:g}). "
            "Check that both have the same rows and the same scale."
        )


def _agree(values: Float64s, others: Float64s) -> Bools:
    return np.isclose(values, others, rtol=_TOLERANCE, atol=0)


def _pair(test: Reviews, row: int) -> str:
    one = test.take([row])
    return f"user {quoted(one.users[0])} with item {quoted(one.items[0])}"


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=5)
