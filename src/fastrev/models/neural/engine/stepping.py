"""How gradients become steps: by fastrev's Adam, or by a model's own optimiser and schedule."""

import dataclasses
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from fastrev.core.fitted import Epoch
from fastrev.errors import SettingError
from fastrev.models.neural.engine.network import Network
from fastrev.models.neural.engine.optimiser import Adam
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.distinct import distinct_rows, sums_by_place
from fastrev.models.neural.layers.embeddings import SparseEmbedding


@dataclasses.dataclass(frozen=True)
class StepOptions:
    """A `TorchModel`'s settings and methods of the same names.

    `build_optimizer` is None for fastrev's Adam, which has no schedule. `every_row` is the argument
    of that Adam.
    """

    learning_rate: float
    l2: float
    max_gradient_norm: float | None
    build_optimizer: Callable[[nn.Module], torch.optim.Optimizer] | None
    build_scheduler: Callable[[torch.optim.Optimizer], LRScheduler | None]
    every_row: bool = False


class Stepper:
    """Moves the weights of a network that is on its device already.

    A PyTorch optimiser cannot see a `SparseEmbedding`, so fastrev's Adam always moves those. Its
    rate rises and falls with that of the optimiser's first group of parameters.
    """

    def __init__(self, network: Network, options: StepOptions) -> None:
        self._network = network
        self._options = options
        self._optimizer = None
        self._scheduler = None
        if options.build_optimizer is not None:
            self._optimizer = options.build_optimizer(network.as_built())
            _require(self._optimizer, torch.optim.Optimizer, "build_optimizer")
            self._first_rate = float(self._rate_of(self._optimizer))
            self._scheduler = options.build_scheduler(self._optimizer)
            if self._scheduler is not None:
                _require(self._scheduler, LRScheduler, "build_scheduler")
        self._adam = Adam(
            network,
            learning_rate=options.learning_rate,
            l2=options.l2,
            max_norm=network.max_gradient_norm,
            tables_only=self._optimizer is not None,
            every_row=options.every_row,
        )

    def step(self) -> None:
        """Update the weights from their gradients, and clear the gradients."""
        if self._options.max_gradient_norm is not None:
            clip_gradients(self._network, self._options.max_gradient_norm)
        if self._optimizer is not None:
            self._optimizer.step()
            self._network.zero_grad()
            if self._first_rate:
                share = self._rate_of(self._optimizer) / self._first_rate
                self._adam.set_learning_rate(share * self._options.learning_rate)
        self._adam.step()

    def after_epoch(self, epoch: Epoch) -> None:
        """Let the schedule move on."""
        if isinstance(self._scheduler, ReduceLROnPlateau):
            error = epoch.train_mse if epoch.validation_mse is None else epoch.validation_mse
            self._scheduler.step(cast(float, error))
        elif self._scheduler is not None:
            self._scheduler.step()

    @staticmethod
    def _rate_of(optimizer: torch.optim.Optimizer) -> float | Tensor:
        """A rate that the optimiser keeps on a device stays there."""
        rate = optimizer.param_groups[0].get("lr", 0)
        if isinstance(rate, Tensor) and not uses_kernels(rate.device):
            return rate.reshape(())
        return float(rate)


@torch.no_grad()
def clip_gradients(network: nn.Module, max_norm: float) -> None:
    """Scale all the gradients alike, until the norm of all of them together is at most `max_norm`.

    PyTorch's own function takes neither a sparse gradient nor a `SparseEmbedding`'s.
    """
    gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
    sums = [_summed_values(x) if x.is_sparse else x for x in gradients]
    for layer in network.modules():
        if isinstance(layer, SparseEmbedding) and (lookups := layer.lookups()):
            sums.append(layer.summed(lookups)[1])
            gradients += [parts for _, parts in lookups]
    norm: Tensor = torch.nn.utils.get_total_norm(sums)
    scale = max_norm / norm.clamp(min=max_norm)
    for gradient in gradients:
        gradient.mul_(scale)


def _summed_values(gradient: Tensor) -> Tensor:
    """A sparse gradient's values, with those of one index added up, and perhaps some zeros."""
    if uses_kernels(gradient.device) or gradient.sparse_dim() > 1:
        return gradient.coalesce().values()
    # That would wait for the device to count the rows.
    rows, places = distinct_rows(gradient._indices()[0], n_rows=len(gradient), filler=0)
    return sums_by_place(places, gradient._values(), len(rows))


def _require(found: object, kind: type, method: str) -> None:
    if not isinstance(found, kind):
        raise SettingError(
            f"{method} must return a {kind.__module__}.{kind.__name__}, not {type(found).__name__}."
        )
