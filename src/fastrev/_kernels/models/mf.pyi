from fastrev._kernels.common.grid import Grid
from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

def sgd_epoch(
    grid: Grid,
    users: Float32s,
    items: Float32s,
    shifts: Int64s,
    rate: float,
    penalty_scale: float,
    team: ThreadPool,
    damped: bool = False,
) -> float: ...
def score(user_rows: Float32s, item_rows: Float32s, users: Int32s, items: Int32s) -> Float64s: ...
