from collections.abc import Sequence
from typing import Any

from fastrev._utils.arrays import Float32s, Int32s, Int64s

class ReviewWords:
    def __init__(
        self,
        matrix: Any,
        ids: Sequence[Int32s],
        rows: Sequence[Float32s],
        n_topics: int,
        multiplicative: bool,
    ) -> None: ...
    def descend(
        self, order: Int64s, topics: Float32s, kappa: list[float], rate: float, sums: Float32s
    ) -> tuple[float, float, float]: ...
