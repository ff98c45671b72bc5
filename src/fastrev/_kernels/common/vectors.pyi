from fastrev._utils.arrays import Float32s

def axpy_dot(
    out: Float32s, base: Float32s, scale: float, step: Float32s, probe: Float32s
) -> float: ...
