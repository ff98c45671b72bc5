from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s

class Grid:
    n_ratings: int
    n_groups: int
    sizes: tuple[int, int]
    counts: tuple[Int64s, Int64s]
    groups: tuple[list[tuple[int, int]], list[tuple[int, int]]]
    def __init__(
        self, users: Int32s, items: Int32s, values: Float32s, n_users: int, n_items: int, seed: int
    ) -> None: ...
    def block(self, user_group: int, item_group: int) -> tuple[Int32s, Int32s, Float32s]: ...
    def partner_sums(self, side: int, group: int, values: Float64s, out: Float64s) -> None: ...
    def residual_sums(self, side: int, group: int, biases: Float64s, out: Float64s) -> None: ...
