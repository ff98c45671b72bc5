"""Presents some of the training rows' users and items as unknown ones."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fastrev._utils.arrays import Int32s, Int64s
from fastrev.core.training import SIDES, Training
from fastrev.data.ids import UNKNOWN
from fastrev.models.neural.engine.corpus import Query


class IdHider:
    """Teaches a network to rate a pair from one side. A hidden id has no bias, vector or text.

    An id with a single review is always hidden, because it would be unknown if that review were
    held out. So the network meets unknown ids about as often as it will in a test, and learns how
    newcomers rate. Any other id is hidden with the given `chance`, for data that has no such ids.
    """

    def __init__(self, training: Training, chance: float, device: torch.device) -> None:
        self._chances = []
        for side in SIDES:
            ids = training.ids[side]
            first_rows = distinct_reviews(ids, training.reviews.twin_groups)
            n_reviews = np.bincount(ids[first_rows])
            chances = np.where(n_reviews[ids] == 1, 1, chance).astype(np.float32)
            self._chances.append(torch.from_numpy(chances).to(device))

    def hide(self, queries: Sequence[Query], rows: Tensor) -> list[Query]:
        """The queries of these training rows, with UNKNOWN in place of each id that is drawn."""
        shown = []
        for query, chances in zip(queries, self._chances, strict=True):
            is_hidden = torch.rand(len(rows), device=rows.device) < chances[rows]
            ids = query.ids.masked_fill(is_hidden, UNKNOWN)
            shown.append(Query(ids, query.excluded.masked_fill(is_hidden[:, None], 0)))
        return shown


def distinct_reviews(ids: Int32s | Int64s, twin_groups: Int64s) -> Int64s:
    """The first row of each review, where an id's twins count as one."""
    keys = ids.astype(np.int64) * len(ids) + twin_groups
    return np.unique(keys, return_index=True)[1]
