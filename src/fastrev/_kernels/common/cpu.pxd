cdef extern from "simd.h" nogil:
    enum:
        LANES
        MAX_VECTORS
    int cpu_level()

cdef bint use_avx2() noexcept nogil
cdef bint use_avx512() noexcept nogil
