"""The one switch between the two ways in which a network computes."""

import torch

_TYPES_WITH_KERNELS = frozenset({"cpu"})


def uses_kernels(device: torch.device) -> bool:
    """Whether networks on this device take the CPU's path, where shapes may depend on the data.

    Any other device takes the plain path, which is all PyTorch. There a training step has fixed
    shapes, and nothing in it passes between the device and the host.

    Parameters
    ----------
    device : torch.device
        Where a network's weights or inputs are.

    Returns
    -------
    bool
        True for the CPU, which is where fastrev's kernels run.
    """
    return device.type in _TYPES_WITH_KERNELS
