from fastrev._arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._kernels.grid import Grid
from fastrev._kernels.team import Team

def sgd_epoch(
    grid: Grid,
    users: Float32s,
    items: Float32s,
    shifts: Int64s,
    rate: float,
    penalty_scale: float,
    team: Team,
    damped: bool = False,
) -> float: ...
def score(user_rows: Float32s, item_rows: Float32s, users: Int32s, items: Int32s) -> Float64s: ...
