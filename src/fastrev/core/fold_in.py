"""Adds new users and items to a fit, while the weights of the known ones stay as they are."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int32s, Int64s, Strings
from fastrev._utils.threads import ThreadPool
from fastrev.core.fitted import Fitted
from fastrev.core.further_rows import FurtherRows
from fastrev.core.training import ITEMS, USERS, Training, Weights, other_side
from fastrev.data.reviews import Reviews
from fastrev.data.text.texts import TextColumn
from fastrev.data.text.vocabulary import word_spans


class NewIds(NamedTuple):
    """The new users or the new items, with the rows from which they are learned.

    Attributes
    ----------
    side : int
        USERS or ITEMS.
    first : int
        The row of the model's tables at which the new ids begin.
    n_ids : int
        How many they are.
    rows : ndarray of shape (n,)
        The positions of their rows in the `FoldInData`.
    row_ids : ndarray of shape (n,)
        The new id of each of those rows, counted from `first`.
    other_ids : ndarray of shape (n,)
        The id on the other side, as a row of the model's tables. It may be new too.
    ratings : ndarray of shape (n,)
        The standardised ratings.
    """

    side: int
    first: int
    n_ids: int
    rows: Int64s
    row_ids: Int32s
    other_ids: Int32s
    ratings: Float32s


@dataclasses.dataclass(frozen=True, eq=False)
class FoldInData(Training):
    """Rows to fold in, each of which has a new user, a new item or both.

    Attributes
    ----------
    known : pair of int
        The numbers of users and of items that the model knew before. `sizes` counts the new ones
        too, and they come last.
    """

    known: tuple[int, int]

    def n_new(self, side: int) -> int:
        """The number of new ids on one side."""
        return self.sizes[side] - self.known[side]

    def new_ids(self, side: int) -> NewIds:
        """The new ids of one side, with their rows."""
        first = self.known[side]
        rows = np.flatnonzero(self.ids[side] >= first)
        return NewIds(
            side=side,
            first=first,
            n_ids=self.n_new(side),
            rows=rows,
            row_ids=self.ids[side][rows] - first,
            other_ids=self.ids[other_side(side)][rows],
            ratings=self.ratings[rows],
        )

    def alternate(self, n_rounds: int) -> Iterator[NewIds]:
        """Yield the new items and the new users in turn, skipping a side that has none.

        A new user may rate a new item, so each side is solved again after the other has moved.
        """
        sides = [self.new_ids(side) for side in (ITEMS, USERS) if self.n_new(side)]
        for _ in range(n_rounds):
            yield from sides

    @property
    def texts(self) -> TextColumn:
        """The rows' texts, which are blank if they came without any."""
        return self.reviews.text_column or TextColumn.of([""] * len(self.reviews))

    def spans(self, words: Strings, rows: Any = slice(None)) -> Spans:
        """The texts of some rows, as positions among the words that the model knows."""
        return word_spans(words, self.texts.take(rows))


def with_new_ids(
    fitted: Fitted,
    reviews: Reviews,
    learn: Callable[[FoldInData], Weights],
    n_threads: int | None,
) -> Fitted:
    """A fit that has also seen these rows. `learn` gives weights that cover their new ids."""
    rows = FurtherRows.of(fitted, reviews)
    user_rows, item_rows = rows.ids
    has_new_id = (user_rows >= len(fitted.users)) | (item_rows >= len(fitted.items))

    weights = fitted.weights
    if has_new_id.any():
        with ThreadPool(n_threads) as team:
            data = FoldInData(
                reviews=reviews.take(has_new_id),
                ids=(user_rows[has_new_id], item_rows[has_new_id]),
                sizes=rows.sizes,
                ratings=fitted.scale.standardise(reviews.ratings[has_new_id]),
                seed=fitted.seed,
                team=team,
                known=fitted.sizes,
            )
            weights = learn(data)
    ratings = None
    if fitted.ratings is not None:
        learned = np.where(has_new_id, reviews.ratings, np.nan)
        ratings = np.concatenate([fitted.ratings, learned[rows.is_new_pair]])
    return dataclasses.replace(
        fitted,
        users=rows.users,
        items=rows.items,
        rated=rows.rated,
        ratings=ratings,
        weights=weights,
    )
