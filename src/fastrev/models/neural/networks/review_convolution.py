"""RGCL's layer of messages over the review graph (Shuai et al., 2022).

Nodes are the users and then the items. Each edge carries two messages, and a message's *kind* is
2 * its edge's rating level, plus 1 if it goes to the item. A *slot* is a node with one kind of
message that it receives. The messages of a slot share their matrix W, so they are summed before
the product with it, and no message is ever held as a vector of its own.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from fastrev.models.neural.engine.graph import ReviewGraph
from fastrev.models.neural.layers import RatingLevels, uses_kernels
from fastrev.models.neural.networks.edge_products import add_to_rows


class Messages(NamedTuple):
    """The messages of a graph, in the order of their slots, which is by kind and then by node.

    Attributes
    ----------
    vectors : Tensor of shape (n_edges, depth)
        The reviews' vectors, sorted by rating level.
    edges_per_level : list of int
        How many of those each level has.
    places : Tensor of shape (n_messages,)
        The row of a message's review in `vectors`, plus n_edges if it goes to the item.
    slots : Tensor of shape (n_messages,)
        Its kind * n_nodes + the node that receives it.
    sender_keys : Tensor of shape (n_messages,)
        Its sender's id * n_kinds + its kind, which stays the same when the graph grows.
    norms : Tensor of shape (n_messages,)
        1 / sqrt(the sender's degree * the receiver's degree).
    draws : Tensor of shape (n_messages,)
        Its edge's twin group, plus n_edges if it goes to the item. Twins are dropped together.
    """

    vectors: Tensor
    edges_per_level: list[int]
    places: Tensor
    slots: Tensor
    sender_keys: Tensor
    norms: Tensor
    draws: Tensor

    @classmethod
    def of(cls, graph: ReviewGraph, levels: RatingLevels) -> Self:
        """Work out all that does not depend on the weights."""
        n_nodes = graph.n_users + graph.n_items
        n_levels = len(levels.values)
        edge_levels, edges = levels.nearest(graph.ratings).sort(stable=True)
        users = graph.users[edges]
        items = graph.items[edges]

        # Each of these has a row for each direction, and a column for each edge.
        directions = torch.arange(2, device=edges.device)[:, None]
        kinds = 2 * edge_levels + directions
        receivers = torch.stack([users, graph.n_users + items])
        sender_keys = torch.stack([items, users]) * 2 * n_levels + kinds
        draws = graph.twin_groups[edges] + len(graph) * directions

        degrees = receivers.flatten().bincount().to(graph.vectors.dtype)
        slots, places = (kinds * n_nodes + receivers).flatten().sort(stable=True)
        return cls(
            vectors=graph.vectors[edges],
            edges_per_level=edge_levels.bincount(minlength=n_levels).tolist(),
            places=places,
            slots=slots,
            sender_keys=sender_keys.flatten()[places],
            norms=degrees[receivers].prod(0).rsqrt()[places % len(graph)],
            draws=draws.flatten()[places],
        )


class Runs(NamedTuple):
    """The messages that are summed, by pass and then by slot. One slot's in one pass are a *run*.

    Attributes
    ----------
    passes, messages : Tensor of shape (n_summed,)
        Each one's pass, and its position in `Messages`.
    starts : Tensor of shape (n_runs,)
        Where each run starts among those.
    receivers : Tensor of shape (n_runs,)
        Its pass * n_nodes + the node that receives it.
    n_per_kind : list of int
        The number of runs of each pass and kind.
    """

    passes: Tensor
    messages: Tensor
    starts: Tensor
    receivers: Tensor
    n_per_kind: list[int]

    @classmethod
    def of(cls, messages: Messages, scales: Tensor, n_nodes: int, n_kinds: int) -> Self:
        """The runs of the messages whose scale, by (pass, message), is not zero."""
        passes, kept = torch.where(scales)
        runs = passes * n_kinds * n_nodes + messages.slots[kept]
        runs, lengths = runs.unique_consecutive(return_counts=True)
        starts = lengths.cumsum(0) - lengths
        return cls(
            passes=passes,
            messages=kept,
            starts=starts,
            receivers=passes[starts] * n_nodes + runs % n_nodes,
            n_per_kind=(runs // n_nodes).bincount(minlength=len(scales) * n_kinds).tolist(),
        )


class ReviewConvolution(nn.Module):
    """Gives each node the sum of its messages. A message of the kind k from node j to node i is

        (sigmoid(a_k . e) * E_kj + sigmoid(b_k . e) * W_k e) / sqrt(degree_i * degree_j)

    where e is the review's vector. E has a row for each kind and sender of the training graph, and
    is zero for any other.
    """

    table_keys: Tensor

    def __init__(self, graph: ReviewGraph, levels: RatingLevels, width: int) -> None:
        super().__init__()
        self.levels = levels
        n_levels = len(levels.values)
        depth = graph.vectors.shape[1]
        keys = Messages.of(graph, levels).sender_keys.unique()
        self.register_buffer("table_keys", keys, persistent=False)

        n_senders = torch.where(keys % 2 == 0, graph.n_items, graph.n_users)
        self.table = glorot(len(keys), width, fans=n_senders[:, None] + width)  # E
        self.gates = glorot(n_levels, 4, depth, fans=depth + 1)  # a level's two a, then its two b
        self.review_maps = glorot(2 * n_levels, depth, width, fans=depth + width)  # W, transposed

    def forward(self, graph: ReviewGraph, scales: Tensor) -> Tensor:
        """The nodes' sums in several passes, of shape (n_passes, n_nodes, width).

        `scales`, of shape (n_passes, 2, n_edges), multiplies the messages of each twin group to its
        user and to its items. On a CPU, a message whose scale is zero takes no work.
        """
        messages = graph.cached("messages", lambda graph: Messages.of(graph, self.levels))
        table_rows, has_row = graph.cached("table rows", lambda _: self._table_rows(messages))
        n_nodes = graph.n_users + graph.n_items
        n_passes = len(scales)

        scales = scales.flatten(1).index_select(1, messages.draws)
        runs = self._runs(graph, messages, scales)
        kept = runs.messages

        places = messages.places[kept]
        weights = scales[runs.passes, kept] * messages.norms[kept]
        table_gates, review_gates = self._gate_logits(messages).index_select(1, places).sigmoid()
        table_weights = weights * table_gates * has_row[kept]
        of_table = _weighted_sums(self.table, table_rows[kept], runs.starts, table_weights)
        review_rows = places % len(graph)
        review_weights = weights * review_gates
        of_reviews = _weighted_sums(messages.vectors, review_rows, runs.starts, review_weights)

        by_kind = of_reviews.split(runs.n_per_kind)
        matrices = self.review_maps.unbind() * n_passes
        mapped = [
            part @ matrix for part, matrix in zip(by_kind, matrices, strict=True) if len(part)
        ]
        run_sums = torch.cat(mapped).add_(of_table) if mapped else of_table

        sums = run_sums.new_zeros(n_passes * n_nodes, run_sums.shape[1])
        add_to_rows(sums, runs.receivers, run_sums)
        return sums.view(n_passes, n_nodes, -1)

    def _runs(self, graph: ReviewGraph, messages: Messages, scales: Tensor) -> Runs:
        """The messages to sum, given the scale of each in each pass."""
        n_nodes = graph.n_users + graph.n_items
        n_kinds = len(self.review_maps)
        if uses_kernels(scales.device):
            return Runs.of(messages, scales, n_nodes, n_kinds)
        # Dropped messages are summed too, so that the shapes depend on the graph alone.
        return graph.cached(
            f"runs of {len(scales)} passes",
            lambda _: Runs.of(messages, torch.ones_like(scales), n_nodes, n_kinds),
        )

    def _gate_logits(self, messages: Messages) -> Tensor:
        """a . e and b . e for the message at each place, of shape (2, n_messages)."""
        by_level = zip(self.gates, messages.vectors.split(messages.edges_per_level), strict=True)
        # With the short side first, such a narrow product is several times quicker on a CPU.
        logits = [gates @ vectors.T for gates, vectors in by_level if len(vectors)]
        return torch.cat(logits, 1).view(2, -1)

    def _table_rows(self, messages: Messages) -> tuple[Tensor, Tensor]:
        """Each message's row of E, and whether it really has one."""
        rows = torch.searchsorted(self.table_keys, messages.sender_keys)
        rows = rows.clamp(max=len(self.table_keys) - 1)
        return rows, self.table_keys[rows] == messages.sender_keys


def glorot(*shape: int, fans: Tensor | int | None = None) -> nn.Parameter:
    """Glorot's uniform weights. `fans` is the inputs plus the outputs, by default of the shape."""
    bound = (6 / (sum(shape) if fans is None else fans)) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) * bound)


def _weighted_sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """The sum of weights * table[rows] over each run of rows, with no copy of those rows."""
    return nn.functional.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)
