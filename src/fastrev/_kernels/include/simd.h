/* Arithmetic on vectors of eight floats.

   A kernel is written once, in the vector types of GCC and Clang. There the operators work lane
   by lane, a scalar operand stands for itself in every lane, and a comparison gives a mask: -1
   (all bits set) in the lanes where it holds, and 0 in the others. A cast between `vec` and
   `ivec` keeps the bits.

   A row is an array of `vectors` such vectors. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "dispatch.h"
#include "platform.h"

/* `vec` is eight floats, `ivec` eight integers of 32 bits, and `svec` sixteen of 16 bits. Any
   pointer to such numbers may be cast to a pointer to their vectors. Read a lane as x[lane], and
   write it through a pointer to numbers. */
#ifdef IN_HALVES
#include "halves.h"
#else
#include "whole.h"
#endif

#define LANES 8         /* floats in a vector */
#define SHORT_LANES 16  /* integers in an `svec` */
#define MAX_VECTORS 128 /* vectors in the widest row */

#define LANE_INDEX ((ivec){0, 1, 2, 3, 4, 5, 6, 7})

/* ---- Lane by lane ---- */

/* x in every lane. It is a shuffle, since GCC would otherwise fill the lanes one by one. */
INLINE vec splat(float x) {
    const vec first = {x};
    return SHUFFLE(first, first, 0, 0, 0, 0, 0, 0, 0, 0);
}

/* x[0] and a > b, for Cython, which cannot write them. */
INLINE float first_lane(vec x) { return x[0]; }
INLINE ivec above(vec a, vec b) { return a > b; }

/* An integer in every lane, and a != b, likewise. */
INLINE ivec splat_int(int32_t x) { return x - (ivec){0}; }
INLINE ivec differs(ivec a, int32_t b) { return a != b; }

/* The two halves of `pair`, in every two lanes. */
INLINE svec splat_pair(int32_t pair) { return (svec)(pair + (ivec){0}); }

/* mask ? x : 0 */
INLINE vec keep_where(ivec mask, vec x) { return (vec)(mask & (ivec)x); }

/* mask ? a : b */
INLINE vec choose(ivec mask, vec a, vec b) { return (vec)((mask & (ivec)a) | (~mask & (ivec)b)); }

/* |x| */
INLINE vec magnitude(vec x) { return (vec)((ivec)x & INT32_MAX); }

/* x, negated where the sign bit of `of` is set. */
INLINE vec times_sign(vec x, vec of) { return (vec)((ivec)x ^ ((ivec)of & INT32_MIN)); }

/* e^x to about 2e-7, saturating past |x| = 80. NaN stays NaN.

   With n = round(x / log 2) and r = x - n log 2, e^x = 2^n e^r. Since r is small, the Taylor
   series of e^r can stop at r^6. */
INLINE vec exponential(vec x) {
    const float log2_e = 1.44269504f;
    /* log 2 = log_2_head - log_2_excess. The head is short, so its product with n is exact. */
    const float log_2_head = 0.693359375f;
    const float log_2_excess = 2.12194440e-4f;
    const float rounder = 12582912.f; /* 1.5 * 2^23: adding it leaves an integer in the low bits */

    x = choose(x > 80.f, splat(80), choose(x < -80.f, splat(-80), x));
    const vec shifted = x * log2_e + rounder;
    const vec n = shifted - rounder;
    const vec r = (x - n * log_2_head) + n * log_2_excess;
    const vec r2 = r * r;
    const vec tail = (1.f / 24 + r * (1.f / 120)) + r2 * (1.f / 720);
    const vec e_to_r = (1.f + r) + r2 * ((0.5f + r * (1.f / 6)) + r2 * tail);
    /* The float 2^n has n + 127 in the eight bits above its 23 bits of mantissa. */
    const vec two_to_n = (vec)((((ivec)shifted + 127) & 0xff) << 23);
    return e_to_r * two_to_n;
}

/* log x to about 1e-7, for normal x above zero.

   Write x = 2^n m, with m between 1 / sqrt(2) and sqrt(2), and let s = (m - 1) / (m + 1). Then
   log x = n log 2 + 2 (s + s^3 / 3 + s^5 / 5 + s^7 / 7 + ...). */
