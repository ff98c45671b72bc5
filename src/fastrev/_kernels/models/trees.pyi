from fastrev._utils.arrays import Float32s, Float64s, Int32s

def leaf_sums(
    rows: Float32s,
    roots: Int32s,
    features: Int32s,
    lefts: Int32s,
    thresholds: Float64s,
    values: Float64s,
) -> Float64s: ...
