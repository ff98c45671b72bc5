from collections.abc import Sequence

from fastrev._utils.arrays import Float32s, Int64s
from fastrev._utils.threads import ThreadPool

def dropout_mask(size: int, chance: float, seed: int) -> Float32s: ...

class RowAdam:
    def __init__(self, values: Float32s) -> None: ...
    def step(
        self,
        uses: Sequence[tuple[Int64s, Float32s]],
        most_norm: float | None,
        l2: float,
        keep: tuple[float, float],
        rate: float,
        epsilon: float,
        team: ThreadPool,
    ) -> None: ...
