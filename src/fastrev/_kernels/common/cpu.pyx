"""Which instruction set the kernels run on. Only the convolution has a use for AVX-512."""

NAMES = "baseline", "avx2", "avx512"
cdef int level = cpu_level()


cdef bint use_avx2() noexcept nogil:
    return level >= 1


cdef bint use_avx512() noexcept nogil:
    return level >= 2


def available():
    return NAMES[:cpu_level() + 1]


def selected():
    return NAMES[level]


def select(name):
    global level
    if name not in available():
        raise ValueError(f"this processor runs {available()}, not {name!r}")
    level = NAMES.index(name)
