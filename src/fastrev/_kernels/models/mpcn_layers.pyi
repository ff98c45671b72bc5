"""MPCN's weights as its kernels read them."""

from collections.abc import Sequence

from fastrev._utils.arrays import Float32s

class Weights:
    """A padded copy of MPCN's dense weights.

    Parameters
    ----------
    parameters : sequence of ndarray
        In PyTorch's shapes: the gate's weight and bias, the summary's weight and bias, the
        machine's factors, linear weight and bias, and then F and G of each pointer.
    """

    def __init__(self, parameters: Sequence[Float32s]) -> None: ...
