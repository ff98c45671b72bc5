from fastrev._kernels.common.grid import Grid
from fastrev._utils.arrays import Float32s

class SideTerms:
    def __init__(
        self,
        grid: Grid,
        side: int,
        n_topics: int,
        penalties: Float32s,
        bias_penalty: float,
        counts: Float32s | None,
    ) -> None: ...
    def evaluate(
        self, group: int, point: Float32s, gradient: Float32s, penalty_scale: float
    ) -> tuple[float, float, float]: ...
