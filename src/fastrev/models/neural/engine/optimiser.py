"""Adam with coupled weight decay (Kingma and Ba, 2015), for dense parameters and sparse tables.

At step t, for each weight w:

    g = gradient + l2 * w
    m = beta1 * m + (1 - beta1) * g
    v = beta2 * v + (1 - beta2) * g^2
    w = w - learning_rate * (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + epsilon)

On a CPU a kernel takes the step. `torch.optim.Adam` computes the same, in many small operations.
On any other device, t and the learning rate are tensors there, so every step is the same program.
"""

import itertools
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fastrev._kernels.models.adam import RowAdam, VectorAdam
from fastrev.models.neural.layers.devices import uses_kernels
from fastrev.models.neural.layers.embeddings import SparseEmbedding
from fastrev.models.neural.layers.words import TEAM

_BETA1 = 0.9
_BETA2 = 0.999
_EPSILON = 1e-8


class _Step(NamedTuple):
    """One step's numbers, with the bias correction in them: w -= rate * m / (sqrt(v) + epsilon)."""

    rate: float | Tensor
    epsilon: float | Tensor
    l2: float
    max_norm: float | None

    def for_kernels(self) -> dict[str, Any]:
        """The keyword arguments of a kernel's step."""
        return dict(self._asdict(), beta1=_BETA1, beta2=_BETA2, team=TEAM.get())

    def clip(self, gradient: Tensor) -> Tensor:
        """Scale a gradient down, in place, until its norm is at most `max_norm`."""
        if self.max_norm is None:
            return gradient
        return gradient.mul_(self.max_norm / gradient.norm().clamp_(min=self.max_norm))

    def move(self, w: Tensor, gradient: Tensor, m: Tensor, v: Tensor) -> None:
        """Update w, m and v in place. `gradient` serves as scratch space."""
        g = gradient.add_(w, alpha=self.l2)
        m.lerp_(g, 1 - _BETA1)
        v.lerp_(g.square_(), 1 - _BETA2)
        denominator = torch.sqrt(v, out=gradient).add_(self.epsilon)
        w.addcdiv_(m * self.rate, denominator, value=-1)


class _HostClock:
    """The number of steps and the learning rate, as the Python numbers that the kernels take."""

    def __init__(self) -> None:
        self._t = 0
        self.learning_rate = 0.0

    def set_learning_rate(self, rate: float | Tensor) -> None:
        self.learning_rate = float(rate)

    def tick(self) -> tuple[float, float]:
        """Count a step, and return 1 - beta1^t and sqrt(1 - beta2^t)."""
        self._t += 1
        return 1 - _BETA1**self._t, math.sqrt(1 - _BETA2**self._t)


class _DeviceClock:
    """The same as tensors, which are only ever changed in place."""

    def __init__(self, device: torch.device) -> None:
        # A float32 stops counting at 2^24, long after both powers have become zero.
        self._t = torch.zeros((), device=device)
        self.learning_rate = torch.zeros((), device=device)

    def set_learning_rate(self, rate: float | Tensor) -> None:
        self.learning_rate.fill_(rate)

    def tick(self) -> tuple[Tensor, Tensor]:
        self._t.add_(1)
        # In float32, 1 - beta2^t itself would lose three digits.
        first, second = (-torch.expm1(self._t * math.log(beta)) for beta in (_BETA1, _BETA2))
        return first, second.sqrt()


def _joined(parameters: list[nn.Parameter]) -> Tensor:
    """Move parameters into one vector, so that they can be updated together."""
    vector = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(vector, parameters)
    return vector


class _DenseByKernel:
    """Float32 parameters on the CPU, which one call updates."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self._parameters = parameters
        sizes = [parameter.numel() for parameter in parameters]
        self._kernel = VectorAdam(_joined(parameters).numpy(), sizes)

    def update(self, step: _Step) -> None:
        gradients = []
        for parameter in self._parameters:
            gradient = parameter.grad
            gradients.append(None if gradient is None else gradient.to_dense().numpy().ravel())
            parameter.grad = None
        self._kernel.step(gradients, **step.for_kernels())


class _DenseByTorch:
    """The same for parameters of any type on any device, in plain PyTorch."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        self._parameters = parameters
        self._vector = _joined(parameters)
        self._m, self._v = self._vector.new_zeros(2, len(self._vector))

    def update(self, step: _Step) -> None:
        gradients = []
        for parameter in self._parameters:
            if parameter.grad is None:
                gradient = torch.zeros_like(parameter)
            else:
                gradient = step.clip(parameter.grad.to_dense())
            gradients.append(gradient.flatten())
            parameter.grad = None
        step.move(self._vector, torch.cat(gradients), self._m, self._v)


