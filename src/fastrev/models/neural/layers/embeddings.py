"""Tables of word and id vectors, of which a training step touches only the rows that it used."""

from collections.abc import Sequence
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from fastrev.core.training import ITEMS, SIDES, USERS
from fastrev.data.ids import UNKNOWN
from fastrev.models.neural.layers.distinct import distinct_rows, sums_by_place

PADDING = 0
"""The token that fills up a short text."""


class SparseEmbedding(nn.Module):
    """A table of word vectors. Row 0 is for padding: it must be zeros, and it is never trained.

    The table is a buffer and not a parameter, so that no gradient of its full size is ever made.
    It records its lookups instead, from which fastrev's optimiser moves only those rows.

    Parameters
    ----------
    weight : Tensor of shape (n_rows, width)
        The vectors to start from. They are not copied.
    trainable : bool, default True
        Whether training moves them.
    """

    fixed_row: ClassVar[int] = PADDING
    weight: Tensor

    def __init__(self, weight: Tensor, *, trainable: bool = True) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.trainable = trainable
        self._lookups: list[tuple[Tensor, Tensor]] = []  # rows, and their vectors
        self._added: list[tuple[Tensor, Tensor]] = []  # rows, and their gradients

    @property
    def width(self) -> int:
        """The length of a vector."""
        return self.weight.shape[1]

    def forward(self, rows: Tensor) -> Tensor:
        """The vectors of these rows, along a new last axis."""
        vectors = self._look_up(rows)
        if self.trainable and torch.is_grad_enabled():
            self._lookups.append((rows, vectors.requires_grad_()))
        return vectors

    def add_gradients(self, rows: Tensor, gradients: Tensor) -> None:
        """Record the gradients, (n, width), of some rows, (n,), that a kernel read by itself."""
        self._added.append((rows, gradients))

    def lookups(self) -> list[tuple[Tensor, Tensor]]:
        """The rows of each recorded lookup, and the gradient of the vectors that it gave."""
        found = [(rows, x.grad) for rows, x in self._lookups if x.grad is not None]
        return found + self._added

    def take_gradients(self) -> list[tuple[Tensor, Tensor]]:
        """For each lookup since the last call: its rows, (n,), and their gradients, (n, width)."""
        lookups = self.lookups()
        self._lookups.clear()
        self._added.clear()
        return [
            (rows, gradients)
            if rows.ndim == 1
            else (rows.flatten(), gradients.reshape(-1, self.width))
            for rows, gradients in lookups
        ]

    def summed(self, lookups: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The distinct rows of some lookups, and the gradient of each. The fixed row's is zero.

        On a device without kernels, the fixed row is repeated after them, as `distinct_rows` says.
        """
        looked_up = torch.cat([rows.flatten() for rows, _ in lookups])
        gradients = torch.cat([gradients.reshape(-1, self.width) for _, gradients in lookups])
        rows, places = distinct_rows(looked_up, n_rows=len(self.weight), filler=self.fixed_row)

        # A GPU adds up one row's parts in turn, and most of a batch may be padding. So those parts
        # become zeros, which are dealt out among all the rows.
        is_fixed = looked_up == self.fixed_row
        gradients.masked_fill_(is_fixed[:, None], 0)
        dealt = torch.arange(len(places), device=places.device) % len(rows)
        return rows, sums_by_place(torch.where(is_fixed, dealt, places), gradients, len(rows))

    def _look_up(self, rows: Tensor) -> Tensor:
        return nn.functional.embedding(rows, self.weight)


class IdEmbedding(SparseEmbedding):
    """A row for each user or each item, and then a row of zeros, which UNKNOWN finds."""

    fixed_row = UNKNOWN

    def grow(self, n_ids: int) -> None:
        """Add rows of zeros, up to this many ids. The row for UNKNOWN stays the last."""
        new_rows = self.weight.new_zeros(n_ids + 1 - len(self.weight), self.width)
        self.weight = torch.cat([self.weight[:-1], new_rows, self.weight[-1:]])

    def _look_up(self, rows: Tensor) -> Tensor:
        return self.weight[rows]  # `embedding` refuses a negative row


Entries = dict[str, Tensor | IdEmbedding]
"""A layer's weights under their keys in a model file. Loading writes into them, so none is a copy.

A table of ids is given whole, because a file holds its rows in another order.
"""


class IdEmbeddings(nn.Module):
    """A vector for each user and for each item. Index it by side to get that side's table.

    Parameters
    ----------
    users, items : Tensor of shape (n_users + 1, width) and (n_items + 1, width)
        The vectors to start from. The last row of each is zeros, for an unknown id.
    trainable : bool, default True
        Whether training moves them.

    Attributes
    ----------
    users, items : nn.Module
        Each takes ids and gives their vectors.
    """

    def __init__(self, users: Tensor, items: Tensor, *, trainable: bool = True) -> None:
        super().__init__()
        self.users = IdEmbedding(users, trainable=trainable)
        self.items = IdEmbedding(items, trainable=trainable)

    @classmethod
    def normal(
        cls, sizes: Sequence[int], width: int, deviation: float = 0.05, *, trainable: bool = True
    ) -> Self:
        """Draw vectors for `sizes`, the numbers of users and of items, from a normal law."""
        tables = []
        for n_ids in sizes:
            # Rows are drawn in the order of a model file, which starts with the unknown id's.
            table = torch.randn(n_ids + 1, width).mul_(deviation).roll(-1, dims=0)
            table[UNKNOWN] = 0
            tables.append(table)
        return cls(tables[USERS], tables[ITEMS], trainable=trainable)

    def __getitem__(self, side: int) -> IdEmbedding:
        return (self.users, self.items)[side]

    def grow(self, sizes: Sequence[int]) -> None:
        """Add vectors of zeros, up to these numbers of users and of items."""
        for side in SIDES:
            self[side].grow(sizes[side])

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {"0.weight": self.users, "1.weight": self.items}
