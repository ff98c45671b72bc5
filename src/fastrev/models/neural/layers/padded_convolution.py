"""The convolution and its maximum over padded texts, in plain PyTorch, for any device.

Only a filter's winning window has a gradient. So the responses are made for a few texts at a time
and thrown away, and the backward pass gets the winners alone. No shape depends on the tokens, and
no sum is taken in an order that could change from run to run.
"""

from typing import Any

import torch
from torch import Tensor, nn

WINDOW = 3
"""The number of words that a filter covers."""

FLOATS_AT_ONCE = 1 << 25
"""About the most floats that windows and responses take, unless one text needs more."""

_MARGIN = WINDOW - 1  # a text's first and last windows have this much padding


def best_windows(
    table: Tensor, tokens: Tensor, lengths: Tensor, filters: Tensor
) -> tuple[Tensor, Tensor]:
    """Each filter's largest response in each text, and the window that gives it.

    Window t ends at word t. An empty text's responses are -inf. There are no gradients.

    Parameters
    ----------
    table : Tensor of shape (n_words, depth)
        The word vectors, of which the first is zeros.
    tokens : Tensor of shape (n_texts, max_length)
        The texts, filled up with zeros.
    lengths : Tensor of shape (n_texts,)
        Their numbers of words.
    filters : Tensor of shape (n_filters, WINDOW, depth)

    Returns
    -------
    responses, winners : Tensor of shape (n_texts, n_filters)
    """
    windows = _windows(tokens)
    n_windows = windows.shape[1]
    positions = torch.arange(n_windows, device=tokens.device)
    has_no_word = (positions >= lengths[:, None] + _MARGIN) | (lengths[:, None] == 0)
    weights = filters.detach().flatten(1)
    n_texts_at_once = max(1, FLOATS_AT_ONCE // (n_windows * sum(weights.shape)))

    parts = zip(windows.split(n_texts_at_once), has_no_word.split(n_texts_at_once), strict=True)
    best = [_best_of_part(table, *part, weights) for part in parts]
    return torch.cat([values for values, _ in best]), torch.cat([places for _, places in best])


class PaddedPool(torch.autograd.Function):
    """The responses of `best_windows`, with their gradients.

    `vectors` is `table[tokens]`, which is there only to be given its gradient, or None.
    """

    @staticmethod
    def forward(
        ctx: Any,
        filters: Tensor,
        vectors: Tensor | None,
        table: Tensor,
        tokens: Tensor,
        lengths: Tensor,
    ) -> Tensor:
        """Each filter's largest response in each text."""
        responses, winners = best_windows(table, tokens, lengths, filters)
        ctx.save_for_backward(filters, table, tokens, winners)
        return responses

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        """The gradients of the filters and of the vectors."""
        filters, table, tokens, winners = ctx.saved_tensors
        for_filters = _filter_gradient(table, tokens, winners, gradients[0])
        for_vectors = None
        if ctx.needs_input_grad[1]:
            for_vectors = _vector_gradient(filters, winners, gradients[0], tokens.shape[1])
        return for_filters, for_vectors, None, None, None


def _windows(tokens: Tensor) -> Tensor:
    """The tokens of every window, as a view of shape (n_texts, n_windows, WINDOW)."""
    return nn.functional.pad(tokens, (_MARGIN, _MARGIN)).unfold(1, WINDOW, 1)


def _best_of_part(
    table: Tensor, windows: Tensor, has_no_word: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    # A matrix product, since cuDNN's convolution rounds to TF32 and varies with the batch.
    responses = nn.functional.embedding(windows, table).flatten(2) @ weights.T
    values, places = responses.masked_fill_(has_no_word[:, :, None], -torch.inf).max(1)
    return values, places


def _filter_gradient(table: Tensor, tokens: Tensor, winners: Tensor, gradient: Tensor) -> Tensor:
    """out[f, k] = sum over texts n of gradient[n, f] * the vector of word k of f's winner in n."""
    n_texts, n_filters = winners.shape
    winning_words = _windows(tokens).gather(1, winners[:, :, None].expand(-1, -1, WINDOW))
    # A bag is a filter with one of its places, and it holds one word from each text.
    words = winning_words.flatten(1).T.flatten()
    weights = gradient.T[:, None].expand(-1, WINDOW, -1).flatten()
    starts = n_texts * torch.arange(n_filters * WINDOW, device=words.device)
    sums = nn.functional.embedding_bag(words, table, starts, mode="sum", per_sample_weights=weights)
    return sums.view(n_filters, WINDOW, -1)


def _vector_gradient(filters: Tensor, winners: Tensor, gradient: Tensor, max_length: int) -> Tensor:
    """out[n, t] = sum of gradient[n, f] * filters[f, k], where word k of f's winner is word t."""
    n_texts, n_filters = winners.shape
    depth = filters.shape[2]
    device = winners.device
    # A bag is a place in a text or in its margins, and it holds the parts of filters that won it.
    n_places = max_length + 2 * _MARGIN
    first_places = winners + n_places * torch.arange(n_texts, device=device)[:, None]
    places = first_places[:, :, None] + torch.arange(WINDOW, device=device)
    places, order = places.flatten().sort(stable=True)
    starts = torch.searchsorted(places, torch.arange(n_texts * n_places, device=device))
    sums = nn.functional.embedding_bag(
        order % (n_filters * WINDOW),
        filters.flatten(0, 1),
        starts,
        mode="sum",
        per_sample_weights=gradient.flatten()[order // WINDOW],
    )
    return sums.view(n_texts, n_places, depth)[:, _MARGIN:-_MARGIN]
