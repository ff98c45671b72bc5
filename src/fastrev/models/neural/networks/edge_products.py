"""The part of RGCL's decoder that has a vector for each edge, taken a block of edges at a time.

Tables with a row for every edge would not fit in a CPU's cache, and merely getting memory for them
takes longer than the arithmetic. So none is kept, and the gradient computes each block again.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fastrev.models.neural.layers import uses_kernels

_FLOATS_PER_BLOCK = 1 << 17
_FLOATS_PER_BLOCK_ON_A_GPU = 1 << 26


class RatedEdges(NamedTuple):
    """Where some edges find their inputs.

    Attributes
    ----------
    user_rows, item_rows : Tensor of shape (n,)
        Each edge's rows in the users' table and in the items'.
    vectors : Tensor of shape (n_reviews, depth)
        The reviews' vectors, which get no gradient.
    reviews : Tensor of shape (n + 1,)
        The row of `vectors` that comes before the first edge's, and then each edge's own.
    """

    user_rows: Tensor
    item_rows: Tensor
    vectors: Tensor
    reviews: Tensor

    def blocks(self, users: Tensor, items: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Each block's edges, their hidden units, and their reviews' vectors after one more."""
        n_floats = _FLOATS_PER_BLOCK if uses_kernels(users.device) else _FLOATS_PER_BLOCK_ON_A_GPU
        size = max(1, n_floats // users.shape[1])
        for start in range(0, len(self.user_rows), size):
            block = slice(start, start + size)
            hidden = users.index_select(0, self.user_rows[block])
            hidden.add_(items.index_select(0, self.item_rows[block])).relu_()
            yield block, hidden, self.vectors.index_select(0, self.reviews[start : block.stop + 1])


class EdgeProducts(torch.autograd.Function):
    """With h = ReLU(users[the edge's user row] + items[its item row]), three results for each edge.

    They are h @ to_levels, and the products of h @ to_reviews with its own review's vector and with
    the vector of the review before it.
    """

    @staticmethod
    def forward(
        ctx: Any,
        users: Tensor,
        items: Tensor,
        to_levels: Tensor,
        to_reviews: Tensor,
        edges: RatedEdges,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, of shape (n, n_levels), and the two products, of shape (n,)."""
        ctx.save_for_backward(users, items, to_levels, to_reviews)
        ctx.edges = edges
        # With the short side first, such a narrow product is several times quicker on a CPU.
        by_level = users.new_empty(to_levels.shape[1], len(edges.user_rows))
        own = users.new_empty(len(edges.user_rows))
        other = torch.empty_like(own)
        for block, hidden, vectors in edges.blocks(users, items):
            by_level[:, block] = to_levels.T @ hidden.T
            probes = hidden @ to_reviews
            torch.sum(probes * vectors[1:], 1, out=own[block])
            torch.sum(probes.mul_(vectors[:-1]), 1, out=other[block])
        return by_level.T, own, other

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """The gradients of the two tables and the two matrices."""
        for_logits, for_own, for_other = gradients
        users, items, to_levels, to_reviews = ctx.saved_tensors
        edges = ctx.edges
        for_users = torch.zeros_like(users)
        for_items = torch.zeros_like(items)
        for_levels = to_levels.new_zeros(to_levels.T.shape)
        for_reviews = torch.zeros_like(to_reviews)
        for block, hidden, vectors in edges.blocks(users, items):
            for_probes = vectors[1:] * for_own[block, None]
            for_probes.addcmul_(vectors[:-1], for_other[block, None])
            for_levels.addmm_(for_logits[block].T, hidden)
            for_reviews.addmm_(hidden.T, for_probes)
            for_hidden = (for_probes @ to_reviews.T).addmm_(for_logits[block], to_levels.T)
            for_hidden.mul_(hidden.sign_())  # the slope of the ReLU
            add_to_rows(for_users, edges.user_rows[block], for_hidden)
            add_to_rows(for_items, edges.item_rows[block], for_hidden)
        return for_users, for_items, for_levels.T, for_reviews, None


def add_to_rows(table: Tensor, rows: Tensor, parts: Tensor) -> None:
    """Add each part to its row of a table, in an order that is the same in every run."""
    if uses_kernels(table.device):
        table.index_add_(0, rows, parts)
    else:
        table.index_put_((rows,), parts, accumulate=True)  # a GPU's index_add_ has no fixed order
