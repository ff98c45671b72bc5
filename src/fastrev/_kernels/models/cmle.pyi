import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrev._kernels.text.spans import Spans
from fastrev._utils.arrays import Float32s, Int32s, Int64s

class AliasTable:
    buckets: NDArray[np.uint32]
    def __init__(self, weights: ArrayLike, offsets: Float32s | None = None) -> None: ...

def word_pass(
    spans: Spans,
    order: Int64s,
    reviews: Float32s,
    inputs: Float32s,
    outputs: Float32s,
    noise: AliasTable,
    keep: Float32s | None,
    window: int,
    negatives: int,
    rate: float,
    seed: int,
    hold: bool = False,
) -> int: ...
def projection_pass(
    order: Int64s,
    reviews: Float32s,
    ids: tuple[Int32s, Int32s],
    rows: tuple[Float32s, Float32s],
    noises: tuple[AliasTable, AliasTable],
    negatives: int,
    rate: float,
    seed: int,
) -> None: ...
def merge(merged: Float32s, shards: Float32s, weights: Float32s, first: int, last: int) -> None: ...