INLINE vec logarithm(vec x) {
    const float log_2 = 0.693147181f;
    const int32_t bits_of_root_half = 0x3f3504f3;

    const ivec n = ((ivec)x - bits_of_root_half) >> 23;
    const vec m = (vec)((ivec)x - n * (1 << 23));
    const vec s = (m - 1.f) / (m + 1.f);
    const vec s2 = s * s;
    const vec series = 2.f + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7)));
    return as_floats(n) * log_2 + s * series;
}

/* ---- Across lanes ---- */

/* The sum of the lanes, in every lane. */
INLINE vec total(vec x) {
    x += SHUFFLE(x, x, 4, 5, 6, 7, 0, 1, 2, 3);
    x += SHUFFLE(x, x, 2, 3, 0, 1, 6, 7, 4, 5);
    return x + SHUFFLE(x, x, 1, 0, 3, 2, 5, 4, 7, 6);
}

/* The last lane, in every lane. */
INLINE vec splat_last(vec x) { return SHUFFLE(x, x, 7, 7, 7, 7, 7, 7, 7, 7); }

/* The largest lane, in every lane. */
INLINE vec largest(vec x) {
    x = larger(x, SHUFFLE(x, x, 4, 5, 6, 7, 0, 1, 2, 3));
    x = larger(x, SHUFFLE(x, x, 2, 3, 0, 1, 6, 7, 4, 5));
    return larger(x, SHUFFLE(x, x, 1, 0, 3, 2, 5, 4, 7, 6));
}

/* Sums of neighbouring lanes: a0+a1, a2+a3, b0+b1, b2+b3, a4+a5, a6+a7, b4+b5, b6+b7. */
INLINE vec add_pairs(vec a, vec b) {
    return SHUFFLE(a, b, 0, 2, 8, 10, 4, 6, 12, 14) + SHUFFLE(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
}

/* Eight totals at once: lane j of the result is the sum of the lanes of x[j]. */
INLINE vec totals(const vec *x) {
    /* Lanes 0 to 3 sum the low halves of four vectors, and lanes 4 to 7 their high halves. */
    const vec a = add_pairs(add_pairs(x[0], x[1]), add_pairs(x[2], x[3]));
    const vec b = add_pairs(add_pairs(x[4], x[5]), add_pairs(x[6], x[7]));
    return SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11) + SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
}

/* Lane j of the result is x[0] + ... + x[j]. */
INLINE vec running_sum(vec x) {
    const vec zero = {0};
    /* Within each half first; then the low half's total is added to the high half. */
    x += SHUFFLE(x, zero, 8, 0, 1, 2, 8, 4, 5, 6);
    x += SHUFFLE(x, zero, 8, 8, 0, 1, 8, 8, 4, 5);
    return x + SHUFFLE(x, zero, 8, 8, 8, 8, 3, 3, 3, 3);
}

/* ---- Rows ---- */

/* Lane-wise products of two rows, summed over their vectors. Its `total` is the dot product. */
INLINE vec products(const vec *a, const vec *b, int vectors) {
    vec sum = a[0] * b[0];
    for (int v = 1; v < vectors; v++) sum += a[v] * b[v];
    return sum;
}

/* Write out[k] = exp(logits[k]) / Z for the first n entries of a row, and zero for its padding.
   Return log Z, where Z is the sum of those n exponentials. */
INLINE float softmax(vec *out, const vec *logits, int n, int vectors) {
    /* The largest logit is subtracted from all of them, so that no exponential overflows. */
    vec top = splat(-INFINITY);
    vec mass = {0};
    for (int v = 0; v < vectors; v++) {
        const ivec in_use = LANE_INDEX + v * LANES < n;
        top = larger(top, choose(in_use, logits[v], top));
    }
    top = largest(top);
    for (int v = 0; v < vectors; v++) {
        const vec unscaled = exponential(logits[v] - top);
        const ivec in_use = LANE_INDEX + v * LANES < n;
        const vec weight = keep_where(in_use, unscaled);
        out[v] = weight;
        mass += weight;
    }
    mass = total(mass);
    for (int v = 0; v < vectors; v++) out[v] /= mass;
    return top[0] + logarithm(mass)[0];
}

/* Start to load a row into the cache, one line of which holds two vectors. */
INLINE void prefetch_row(const void *row, int vectors) {
    for (int v = 0; v < vectors; v += 2) __builtin_prefetch((const vec *)row + v);
}
