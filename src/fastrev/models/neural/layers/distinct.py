"""The distinct rows of a table that a batch uses, also in a shape that no data can change."""

import torch
from torch import Tensor, nn

from fastrev.models.neural.layers.devices import uses_kernels


def distinct_rows(rows: Tensor, *, n_rows: int, filler: int) -> tuple[Tensor, Tensor]:
    """The distinct values of `rows` in rising order, and the place of each entry among them.

    `n_rows` is the most that there can be. On a device without kernels, the host would have to wait
    to learn their number. So there `filler` follows them, up to as many as there might have been.
    """
    if uses_kernels(rows.device):
        found, places = rows.unique(return_inverse=True)
        return found, places
    ordered, order = rows.flatten().sort()
    ranks = (ordered.diff(prepend=ordered[:1]) != 0).cumsum(0)
    found = rows.new_full((min(rows.numel(), n_rows),), filler).scatter_(0, ranks, ordered)
    places = torch.empty_like(ranks).scatter_(0, order, ranks)
    return found, places.view(rows.shape)


def at_places(vectors: Tensor, places: Tensor) -> Tensor:
    """vectors[places], with a gradient that is summed in the same order in every run."""
    if uses_kernels(vectors.device):
        return nn.functional.embedding(places, vectors)
    return vectors[places]  # on a GPU, `embedding` may sum a frequent place's parts in any order


def sums_by_place(places: Tensor, parts: Tensor, n_places: int) -> Tensor:
    """For each place, the sum of the rows of `parts` that have it."""
    sums = parts.new_zeros(n_places, *parts.shape[1:])
    # On a GPU, index_put_ sums in a fixed order and index_add_ does not.
    return sums.index_put_((places,), parts, accumulate=True)
