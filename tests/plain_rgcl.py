"""RGCL as its equations read: whole tables, and a vector for every message and every pair.

It takes the weights of fastrev's network, and makes the same random draws in the same order.
"""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, gelu


def shares_of_levels(values, ratings):
    """Each rating as a mixture of the distinct levels, by the tents of linear interpolation."""
    shares = ratings.new_ones(len(ratings), len(values))
    rises = (ratings[:, None] - values[:-1]) / values.diff()
    shares[:, 1:] = rises
    shares[:, :-1] = torch.minimum(shares[:, :-1], 1 - rises)
    return shares.clamp(0, 1)


def message_sums(network, graph, scales):
    """The users' sums and the items'. `scales` has a factor for each direction and twin group."""
    layer = network.convolution
    n_kinds, _, width = layer.review_maps.shape
    tables = layer.table.new_zeros(max(graph.n_users, graph.n_items) * n_kinds, width)
    tables = tables.index_copy(0, layer.table_keys, layer.table).view(-1, n_kinds, width)
    values = network.levels.values.unique()
    levels = (graph.ratings[:, None] - values).abs().argmin(1)
    norms = (graph.users.bincount()[graph.users] * graph.items.bincount()[graph.items]).to(values)

    results = []
    for to_item, receivers, senders in (0, graph.users, graph.items), (1, graph.items, graph.users):
        sums = tables.new_zeros(int(receivers.max()) + 1, width)
        for level, table in enumerate(tables.unbind(1)[to_item : 2 * len(values) : 2]):
            [edges] = torch.where(levels == level)
            e = graph.vectors[edges]
            a, b = layer.gates[level, to_item::2]
            messages = (e @ a).sigmoid()[:, None] * table.index_select(0, senders[edges])
            messages += (e @ b).sigmoid()[:, None] * (e @ layer.review_maps[2 * level + to_item])
            factors = scales[to_item, graph.twin_groups[edges]] / norms[edges].sqrt()
            sums.index_add_(0, receivers[edges], messages * factors[:, None])
        results.append(sums)
    return torch.cat(results)


def encodings(network, graph, scales):
    sums = torch.stack([message_sums(network, graph, of_pass) for of_pass in scales])
    nodes = network.dropout(gelu(sums))
    users, items = nodes.split([graph.n_users, graph.n_items], dim=1)
    return network.user_layer(users), network.item_layer(items)


def decoded(network, users, items):
    """h, the logits, and the expected ratings."""
    h = (torch.cat([users, items], 1) @ network.first_layer).relu() @ network.second_layer
    values = network.levels.values.unique()
    logits = (h @ network.level_layer)[:, : len(values)]
    return h, logits, logits.softmax(1) @ values


def contrast(matrix, x, own, others):
    probes = x @ matrix
    logits = torch.stack([(probes * own).sum(1), (probes * others).sum(1)])
    labels = torch.stack([torch.ones_like(logits[0]), torch.zeros_like(logits[0])])
    return binary_cross_entropy_with_logits(logits, labels, reduction="none").sum(0)


def losses(network, graph, edges, hide_own_edge):
    """The cross-entropy, the edges' contrast, the nodes' contrast and the squared error."""
    scales = network.dropout(graph.ratings.new_ones(2, 2, len(graph)))
    users, items = encodings(network, graph, scales)
    rated = [edges, edges]
    if hide_own_edge:
        rated = [edges[(x[:, graph.twin_groups[edges]] == 0).all(0)] for x in scales]
    h, logits, expected = decoded(
        network,
        torch.cat([users[n].index_select(0, graph.users[rated[n]]) for n in (0, 1)]),
        torch.cat([items[n].index_select(0, graph.items[rated[n]]) for n in (0, 1)]),
    )
    rated = torch.cat(rated)
    ratings = graph.ratings[rated]
    shares = shares_of_levels(network.levels.values.unique(), ratings)
    e = graph.vectors[rated]
    of_edges = contrast(network.edge_contrast, h, e, e.roll(1, 0)) * e.any(1)
    of_nodes = [
        contrast(network.node_contrast, first, second, second[torch.randperm(len(second))]).mean()
        for first, second in (users, items)
    ]
    return (
        torch.nn.functional.cross_entropy(logits, shares),
        of_edges.mean(),
        sum(of_nodes) / 2,
        (expected - ratings).square().mean(),
    )
