/* The convolution for one slab of SLAB filters. documents.h includes this once for each width. */
typedef float NAME(floats) __attribute__((vector_size(4 * SLAB), aligned(4), may_alias));
typedef int32_t NAME(ints) __attribute__((vector_size(4 * SLAB), aligned(4), may_alias));

/* What each word adds to each filter from each place in a window. */
SLAB_TARGET INLINE void NAME(fill_table)(const SlabJob *job) {
    enum { AT_ONCE = SLAB / 2 }; /* the most words whose sums stay in registers */
    const int64_t depth = job->text.depth, n_words = job->text.n_words;
    NAME(floats) *filters = (NAME(floats) *)job->scratch, *table = filters + depth * WIDTH;
    for (int64_t n = 0; n < depth * WIDTH; n++)
        filters[n] = *(const NAME(floats) *)(job->filters + n * job->stride);
    for (int64_t first = 0; first < n_words; first += AT_ONCE) {
        const float *rows[AT_ONCE];
        NAME(floats) sums[AT_ONCE][WIDTH] = {{{0}}};
        for (int w = 0; w < AT_ONCE; w++)
            rows[w] = job->text.vectors + (first + w < n_words ? first + w : 0) * depth;
        for (int64_t k = 0; k < depth; k++) {
            NAME(floats) a = filters[k * WIDTH], b = filters[k * WIDTH + 1], c = filters[k * WIDTH + 2];
#pragma GCC unroll 8
            for (int w = 0; w < AT_ONCE; w++) {
                const float x = rows[w][k];
                sums[w][0] += x * a, sums[w][1] += x * b, sums[w][2] += x * c;
            }
        }
#pragma GCC unroll 8
        for (int w = 0; w < AT_ONCE; w++)
            for (int j = 0; j < WIDTH; j++) table[(first + w) * WIDTH + j] = sums[w][j];
    }
}

SLAB_TARGET INLINE double NAME(pool)(SlabJob *job) {
    NAME(fill_table)(job);
    const NAME(floats) *table = (NAME(floats) *)job->scratch + job->text.depth * WIDTH, zero = {0};
    const int32_t *words = job->text.words;
    for (int64_t d = 0; d < job->text.n_documents; d++) {
        const int64_t start = job->text.starts[d], stop = job->text.starts[d + 1];
        NAME(floats) best = zero - INFINITY, one_in = zero, two_in = zero;
        NAME(ints) position = (int32_t)(start - 2) + (NAME(ints)){0}, winner = position;
        for (int64_t t = start; t < stop; t++, position += 1) {
            const NAME(floats) *row = table + (int64_t)words[t] * WIDTH;
            NAME(floats) window = two_in + row[2];
            two_in = one_in + row[1];
            one_in = row[0];
            NAME(keep_best)(&best, &winner, window, position);
        }
        if (stop - start == 2) best = zero - INFINITY;
        *(NAME(floats) *)(job->best + d * job->stride) = best;
        *(NAME(ints) *)(job->winners + d * job->stride) = winner;
    }
    return 0;
}
#undef NAME
#undef SLAB
#undef SLAB_TARGET
