"""The loop over fused steps, which prepares each batch beside the step before it."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastrev._utils.arrays import Int64s
from fastrev._utils.threads import one_blas_thread
from fastrev.models.neural.engine.network import Batch
from fastrev.models.neural.engine.stepping import Stepper
from fastrev.models.neural.fused.layers import values
from fastrev.models.neural.fused.network import FusedNetwork, Reading, Step
from fastrev.models.neural.fused.text import Encoding
from fastrev.models.neural.layers.words import TEAM

_ROWS_AT_ONCE = 4096


class _Rows(NamedTuple):
    """A batch's positions among the training rows, its ids by side, and its texts by tower."""

    rows: Tensor
    ids: list[Int64s]
    readings: list[Reading]


def train_fused(
    network: FusedNetwork[Any],
    batches: Sequence[Tensor],
    batch_of: Callable[[Tensor], Batch],
    targets_of: Callable[[Tensor], Tensor],
    stepper: Stepper,
) -> float:
    """Take a step on each batch of rows, and return the sum of the squared errors."""
    squared_error = 0.0
    rows = _rows_of(network, batches, batch_of)
    with one_blas_thread():
        batch: _Rows | None = next(rows)
        encodings = _side_by_side(_packing_tasks(network, batch))
        while batch is not None:
            _side_by_side([task for x in encodings for task in x.pooling_tasks()])

            following = next(rows, None)
            targets = targets_of(batch.rows)
            small_layers = functools.partial(_small_layers, network, batch, encodings, targets)
            packing = _packing_tasks(network, following)
            mse, *following_encodings = _side_by_side([small_layers, *packing])

            _side_by_side([task for x in encodings for task in x.gradient_tasks()])
            for encoding in encodings:
                encoding.set_filter_gradient()
            stepper.step()

            squared_error += mse * len(targets)
            batch = following
            encodings = following_encodings
    return squared_error


@np.errstate(all="ignore")  # a diverging fit overflows, which its error then reports
def _small_layers(
    network: FusedNetwork[Any], batch: _Rows, encodings: Sequence[Encoding], targets: Tensor
) -> float:
    """Go from the pooled texts to the loss and back, and return the MSE."""
    encoded = [encoding.forward() for encoding in encodings]
    slopes = network.set_gradients(Step(batch.ids, batch.readings, encoded, values(targets)))
    for encoding, slope in zip(encodings, slopes.encodings, strict=True):
        encoding.backward(slope)
    if targets.requires_grad:
        targets.backward(torch.from_numpy(slopes.ratings))
    return slopes.mse


def _side_by_side(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    return TEAM.get().map(operator.call, tasks)


def _rows_of(
    network: FusedNetwork[Any], batches: Sequence[Tensor], batch_of: Callable[[Tensor], Batch]
) -> Iterator[_Rows]:
    """Each batch in turn. Many are looked up at once, which takes hardly longer than one."""
    n_at_once = 1 + _ROWS_AT_ONCE // len(batches[0])
    for first in range(0, len(batches), n_at_once):
        run = batches[first : first + n_at_once]
        whole = batch_of(torch.cat(list(run)))
        ids = [query.ids.numpy() for query in whole.queries]
        cuts = [0, *itertools.accumulate(map(len, run))]
        parts = list(itertools.starmap(slice, itertools.pairwise(cuts)))
        for rows, part, readings in zip(run, parts, network.read(whole, parts), strict=True):
            yield _Rows(rows, [side_ids[part] for side_ids in ids], readings)


def _packing_tasks(network: FusedNetwork[Any], batch: _Rows | None) -> list[Callable[[], Any]]:
    readings = [] if batch is None else batch.readings
    return [functools.partial(network.pack, reading) for reading in readings]
