"""A second device for a machine that has only a CPU.

Its tensors are PyTorch's meta tensors, and their values are kept aside in the host's memory. As a
GPU does, it refuses to mix them with the CPU's tensors, and as Apple's does, it has no float64.
"""

import contextlib
import importlib

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fastrev.models.neural.engine import runtime, trainer, weights

NAME = "meta"
aten = torch.ops.aten
_ADAM = importlib.import_module("torch.optim.adam")
_COPIES = aten._to_copy, aten.copy_
_TAGS_OF_WAITS = torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape
_INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_


class SecondDevice(TorchDispatchMode):
    """Runs the device's operations. `waits` names those at which it and the host would meet."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        reads_device = any(x.is_meta for x in inputs)
        writes_device = kwargs["device"].type == NAME if kwargs.get("device") else reads_device
        is_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if is_view or not (reads_device or writes_device):
            return operation(*args, **kwargs)

        if operation.overloadpacket in _COPIES:
            if not (writes_device and all(x.is_meta for x in inputs)):
                self.waits.append(operation)
        elif reads_device and any(x.is_cpu and x.ndim for x in inputs):
            raise RuntimeError(f"{operation} was given tensors on two devices.")
        elif _tells_the_host(operation, args):
            self.waits.append(operation)

        values = {id(x): _values_of(x) if x.is_meta else x for x in inputs}
        given = {id(values[id(x)]): x for x in inputs}
        args, kwargs = tree_map_only(torch.Tensor, lambda x: values[id(x)], (args, kwargs))
        if kwargs.get("device"):
            kwargs["device"] = runtime.CPU
        results = operation(*args, **kwargs)
        if not writes_device:
            return results
        return tree_map_only(
            torch.Tensor, lambda x: given[id(x)] if id(x) in given else _on_device(x), results
        )


@contextlib.contextmanager
def second_device():
    """Let a model's `device` be NAME. It draws from the CPU's generator."""
    make_tensor = torch.tensor

    def tensor(data, *, device=None, **options):
        return make_tensor(data, **options).to(device)  # PyTorch would drop a meta tensor's data

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "tensor", tensor)
        patch.setattr(_ADAM, "_device_dtype_check_for_fused", lambda weight: None)
        patch.setattr(trainer, "seeded", lambda seed, device: runtime.seeded(seed, runtime.CPU))
        for module in runtime, trainer, weights:
            patch.setattr(module, "resolve_device", torch.device)
        with SecondDevice() as device:
            yield device


def _tells_the_host(operation, args):
    """Whether the host needs values from the device, for a number or for the result's shape."""
    if operation.overloadpacket in _INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return any(tag in operation.tags for tag in _TAGS_OF_WAITS)


def _laid_out_as(model, storage):
    empty = torch.empty(0, dtype=model.dtype, device=storage.device)
    return empty.set_(storage, model.storage_offset(), model.shape, model.stride())


def _values_of(tensor):
    return _laid_out_as(tensor, tensor.untyped_storage().values)


def _on_device(values):
    if values.dtype == torch.float64:
        raise TypeError("This device has no float64.")
    storage = torch.UntypedStorage(values.untyped_storage().nbytes(), device=NAME)
    storage.values = values.untyped_storage()
    return _laid_out_as(values, storage)
