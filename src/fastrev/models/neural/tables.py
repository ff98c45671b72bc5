"""Tables of id and word vectors, and an Adam that touches only the rows a batch used."""

import math

import torch
from torch import Tensor, nn

from fastrev._kernels.models.adam import RowAdam
from fastrev.models.neural.runtime import TEAM

_BETAS, _EPSILON = (0.9, 0.999), 1e-8


class Table(nn.Module):
    """Row 0 stays zero: it is the padding, or the unknown id."""

    weight: Tensor

    def __init__(self, weight: Tensor, *, trainable: bool = True) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.trainable = trainable
        self.used: list[tuple[Tensor, Tensor]] = []

    def forward(self, ids: Tensor) -> Tensor:
        rows = nn.functional.embedding(ids, self.weight)
        if self.trainable and torch.is_grad_enabled():
            self.used.append((ids, rows.requires_grad_()))
        return rows

    def take_uses(self) -> list[tuple[Tensor, Tensor]]:
        """The ids looked up since the last call, with their gradients."""
        used, self.used = self.used, []
        return [
            (ids.flatten(), x.grad.flatten(end_dim=-2).contiguous())
            for ids, x in used
            if x.grad is not None
        ]


class Adam:
    """Adam with coupled weight decay. Dense parameters move into one vector and step together."""

    def __init__(self, network: nn.Module, rate: float, l2: float, most_norm: float | None) -> None:
        self._rate, self._l2, self._most_norm, self._steps = rate, l2, most_norm, 0
        self._parameters = list(network.parameters())
        self._dense = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self._dense, self._parameters)
        self._moments = self._dense.new_zeros(2, len(self._dense))
        self._tables = [
            (table, row_state(table.weight))
            for table in network.modules()
            if isinstance(table, Table) and table.trainable
        ]

    def _clipped(self, gradient: Tensor) -> Tensor:
        if self._most_norm is None:
            return gradient
        return gradient.mul_(self._most_norm / gradient.norm().clamp_(min=self._most_norm))

    def _corrected(self) -> tuple[float, float]:
        """The rate and epsilon, with the moments' start from zero allowed for."""
        first, second = 1 - _BETAS[0] ** self._steps, math.sqrt(1 - _BETAS[1] ** self._steps)
        return self._rate * second / first, _EPSILON * second

    def _move(self, values: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> None:
        rate, epsilon = self._corrected()
        gradient.add_(values, alpha=self._l2)
        mean.lerp_(gradient, 1 - _BETAS[0])
        square.lerp_(gradient.square_(), 1 - _BETAS[1])
        values.addcdiv_(mean, torch.sqrt(square, out=gradient).add_(epsilon), value=-rate)

    def _move_rows(self, table: Table, moments: Tensor, uses: list[tuple[Tensor, Tensor]]) -> None:
        ids, parts = (torch.cat(column) for column in zip(*uses, strict=True))
        rows, place = ids.unique(return_inverse=True)
        # On a GPU, index_put_ sums in a fixed order and index_add_ does not.
        sums = parts.new_zeros(len(rows), parts.shape[1]).index_put_((place,), parts, True)
        whole = table.weight, moments[0], moments[1]
        values, mean, square = picked = [array.index_select(0, rows) for array in whole]
        self._move(values, self._clipped(sums.mul_((rows > 0)[:, None])), mean, square)
        for array, part in zip(whole, picked, strict=True):
            array.index_copy_(0, rows, part)

    @torch.no_grad()
    def step(self) -> None:
        self._steps += 1
        parts = []
        for parameter in self._parameters:
            gradient, parameter.grad = parameter.grad, None
            parts.append(
                torch.zeros_like(parameter) if gradient is None else self._clipped(gradient)
            )
        self._move(self._dense, torch.cat([part.flatten() for part in parts]), *self._moments)
        for table, state in self._tables:
            uses = table.take_uses()
            if isinstance(state, RowAdam):
                arrays = [(ids.contiguous().numpy(), gradient.numpy()) for ids, gradient in uses]
                state.step(
                    arrays, self._most_norm, self._l2, _BETAS, *self._corrected(), TEAM.get()
                )
            elif uses:
                self._move_rows(table, state, uses)


def row_state(weight: Tensor) -> RowAdam | Tensor:
    """A kernel on the CPU, and the two moments for plain PyTorch elsewhere."""
    return RowAdam(weight.numpy()) if weight.is_cpu else weight.new_zeros(2, *weight.shape)
