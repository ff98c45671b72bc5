"""What some test rows share with the training rows: their users, their items and whole pairs."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastrev._kernels.common.pairs import count_ids, find_pairs
from fastrev._utils.arrays import Int32s
from fastrev.core.model import Model
from fastrev.core.training import ITEMS, USERS
from fastrev.data.ids import UNKNOWN, IdIndex
from fastrev.data.reviews import Reviews
from fastrev.evaluation.coldness import coldness_bands


class Overlap(NamedTuple):
    """The training rows and the test rows, in one numbering of the training ids.

    Attributes
    ----------
    train : pair of ndarray
        The user and the item of each training row.
    test : pair of ndarray
        The same for each test row, with UNKNOWN for an id that has no training row.
    sizes : pair of int
        The numbers of training users and items.
    """

    train: tuple[Int32s, Int32s]
    test: tuple[Int32s, Int32s]
    sizes: tuple[int, int]

    @classmethod
    def of_model(cls, model: Model, test: Reviews) -> Self:
        """With the rows that a fitted model has seen."""
        fitted = model.fitted_
        return cls(fitted.rated, model.locate(test), fitted.sizes)

    @classmethod
    def of_rows(cls, train: Reviews, test: Reviews) -> Self:
        """With some given rows."""
        users, train_users = IdIndex.build(train.user_column)
        items, train_items = IdIndex.build(train.item_column)
        test_users = users.rows(test.user_column)
        test_items = items.rows(test.item_column)
        return cls((train_users, train_items), (test_users, test_items), (len(users), len(items)))

    def n_unknown(self, side: int) -> int:
        """The number of test rows whose user, or whose item, has no training row."""
        return int(np.count_nonzero(self.test[side] == UNKNOWN))

    def n_shared_pairs(self) -> int:
        """The number of test rows whose pair is also a training row's."""
        return int(np.count_nonzero(find_pairs(self.train, self.test) >= 0))

    def bands(self) -> list[NDArray[np.int8]]:
        """For the users and then the items, each test row's band of coldness."""
        bands = []
        for side in USERS, ITEMS:
            # The one count too many is 0, and is the one that UNKNOWN picks.
            counts = count_ids(self.train[side], self.sizes[side] + 1)
            bands.append(coldness_bands(counts).astype(np.int8).take(self.test[side]))
        return bands
