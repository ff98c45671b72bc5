"""The instruction set that the kernels run on: "baseline", "avx2" or "avx512".

Only the text convolution has a use for AVX-512. The other kernels then run on AVX2.
"""

def available() -> tuple[str, ...]:
    """The instruction sets that this processor runs, from the slowest to the fastest."""

def selected() -> str:
    """The instruction set in use. Unless `select` was called, it is the fastest available."""

def select(name: str) -> None:
    """Run every kernel of this process on the named instruction set, one of `available()`."""
