"""The instruction set that the kernels run on."""

cdef extern from "simd.h":
    enum:
        CPU_AVX2
        CPU_AVX512

NAMES = ("baseline", "avx2", "avx512")  # by level
cdef int selected_level = cpu_level()


cdef bint use_avx2() noexcept nogil:
    return selected_level >= CPU_AVX2


cdef bint use_avx512() noexcept nogil:
    return selected_level >= CPU_AVX512


def available():
    """The instruction sets that this processor runs."""
    return NAMES[:cpu_level() + 1]


def selected():
    """The instruction set in use."""
    return NAMES[selected_level]


def select(name):
    """Run every kernel on this instruction set."""
    global selected_level
    if name not in available():
        raise ValueError(f"this processor runs {available()}, not {name!r}")
    selected_level = NAMES.index(name)