class _RowsByKernel:
    """A table on the CPU, of which a step updates the rows that the batch used, or every row."""

    def __init__(self, table: SparseEmbedding, every_row: bool) -> None:
        self._table = table
        self._kernel = RowAdam(table.weight.numpy(), table.fixed_row, every_row)

    def update(self, step: _Step) -> None:
        lookups = [(rows.numpy(), parts.numpy()) for rows, parts in self._table.take_gradients()]
        self._kernel.step(lookups, **step.for_kernels())


class _RowsByTorch:
    """The same for a table on any device, in plain PyTorch."""

    def __init__(self, table: SparseEmbedding, every_row: bool) -> None:
        self._table = table
        self._every_row = every_row
        self._m, self._v = table.weight.new_zeros(2, *table.weight.shape)

    def update(self, step: _Step) -> None:
        lookups = self._table.take_gradients()
        if self._every_row:
            self._update_every_row(step, lookups)
        elif lookups:
            self._update_rows(step, *self._table.summed(lookups))

    def _update_every_row(self, step: _Step, lookups: list[tuple[Tensor, Tensor]]) -> None:
        gradient = torch.zeros_like(self._table.weight)
        if lookups:
            rows, sums = self._table.summed(lookups)
            gradient[rows] = step.clip(sums)
        step.move(self._table.weight, gradient, self._m, self._v)

    def _update_rows(self, step: _Step, rows: Tensor, sums: Tensor) -> None:
        """Only the fixed row may be repeated. It stays as it is, so its moments do not matter."""
        fixed_vector = self._table.weight[self._table.fixed_row].clone()
        w = self._table.weight[rows]
        m = self._m[rows]
        v = self._v[rows]
        step.move(w, step.clip(sums), m, v)
        self._table.weight[rows] = w
        self._table.weight[self._table.fixed_row] = fixed_vector
        self._m[rows] = m
        self._v[rows] = v


class Adam:
    """Trains a module's parameters, unless they are frozen, and its trainable `SparseEmbedding`s.

    The module must be on its device already. If `max_norm` is given, each parameter's and each
    table's gradient is clipped to it separately. `tables_only` leaves the parameters alone.
    With `every_row`, a step also moves the rows of a table that its batch did not use.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        learning_rate: float,
        l2: float,
        max_norm: float | None,
        tables_only: bool = False,
        every_row: bool = False,
    ) -> None:
        device = next(itertools.chain(network.parameters(), network.buffers())).device
        self._clock = _HostClock() if uses_kernels(device) else _DeviceClock(device)
        self._clock.set_learning_rate(learning_rate)
        self._l2 = l2
        self._max_norm = max_norm

        self._groups: list[_DenseByKernel | _DenseByTorch | _RowsByKernel | _RowsByTorch] = []
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        if parameters and not tables_only:
            suits_kernel = all(
                uses_kernels(x.device) and x.dtype == torch.float32 for x in parameters
            )
            self._groups.append((_DenseByKernel if suits_kernel else _DenseByTorch)(parameters))
        for layer in network.modules():
            if isinstance(layer, SparseEmbedding) and layer.trainable:
                kind = _RowsByKernel if uses_kernels(layer.weight.device) else _RowsByTorch
                self._groups.append(kind(layer, every_row))

    def set_learning_rate(self, rate: float | Tensor) -> None:
        """Use this rate from the next step on. A tensor must be on the module's device."""
        self._clock.set_learning_rate(rate)

    @torch.no_grad()
    def step(self) -> None:
        """Update the weights from their gradients, and clear the gradients."""
        first_correction, root_second_correction = self._clock.tick()
        step = _Step(
            rate=self._clock.learning_rate * root_second_correction / first_correction,
            epsilon=_EPSILON * root_second_correction,
            l2=self._l2,
            max_norm=self._max_norm,
        )
        for group in self._groups:
            group.update(step)


def separate_parameters(network: nn.Module) -> None:
    """Move the parameters out of Adam's one vector, each into memory of its own.

    That is how they lie after loading, and a matrix product's rounding depends on alignment.
    """
    for parameter in network.parameters():
        parameter.data = parameter.data.clone()
