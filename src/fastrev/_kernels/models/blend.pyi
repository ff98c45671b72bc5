from fastrev._utils.arrays import Float32s, Float64s, Int32s, Int64s
from fastrev._utils.threads import ThreadPool

def ridge_by_owner(
    starts: Int64s,
    partners: Int32s,
    targets: Float32s,
    features: Float32s,
    trust: Float32s,
    penalties: Float32s,
    team: ThreadPool,
) -> Float32s: ...

class Likeness:
    def __init__(
        self,
        own: tuple[Int64s, Int32s, Float32s],
        theirs: tuple[Int64s, Int32s, Float32s],
        weights: Float32s,
        biases: Float32s,
        vectors: Float32s,
    ) -> None: ...
    def sums(self, owners: Int32s, targets: Int32s, team: ThreadPool) -> Float64s: ...
