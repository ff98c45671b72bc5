"""RGCL's network and its losses (Shuai et al., 2022)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, softplus

from fastrev.models.neural.engine.graph import ReviewGraph
from fastrev.models.neural.layers import Dropout, RatingLevels, uses_kernels
from fastrev.models.neural.networks.edge_products import EdgeProducts, RatedEdges
from fastrev.models.neural.networks.review_convolution import ReviewConvolution, glorot

_N_PASSES = 2


class LossParts(NamedTuple):
    """The cross-entropy, the two contrasts, and the mean squared error of the expected rating."""

    rating: Tensor
    edge: Tensor
    node: Tensor
    mse: Tensor


class RGCLNetwork(nn.Module):
    """One layer of messages over the review graph, and a perceptron that gives each level a logit.

    x = linear(dropout(GELU(the sum of a node's messages))), with a linear layer for each side
    h = W_2 ReLU(W_1 [x_user; x_item])
    score = the expected rating under softmax(P h)
    """

    encodes_new_ids = True
    reads_known_side = True

    def __init__(self, graph: ReviewGraph, *, width: int, n_levels: int, dropout: float) -> None:
        super().__init__()
        levels = RatingLevels(n_levels)
        levels.set_from(graph.ratings)
        self.convolution = ReviewConvolution(graph, levels, width)
        self.dropout = Dropout(dropout)
        self.user_layer = nn.Linear(width, width)
        self.item_layer = nn.Linear(width, width)
        for layer in self.user_layer, self.item_layer:
            nn.init.xavier_uniform_(layer.weight)
        # These multiply a row from the right, so each is the transpose of its symbol.
        self.first_layer = glorot(2 * width, width)  # W_1
        self.second_layer = glorot(width, width)  # W_2
        self.level_layer = glorot(width, n_levels)  # P
        self.edge_contrast = glorot(width, graph.vectors.shape[1])
        self.node_contrast = glorot(width, width)

    @property
    def levels(self) -> RatingLevels:
        """The values that a rating can take."""
        return self.convolution.levels

    def encode(self, graph: ReviewGraph) -> tuple[Tensor, Tensor]:
        """x for each user and for each item, from all their messages."""
        users, items = self._nodes(graph, graph.ratings.new_ones(1, 2, len(graph)))
        return users[0], items[0]

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """The expected rating of each pair."""
        hidden = torch.relu(torch.cat([users, items], 1) @ self.first_layer)
        return self.levels.expected(self._logits(hidden))

    def losses(self, graph: ReviewGraph, edges: Tensor, *, hide_own_edge: bool) -> LossParts:
        """The parts of the loss over two passes with independent dropout.

        `edges` must be in a random order. With `hide_own_edge`, a pass rates only those of them of
        which it has dropped both messages.
        """
        scales = self.dropout(graph.ratings.new_ones(_N_PASSES, 2, len(graph)))
        users, items = self._nodes(graph, scales)

        is_rated = edges.new_ones(_N_PASSES, len(edges), dtype=torch.bool)
        if hide_own_edge:
            is_rated = (scales.sum(1) == 0)[:, graph.twin_groups[edges]]
        rating, edge, mse = self._mean_edge_losses(graph, users, items, edges, is_rated)
        node = (self._node_loss(*users) + self._node_loss(*items)) / 2
        return LossParts(rating, edge, node, mse)

    def _nodes(self, graph: ReviewGraph, scales: Tensor) -> tuple[Tensor, Tensor]:
        """Each pass's x, of shape (n_passes, n_users, width) and (n_passes, n_items, width)."""
        nodes = self.dropout(gelu(self.convolution(graph, scales)))
        users, items = nodes.split([graph.n_users, graph.n_items], dim=1)
        return self.user_layer(users), self.item_layer(items)

    def _logits(self, hidden: Tensor) -> Tensor:
        """P W_2 hidden for each row. The narrow matrix goes first, which is quicker on a CPU."""
        return (self.level_layer.T @ self.second_layer.T @ hidden.T).T

    def _mean_edge_losses(
        self, graph: ReviewGraph, users: Tensor, items: Tensor, edges: Tensor, is_rated: Tensor
    ) -> Tensor:
        """The means of `_edge_losses` over what `is_rated` marks, by (pass, edge)."""
        if uses_kernels(edges.device):
            passes, places = torch.where(is_rated)
            rated = edges[places]
            losses = self._edge_losses(graph, users, items, passes, rated, last=rated[-1:])
            return losses.sum(1) / max(len(rated), 1)

        # The same edges come first. The others follow and count for nothing, so no shape varies.
        counts, order = is_rated.flatten().int().sort(descending=True, stable=True)
        n_rated = counts.sum(0, keepdim=True)
        ordered = edges[order % len(edges)]
        passes = order // len(edges)
        losses = self._edge_losses(graph, users, items, passes, ordered, last=ordered[n_rated - 1])
        return (losses * counts).sum(1) / n_rated.clamp(min=1)

    def _edge_losses(
        self,
        graph: ReviewGraph,
        users: Tensor,
        items: Tensor,
        passes: Tensor,
        edges: Tensor,
        *,
        last: Tensor,
    ) -> Tensor:
        """The cross-entropy, contrast and squared error of edges in their passes, of shape (3, n).

        `last`, of shape (1,), is the edge that counts as the one before the first.
        """
        # W_1 is applied to each node and not to each edge, and W_2 joins the matrices after it.
        for_users, for_items = self.first_layer.chunk(2)
        rated = RatedEdges(
            user_rows=passes * graph.n_users + graph.users[edges],
            item_rows=passes * graph.n_items + graph.items[edges],
            vectors=graph.vectors.detach(),
            # The edges are in a random order, so the review before each is a random one.
            reviews=torch.cat([last, edges]),
        )
        logits, own, other = EdgeProducts.apply(
            users.flatten(end_dim=1) @ for_users,
            items.flatten(end_dim=1) @ for_items,
            self.second_layer @ self.level_layer,
            self.second_layer @ self.edge_contrast,
            rated,
        )

        ratings = graph.ratings[edges]
        has_text = graph.cached("has text", lambda graph: graph.vectors.any(1))[edges]
        cross_entropies = self.levels.cross_entropy(logits, ratings)
        contrasts = _contrast(own, other) * has_text
        squared_errors = (self.levels.expected(logits.detach()) - ratings).square()
        return torch.stack([cross_entropies, contrasts, squared_errors])

    def _node_loss(self, first: Tensor, second: Tensor) -> Tensor:
        """The contrast of one side's nodes in the first pass with themselves in the second."""
        others = second.index_select(0, torch.randperm(len(second), device=second.device))
        probes = first @ self.node_contrast
        return _contrast((probes * second).sum(1), (probes * others).sum(1)).mean()


def _contrast(own: Tensor, other: Tensor) -> Tensor:
    """The logistic loss of telling a probe's own vector from another, by its product with each."""
    return softplus(-own) + softplus(other)
