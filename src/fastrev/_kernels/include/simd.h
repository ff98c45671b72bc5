/* Eight-lane float arithmetic in GCC and Clang vector types, and run-time dispatch. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#define LANES 8
#define MAX_VECTORS 128 /* the widest row, in vectors */
#define INLINE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t ivec __attribute__((vector_size(32), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

#define LANE_INDEX ((ivec){0, 1, 2, 3, 4, 5, 6, 7})

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec keep_where(ivec mask, vec x) { return (vec)(mask & (ivec)x); }
INLINE vec choose(ivec mask, vec a, vec b) { return (vec)((mask & (ivec)a) | (~mask & (ivec)b)); }
INLINE vec as_floats(ivec x) { return __builtin_convertvector(x, vec); }
INLINE vec magnitude(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec times_sign(vec x, vec of) { return (vec)((ivec)x ^ ((ivec)of & INT32_MIN)); }
INLINE vec larger(vec a, vec b) { return choose(a > b, a, b); }

/* The sum of the lanes, in every lane. */
INLINE vec total(vec x) {
    x += SHUFFLE(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
    x += SHUFFLE(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
    return x + SHUFFLE(x, x, 1, 0, 3, 2, 5, 4, 7, 6);
}

/* The largest lane, in every lane. */
INLINE vec largest(vec x) {
    x = larger(x, SHUFFLE(x, x, 4, 5, 6, 7, 0, 1, 2, 3));
    x = larger(x, SHUFFLE(x, x, 2, 3, 0, 1, 6, 7, 4, 5));
    return larger(x, SHUFFLE(x, x, 1, 0, 3, 2, 5, 4, 7, 6));
}

INLINE vec add_pairs(vec a, vec b) {
    return SHUFFLE(a, b, 0, 2, 8, 10, 4, 6, 12, 14) + SHUFFLE(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
}

/* Lane j of the result is the sum of x[j]'s lanes. */
INLINE vec totals(const vec *x) {
    vec a = add_pairs(add_pairs(x[0], x[1]), add_pairs(x[2], x[3]));
    vec b = add_pairs(add_pairs(x[4], x[5]), add_pairs(x[6], x[7]));
    return SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11) + SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
}

/* Lane-wise products of two rows, still to be summed across lanes. */
INLINE vec products(const vec *a, const vec *b, int vectors) {
    vec sum = a[0] * b[0];
    for (int v = 1; v < vectors; v++) sum += a[v] * b[v];
    return sum;
}

/* e^x to about 2e-7, saturating past |x| = 80. NaN stays NaN. */
INLINE vec exponential(vec x) {
    const float rounder = 12582912.f; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    x = choose(x > 80.f, splat(80), choose(x < -80.f, splat(-80), x));
    vec shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f, r2 = r * r;
    vec tail = (1.f / 24 + r * (1.f / 120)) + r2 * (1.f / 720);
    vec series = (1.f + r) + r2 * ((0.5f + r * (1.f / 6)) + r2 * tail);
    return series * (vec)((((ivec)shifted + 127) & 0xff) << 23);
}

/* log x to about 1e-7, for normal x above zero. */
INLINE vec logarithm(vec x) {
    ivec power = ((ivec)x - 0x3f3504f3) >> 23; /* leaves the rest between 1 / sqrt(2) and sqrt(2) */
    vec rest = (vec)((ivec)x - power * (1 << 23)), s = (rest - 1.f) / (rest + 1.f), s2 = s * s;
    vec series = 2.f + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7)));
    return as_floats(power) * 0.693147181f + s * series;
}

INLINE vec running_sum(vec x) {
    const vec zero = {0};
    x += SHUFFLE(x, zero, 8, 0, 1, 2, 8, 4, 5, 6);
    x += SHUFFLE(x, zero, 8, 8, 0, 1, 8, 8, 4, 5);
    return x + SHUFFLE(x, zero, 8, 8, 8, 8, 3, 3, 3, 3);
}

/* Over the first n entries; the others become zero. Returns the log of the sum of exponentials. */
INLINE float softmax(vec *out, const vec *logits, int n, int vectors) {
    vec top = splat(-INFINITY), mass = {0};
    for (int v = 0; v < vectors; v++)
        top = larger(top, choose(LANE_INDEX + v * LANES < n, logits[v], top));
    top = largest(top);
    for (int v = 0; v < vectors; v++)
        mass += out[v] = keep_where(LANE_INDEX + v * LANES < n, exponential(logits[v] - top));
    mass = total(mass);
    for (int v = 0; v < vectors; v++) out[v] /= mass;
    return top[0] + logarithm(mass)[0];
}

INLINE void prefetch_row(const void *row, int vectors) {
    for (int v = 0; v < vectors; v += 2) __builtin_prefetch((const vec *)row + v);
}

/* Return call(..., vectors), with the common row widths known at compile time. */
#define RETURN_FOR_WIDTH(vectors, call, ...)      \
    switch (vectors) {                            \
        case 1: return call(__VA_ARGS__, 1);      \
        case 2: return call(__VA_ARGS__, 2);      \
        case 4: return call(__VA_ARGS__, 4);      \
        case 5: return call(__VA_ARGS__, 5);      \
        case 8: return call(__VA_ARGS__, 8);      \
        default: return call(__VA_ARGS__, vectors); \
    }

#ifdef __x86_64__
#define AVX2_TARGET __attribute__((target("avx2,fma")))
INLINE int cpu_level(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    return __builtin_cpu_supports("avx512f") ? 2 : 1;
}
/* Penalised weights decay into subnormals, which some x86 cores process a hundred times slower. */
INLINE unsigned flush_subnormals(void) {
    unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8040);
    return mode;
}
INLINE void restore_float_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
#define AVX2_TARGET
INLINE int cpu_level(void) { return 0; }
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_float_mode(unsigned mode) { (void)mode; }
#endif

/* Compile `double name_body(Job *)` once per instruction set, behind `name(job, avx2)`. */
#define DISPATCH(name, Job)                                                                    \
    __attribute__((noinline)) static double name##_baseline(Job *job) { return name##_body(job); } \
    __attribute__((noinline)) AVX2_TARGET static double name##_avx2(Job *job) {                \
        return name##_body(job);                                                               \
    }                                                                                          \
    static inline double name(Job *job, int avx2) {                                            \
        unsigned mode = flush_subnormals();                                                    \
        double result = avx2 ? name##_avx2(job) : name##_baseline(job);                        \
        restore_float_mode(mode);                                                              \
        return result;                                                                         \
    }
