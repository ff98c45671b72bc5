/* Vectors of 32 bytes as the compiler's own types, and the operations that depend on that form.
   halves.h defines the same names. */
#pragma once
#include <stdint.h>

#include "platform.h"

/* `Mask` is the signed integer that has the size of a `Lane`. */
#define VECTOR_TYPE(name, Lane, Mask) \
    typedef Lane name __attribute__((vector_size(32), aligned(sizeof(Lane)), may_alias))

VECTOR_TYPE(vec, float, int32_t);
VECTOR_TYPE(ivec, int32_t, int32_t);
VECTOR_TYPE(svec, int16_t, int16_t);

/* A vector of the listed lanes, where 0 to 7 are those of a and 8 to 15 are those of b. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

/* The integers' values as floats. */
INLINE vec as_floats(ivec x) { return __builtin_convertvector(x, vec); }

/* max(a, b), or b where either is NaN. */
INLINE vec larger(vec a, vec b) {
    const ivec a_wins = a > b;
    return (vec)((a_wins & (ivec)a) | (~a_wins & (ivec)b));
}

/* top = max(x, top), for a `vec` or an `ivec`. Compilers turn the loop into one instruction. */
#define RAISE_TO(top, x) \
    for (int lane = 0; lane < 8; lane++) top[lane] = x[lane] > top[lane] ? x[lane] : top[lane]

/* Below, each compiler gets the form in which it finds the one instruction. They are
   a > b ? x : 0, then max(a, b), and then floor(a * b / 2^16). */
#ifdef __clang__
INLINE svec keep_where_above(svec a, svec b, svec x) { return (a > b) & x; }

INLINE svec larger_shorts(svec a, svec b) { return ((a > b) & a) | (~(a > b) & b); }

INLINE svec high_product(svec a, svec b) {
    typedef int32_t ints __attribute__((vector_size(64)));
    const ints product = __builtin_convertvector(a, ints) * __builtin_convertvector(b, ints);
    return __builtin_convertvector(product >> 16, svec);
}
#else
#define EACH_SHORT(lane) _Pragma("GCC unroll 1") for (int lane = 0; lane < 16; lane++)

INLINE svec keep_where_above(svec a, svec b, svec x) {
    svec mask;
    EACH_SHORT(lane) mask[lane] = -(a[lane] > b[lane]);
    return mask & x;
}

INLINE svec larger_shorts(svec a, svec b) {
    svec out;
    EACH_SHORT(lane) out[lane] = a[lane] > b[lane] ? a[lane] : b[lane];
    return out;
}

INLINE svec high_product(svec a, svec b) {
    svec out;
    EACH_SHORT(lane) out[lane] = (a[lane] * b[lane]) >> 16;
    return out;
}
#endif
