/* SplitMix64 streams. Keying a stream by its piece of work makes draws independent of threads. */
#pragma once
#include "simd.h"

INLINE uint64_t next_bits(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

INLINE uint64_t open_stream(uint64_t seed, uint64_t key) {
    uint64_t state = seed ^ next_bits(&key);
    return next_bits(&state);
}

/* An index below n, from the high half of the bits. */
INLINE uint32_t index_below(uint64_t bits, uint32_t n) { return (bits >> 32) * n >> 32; }

/* A number in [0, 1), from the low 24 bits. */
INLINE float unit_interval(uint64_t bits) { return (int32_t)(bits & 0xffffff) * 0x1p-24f; }
