"""Makes the CPU take the plain PyTorch path of the networks, as a GPU does."""

import contextlib

import pytest

from fastrev.models.neural.layers import dense, devices


@contextlib.contextmanager
def plain_path(*, kernels_dropout=False):
    """With `kernels_dropout`, a seed still drops the units that it does on the CPU's own path."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "_TYPES_WITH_KERNELS", frozenset())
        if kernels_dropout:
            patch.setattr(dense, "uses_kernels", lambda device: True)
        yield
