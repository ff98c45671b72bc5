/* Dropout masks, for which PyTorch's own generator is slow on a CPU. */
#pragma once
#include "random.h"

typedef struct {
    float *out; /* (vectors * LANES,) written */
    int64_t vectors;
    float chance;
    uint64_t seed;
} MaskJob;

/* Write 0 with the given chance, to 16 bits, and otherwise 1 / (1 - chance). */
INLINE double fill_mask_body(MaskJob *job) {
    /* Two draws of 64 bits make eight of 16 bits, one for each lane. */
    typedef uint64_t two_draws __attribute__((vector_size(16)));
    typedef uint16_t eight_draws __attribute__((vector_size(16)));
    typedef int32_t widened_draws __attribute__((vector_size(32)));
    const vec kept = splat(1 / (1 - job->chance));
    const int32_t threshold = job->chance * 65536;
    const int64_t vectors = job->vectors;
    uint64_t stream = job->seed;
    for (int64_t v = 0; v < vectors; v++) {
        const uint64_t first = next_bits(&stream);
        const uint64_t second = next_bits(&stream);
        const eight_draws narrow = (eight_draws)(two_draws){first, second};
        const widened_draws draws = __builtin_convertvector(narrow, widened_draws);
        ((vec *)job->out)[v] = keep_where(*(const ivec *)&draws >= threshold, kept);
    }
    return 0;
}
DISPATCH(fill_mask, MaskJob)
