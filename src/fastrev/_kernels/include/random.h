/* Random numbers from SplitMix64, whose whole state is one 64-bit integer.

   Each piece of work, such as a document, opens its own stream. Its draws therefore do not
   depend on which thread runs it. */
#pragma once
#include "simd.h"

/* The state that a stream reaches after n draws. */
INLINE uint64_t state_after(uint64_t state, uint64_t n) { return state + n * 0x9e3779b97f4a7c15u; }

/* Advance the stream, and return 64 random bits. */
INLINE uint64_t next_bits(uint64_t *state) {
    *state = state_after(*state, 1);
    uint64_t z = *state;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

/* The first state of the stream for the piece of work numbered `key`. */
INLINE uint64_t open_stream(uint64_t seed, uint64_t key) {
    uint64_t state = seed ^ next_bits(&key);
    return next_bits(&state);
}

/* An index in [0, n), from the high 32 bits: floor(n * high / 2^32). */
INLINE uint32_t index_below(uint64_t bits, uint32_t n) {
    const uint64_t high = bits >> 32;
    return (high * n) >> 32;
}

/* A number in [0, 1), from the low 24 bits: low / 2^24. */
INLINE float unit_interval(uint64_t bits) {
    const int32_t low = bits & 0xffffff;
    return low * 0x1p-24f;
}
