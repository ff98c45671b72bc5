# The vector arithmetic of simd.h and the draws of random.h, for kernels that are written in Cython.
#
# Cython takes a `vec` for a float, and passes its operators on to C, where they work lane by lane.
# So declare the type of every variable that holds one, and give a constant as `<float>0.5`.
#
# A kernel is a function `cdef double body "NAME_body"(void *job) noexcept nogil`. To compile it for
# each instruction set, together with every `cdef inline` function that it calls, declare:
#
#     cdef extern from * nogil:
#         "DISPATCH_CYTHON(NAME)"
#         double NAME(void *job, bint avx2)
#
# A kernel must not read a module-level variable, or call another module but through CALL_OUT (see
# dispatch.h). Its baseline version may be in a copy of the module that Python never imports.

from libc.stdint cimport int16_t, int32_t, uint32_t, uint64_t

cdef extern from "simd.h" nogil:
    ctypedef float vec
    ctypedef int32_t ivec

    vec splat(float x)
    float first_lane(vec x)
    ivec above(vec a, vec b)
    ivec splat_int(int32_t x)
    ivec differs(ivec a, int32_t b)
    vec keep_where(ivec mask, vec x)
    vec choose(ivec mask, vec a, vec b)
    vec as_floats(ivec x)
    vec magnitude(vec x)
    vec times_sign(vec x, vec of)
    vec larger(vec a, vec b)
    vec exponential(vec x)
    vec logarithm(vec x)

    vec total(vec x)
    vec splat_last(vec x)
    vec largest(vec x)
    vec running_sum(vec x)
    vec totals(const vec *x)

    vec products(const vec *a, const vec *b, int vectors)
    float softmax(vec *out, const vec *logits, int n, int vectors)
    void prefetch_row(const void *row, int vectors)

    enum:
        SHORT_LANES
    ctypedef int16_t svec
    svec splat_pair(int32_t pair)
    svec keep_where_above(svec a, svec b, svec x)
    svec larger_shorts(svec a, svec b)
    svec high_product(svec a, svec b)

cdef extern from "random.h" nogil:
    uint64_t state_after(uint64_t state, uint64_t n)
    uint64_t next_bits(uint64_t *state)
    uint64_t open_stream(uint64_t seed, uint64_t key)
    uint32_t index_below(uint64_t bits, uint32_t n)
    float unit_interval(uint64_t bits)

cdef enum:
    CACHE_LINE = 64  # bytes


cdef inline void *next_cache_line(void *address) noexcept nogil:
    """The first address from this one on that starts a cache line."""
    return <char *>address + (-<size_t>address) % CACHE_LINE
