"""User and item biases, which start at the ridge solution and keep its penalty."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fastrev._utils.arrays import Float64s, Int64s
from fastrev.core.model_file import prefixed
from fastrev.core.training import SIDES
from fastrev.models.neural.layers.embeddings import Entries, IdEmbeddings


class Biases(nn.Module):
    """b_u + b_i, under the penalty lambda_user * sum b_u^2 + lambda_item * sum b_i^2.

    The penalty is spread over each id's ratings: a row of user u pays lambda_user / n_u * b_u^2,
    where n_u is the user's number of rows. An epoch then pays it exactly once.

    Attributes
    ----------
    values : IdEmbeddings
        b, in tables of width 1.
    row_penalties : IdEmbeddings
        lambda / n for each id.
    ridge_penalties : Tensor of shape (2,)
        lambda for each side.
    """

    ridge_penalties: Tensor

    def __init__(self, sizes: Sequence[int], *, trainable: bool = True) -> None:
        super().__init__()
        self.values = IdEmbeddings.normal(sizes, 1, deviation=0, trainable=trainable)
        zeros = [torch.zeros(n_ids + 1, 1) for n_ids in sizes]
        self.row_penalties = IdEmbeddings(*zeros, trainable=False)
        self.register_buffer("ridge_penalties", torch.zeros(len(SIDES)))

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        """b_u + b_i for each pair. An unknown id's bias is zero."""
        return _side_by_side(self.values, users, items).sum(1)

    def with_penalty(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """b_u + b_i for each training row, and the mean of the rows' penalties."""
        values = _side_by_side(self.values, users, items)
        penalties = _side_by_side(self.row_penalties, users, items)
        return values.sum(1), (penalties * values.square()).sum() / len(values)

    def of_side(self, side: int) -> Tensor:
        """The biases of the known users or items, as a view that can be written to."""
        return self.values[side].weight[:-1, 0]

    def set_values(self, biases: Sequence[Float64s]) -> None:
        """Take each side's biases."""
        for side in SIDES:
            self.of_side(side).copy_(torch.from_numpy(biases[side]))

    def set_penalties(self, penalties: Sequence[float], counts: Sequence[Int64s]) -> None:
        """Take each side's lambda, and each id's number of training rows."""
        self.ridge_penalties[:] = torch.tensor(penalties)
        for side in SIDES:
            per_row = penalties[side] / np.maximum(counts[side], 1)
            self.row_penalties[side].weight[:-1, 0] = torch.from_numpy(per_row)

    def grow(self, sizes: Sequence[int]) -> None:
        """Add biases of zero, up to these numbers of users and of items."""
        self.values.grow(sizes)
        self.row_penalties.grow(sizes)

    def stored(self) -> Entries:
        """The entries of the model file."""
        return {
            "ridge": self.ridge_penalties,
            **prefixed("values", self.values.stored()),
            **prefixed("penalties", self.row_penalties.stored()),
        }


def _side_by_side(tables: IdEmbeddings, users: Tensor, items: Tensor) -> Tensor:
    return torch.cat([tables.users(users), tables.items(items)], 1)
