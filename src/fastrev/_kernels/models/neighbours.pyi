from collections.abc import Sequence

from fastrev._utils.arrays import Float32s, Float64s, Int32s
from fastrev._utils.threads import ThreadPool

class Neighbours:
    def __init__(
        self,
        users: Int32s,
        items: Int32s,
        ratings: Float32s,
        user_means: Float64s,
        n_items: int,
        k: int,
        shrinkage: float,
        team: ThreadPool,
    ) -> None: ...
    def averages(
        self, users: Int32s, items: Int32s, sizes: Sequence[int], team: ThreadPool
    ) -> Float64s: ...
    def nearest(
        self, user: int, item: int, sizes: Sequence[int]
    ) -> tuple[Int32s, Float32s, Float32s]: ...
    def similarities(self, item: int) -> Float64s: ...
