/* The compiled versions of a kernel, and the choice among them at run time. */
#pragma once
#include "platform.h"

/* Means `return call(..., vectors);`. The common widths (8, 16, 32, 40 and 64 floats) each get
   a copy of `call` in which the width is a constant, so that the loops over a row unroll. */
#define RETURN_FOR_WIDTH(vectors, call, ...)        \
    switch (vectors) {                              \
        case 1: return call(__VA_ARGS__, 1);        \
        case 2: return call(__VA_ARGS__, 2);        \
        case 4: return call(__VA_ARGS__, 4);        \
        case 5: return call(__VA_ARGS__, 5);        \
        case 8: return call(__VA_ARGS__, 8);        \
        default: return call(__VA_ARGS__, vectors); \
    }

/* Under GCC the baseline versions are in an object of their own, for which see halves.h. */
#define SHARED_BY_OBJECTS __attribute__((visibility("hidden")))
#if defined(IN_HALVES)
#define BASELINE_VERSION(name, Job, result)                          \
    extern "C" SHARED_BY_OBJECTS __attribute__((externally_visible)) \
    double name##_baseline(Job *job) { return result; }
#elif defined(__clang__)
#define BASELINE_VERSION(name, Job, result) \
    __attribute__((noinline)) static double name##_baseline(Job *job) { return result; }
#else
#define BASELINE_VERSION(name, Job, result) SHARED_BY_OBJECTS double name##_baseline(Job *job);
#endif

#if defined(__x86_64__) && !defined(IN_HALVES)
#define AVX2_VERSION(name, Job, result) \
    __attribute__((noinline)) AVX2_TARGET static double name##_avx2(Job *job) { return result; }
#else
#define AVX2_VERSION(name, Job, result) \
    INLINE double name##_avx2(Job *job) { return name##_baseline(job); }
#endif

/* Both versions, which return these expressions, and the function that chooses between them. */
#define VERSIONS(name, Job, baseline_result, avx2_result)               \
    BASELINE_VERSION(name, Job, baseline_result)                        \
    AVX2_VERSION(name, Job, avx2_result)                                \
    static inline double name(Job *job, int avx2) {                     \
        unsigned mode = flush_subnormals();                             \
        double result = avx2 ? name##_avx2(job) : name##_baseline(job); \
        restore_float_mode(mode);                                       \
        return result;                                                  \
    }

/* Given `double name_body(Job *job)`, define `double name(Job *job, int avx2)` for Cython to call.
   The body is compiled once for each instruction set, and runs with subnormals flushed. */
#define DISPATCH(name, Job) VERSIONS(name, Job, name##_body(job), name##_body(job))

/* The same for a body that is written in Cython, which defines it later. See simd.pxd. */
#define DISPATCH_CYTHON(name)             \
    static double name##_body(void *job); \
    DISPATCH(name, void)

/* How many vectors of sums stay in registers, beside their operands. AVX2 and NEON have room for
   sixteen vectors in all. SSE has room for eight, of which Clang gives more to the operands. */
#define MOST_SUMS_IN_AVX2 12
#if !defined(__x86_64__)
#define MOST_SUMS_IN_BASELINE 12
#elif defined(__clang__)
#define MOST_SUMS_IN_BASELINE 4
#else
#define MOST_SUMS_IN_BASELINE 6
#endif

/* The same two for `double name_body(Job *job, int most_sums)`, which sizes its tiles by that. */
#define DISPATCH_TILED(name, Job)                                \
    VERSIONS(name, Job, name##_body(job, MOST_SUMS_IN_BASELINE), \
             name##_body(job, MOST_SUMS_IN_AVX2))
#define DISPATCH_TILED_CYTHON(name)                      \
    static double name##_body(void *job, int most_sums); \
    DISPATCH_TILED(name, void)

/* A loop over the `size` rows of a tile. Its sums stay in registers only if the loop unrolls before
   `size` is known, so it counts to the constant `most`. */
#define FOR_TILE(row, size, most) \
    _Pragma("GCC unroll 8") for (int row = 0; row < most; row++) if (row < size)

/* Given `void name_body(void *job)` in Cython, define `void name(void *job)` for kernels to call.
   That body may call another module, which only the object that Python imports is able to do. */
#ifdef IN_HALVES
#define CALL_OUT(name) extern "C" SHARED_BY_OBJECTS void name(void *job);
#else
#define CALL_OUT(name)                  \
    static void name##_body(void *job); \
    SHARED_BY_OBJECTS void name(void *job) { name##_body(job); }
#endif
