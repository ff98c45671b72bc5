/* A vector of 32 bytes as two registers of 16, for GCC's baseline kernels. This file is C++.

   SSE and NEON have no register for a whole vector. Clang then uses two, but GCC keeps the vector
   in memory, and compares and shuffles it lane by lane. `Halves` has the operators of GCC's own
   vector types, so the same kernels compile with it, and each half stays in a register.

   setup.py compiles each module that has kernels a second time for this, and keeps only its
   baseline kernels. That copy of the module is never imported, so a kernel can use no variable
   of its module. */
#pragma once
#include <stdint.h>
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "platform.h"

#define restrict __restrict
#define MEMBER __attribute__((always_inline))

/* `op` between two vectors, or between a vector and a scalar. */
#define BINARY(Result, op)                                  \
    MEMBER friend Result operator op(Halves a, Halves b) {  \
        return {a.low op b.low, a.high op b.high};          \
    }                                                       \
    MEMBER friend Result operator op(Halves a, Lane b) {    \
        return {a.low op b, a.high op b};                   \
    }                                                       \
    MEMBER friend Result operator op(Lane a, Halves b) {    \
        return {a op b.low, a op b.high};                   \
    }

/* The same, and `op=`. */
#define ARITHMETIC(op)                                                  \
    BINARY(Halves, op)                                                  \
    MEMBER void operator op##=(Halves b) { *this = *this op b; }        \
    MEMBER void operator op##=(Lane b) { *this = *this op b; }

/* `Mask` is the signed integer that has the size of a `Lane`. */
template <typename Lane, typename Mask>
struct __attribute__((may_alias)) Halves {
    typedef Lane Half __attribute__((vector_size(16), aligned(sizeof(Lane)), may_alias));
    typedef Halves<Mask, Mask> Masks;
    enum { HALF_LANES = 16 / sizeof(Lane) };

    Half low, high;

    /* Half by half, since GCC would copy a whole struct through memory. */
    MEMBER Halves &operator=(const Halves &other) {
        low = other.low;
        high = other.high;
        return *this;
    }

    MEMBER Lane operator[](int lane) const {
        return lane < HALF_LANES ? low[lane] : high[lane - HALF_LANES];
    }

    /* A cast keeps the bits. */
    template <typename OtherLane, typename OtherMask>
    MEMBER explicit operator Halves<OtherLane, OtherMask>() const {
        typedef typename Halves<OtherLane, OtherMask>::Half OtherHalf;
        return {(OtherHalf)low, (OtherHalf)high};
    }

    MEMBER Halves operator-() const { return {-low, -high}; }
    MEMBER Halves operator~() const { return {~low, ~high}; }

    ARITHMETIC(+)
    ARITHMETIC(-)
    ARITHMETIC(*)
    ARITHMETIC(/)
    ARITHMETIC(&)
    ARITHMETIC(|)
    ARITHMETIC(^)
    ARITHMETIC(<<)
    ARITHMETIC(>>)
    BINARY(Masks, ==)
    BINARY(Masks, !=)
    BINARY(Masks, <)
    BINARY(Masks, <=)
    BINARY(Masks, >)
    BINARY(Masks, >=)
};

#undef ARITHMETIC
#undef BINARY
#undef MEMBER

/* Four lanes of a and b, numbered as for SHUFFLE. One instruction can draw on two halves. */
template <int I, int J, int K, int L, typename Vector>
INLINE typename Vector::Half shuffled_half(Vector a, Vector b) {
    enum {
        ONE = I / 4,
        OTHER = J / 4 != ONE ? J / 4 : K / 4 != ONE ? K / 4 : L / 4,
    };
    static_assert((K / 4 == ONE || K / 4 == OTHER) && (L / 4 == ONE || L / 4 == OTHER),
                  "each half of a shuffle must come from at most two halves");
    const typename Vector::Half halves[] = {a.low, a.high, b.low, b.high};
    const typename Vector::Masks::Half lanes = {
        I % 4,
        J % 4 + (J / 4 == ONE ? 0 : 4),
        K % 4 + (K / 4 == ONE ? 0 : 4),
        L % 4 + (L / 4 == ONE ? 0 : 4),
    };
    return __builtin_shuffle(halves[ONE], halves[OTHER], lanes);
}

template <int I, int J, int K, int L, int M, int N, int O, int P, typename Vector>
INLINE Vector shuffled(Vector a, Vector b) {
    return {shuffled_half<I, J, K, L>(a, b), shuffled_half<M, N, O, P>(a, b)};
}

/* ---- The names that whole.h defines and explains ---- */

#define VECTOR_TYPE(name, Lane, Mask) typedef Halves<Lane, Mask> name

VECTOR_TYPE(vec, float, int32_t);
VECTOR_TYPE(ivec, int32_t, int32_t);
VECTOR_TYPE(svec, int16_t, int16_t);

#define SHUFFLE(a, b, ...) shuffled<__VA_ARGS__>(a, b)

INLINE vec as_floats(ivec x) {
    return {__builtin_convertvector(x.low, vec::Half), __builtin_convertvector(x.high, vec::Half)};
}

template <typename Vector>
INLINE Vector larger(Vector a, Vector b) {
    return {a.low > b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

#define RAISE_TO(top, x) top = larger(x, top)

INLINE svec keep_where_above(svec a, svec b, svec x) { return (a > b) & x; }

INLINE svec larger_shorts(svec a, svec b) { return larger(a, b); }

/* Not `svec::Half`, a parameter of which type makes GCC 15 crash on Arm. */
typedef int16_t eight_shorts __attribute__((vector_size(16)));

/* GCC would find these instructions in the loop too, but then keep the caller's sums in memory. */
INLINE eight_shorts high_product(eight_shorts a, eight_shorts b) {
#if defined(__x86_64__)
    return __builtin_ia32_pmulhw128(a, b);
#elif defined(__aarch64__)
    const int32x4_t first = vmull_s16(vget_low_s16(a), vget_low_s16(b));
    return vuzp2q_s16((int16x8_t)first, (int16x8_t)vmull_high_s16(a, b));
#else
    for (int lane = 0; lane < svec::HALF_LANES; lane++) a[lane] = (a[lane] * b[lane]) >> 16;
    return a;
#endif
}

INLINE svec high_product(svec a, svec b) {
    return {high_product(a.low, b.low), high_product(a.high, b.high)};
}
