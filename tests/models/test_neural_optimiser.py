"""The optimiser's kernels beside its steps in plain PyTorch."""

import copy

import numpy as np
import pytest

from fastrev._kernels.models.adam import VectorAdam
from fastrev._utils.threads import ThreadPool

torch = pytest.importorskip("torch")

from plain_path import plain_path  # noqa: E402

from fastrev.models.neural.engine import optimiser  # noqa: E402
from fastrev.models.neural.engine.runtime import computing  # noqa: E402
from fastrev.models.neural.layers.embeddings import IdEmbedding  # noqa: E402


class Assorted(torch.nn.Module):
    """Large, unused, transposed and sparse gradients, and lookups of every shape."""

    def __init__(self):
        super().__init__()
        self.large = torch.nn.Parameter(torch.randn(101, 1003))
        self.unused = torch.nn.Parameter(torch.randn(3))
        self.scalar = torch.nn.Parameter(torch.tensor(0.5))
        self.sparse = torch.nn.Embedding(9, 2, sparse=True)
        self.table = IdEmbedding(torch.randn(3000, 43))
        self.table.weight[-1] = 0

    def forward(self, rows):
        parts = [self.large.T, self.scalar, self.sparse(rows[:4] % 9), self.table(rows[5])]
        parts += [self.table(rows), self.table(rows[::2]).T, self.table(rows[:6].view(2, 3))]
        return sum((part + 9).square().sum() for part in parts)


def trained(network, n_threads, max_norm):
    network = copy.deepcopy(network)
    with ThreadPool(n_threads) as team, computing(team, training=True):
        adam = optimiser.Adam(network, learning_rate=0.01, l2=0.01, max_norm=max_norm)
        for n_rows in 10, 2900, 50:
            network(torch.arange(n_rows) - 1).backward()
            adam.step()
    return network.state_dict()


@pytest.mark.parametrize("max_norm", [None, 1e4])
def test_the_kernels_take_pytorchs_steps_at_any_thread_count(instruction_set, max_norm):
    torch.manual_seed(0)
    network = Assorted()
    ours = trained(network, 1, max_norm)
    torch.testing.assert_close(trained(network, 3, max_norm), ours, atol=0, rtol=0)
    with plain_path():
        torch.testing.assert_close(ours, trained(network, 1, max_norm))


def test_parameters_in_float64_are_trained_too(team):
    layer = torch.nn.Linear(1, 1, dtype=torch.float64)
    start = layer.bias.item()
    with computing(team, training=True):
        adam = optimiser.Adam(layer, learning_rate=0.1, l2=0, max_norm=None)
        layer.bias.sum().backward()
        adam.step()
    assert layer.bias.item() == pytest.approx(start - 0.1)


@pytest.mark.parametrize(("sizes", "given"), [([2, 2], [2, 2]), ([1, 2], [2, 1]), ([1, 2], [1])])
def test_gradients_that_do_not_match_the_parameters_are_refused(team, sizes, given):
    numbers = {"max_norm": None, "l2": 0, "beta1": 0.9, "beta2": 0.9, "rate": 1, "epsilon": 1}
    gradients = [np.ones(size, np.float32) for size in given]
    with pytest.raises(ValueError, match="refused"):
        VectorAdam(np.zeros(3, np.float32), sizes).step(gradients, team=team, **numbers)
