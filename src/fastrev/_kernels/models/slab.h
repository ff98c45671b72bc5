/* Convolution and max-pooling for one slab of filters, with one filter in each lane.

   textcnn.h includes this file once for each width of register, after it has defined

       SLAB             the number of lanes
       SLAB_TARGET      the attribute that allows the instructions, if they need one
       NAME(name)       the name with a prefix for this width
       NAME(floats)     the vector of SLAB floats
       NAME(ints)       the vector of SLAB integers of 32 bits
       NAME(keep_best)  the running maximum

   A batch repeats its words many times. So each distinct word is multiplied with the filters
   once, into a table, and a window's response is then the sum of three rows of that table. */

/* The scratch space holds the slab's filters, (depth, WIDTH), and then this table. */
SLAB_TARGET INLINE NAME(floats) *NAME(table_of)(const SlabJob *job) {
    return (NAME(floats) *)job->scratch + job->text.depth * WIDTH;
}

/* table[w, j] = F[:, j] . x[w], which word w adds to a response from place j of a window. */
SLAB_TARGET INLINE void NAME(fill_table)(const SlabJob *job, int most_sums) {
    enum { MOST_AT_ONCE = SLAB / 2 };
    const int at_once = most_sums / WIDTH; /* the most words whose sums stay in registers */
    const int64_t depth = job->text.depth;
    const int64_t n_words = job->text.n_words;
    NAME(floats) *filters = (NAME(floats) *)job->scratch;
    NAME(floats) *table = NAME(table_of)(job);
    for (int64_t n = 0; n < depth * WIDTH; n++)
        filters[n] = *(const NAME(floats) *)(job->filters + n * job->stride);

    for (int64_t first = 0; first < n_words; first += at_once) {
        /* Past the last word, word 0 fills the table's spare rows. */
        const float *vectors[MOST_AT_ONCE];
        FOR_TILE(w, at_once, MOST_AT_ONCE)
            vectors[w] = job->text.vectors + (first + w < n_words ? first + w : 0) * depth;

        NAME(floats) sums[MOST_AT_ONCE][WIDTH] = {{{0}}};
        for (int64_t k = 0; k < depth; k++) {
            const NAME(floats) left = filters[k * WIDTH];
            const NAME(floats) middle = filters[k * WIDTH + 1];
            const NAME(floats) right = filters[k * WIDTH + 2];
            FOR_TILE(w, at_once, MOST_AT_ONCE) {
                const float x = vectors[w][k];
                sums[w][0] += x * left;
                sums[w][1] += x * middle;
                sums[w][2] += x * right;
            }
        }
        FOR_TILE(w, at_once, MOST_AT_ONCE)
            for (int j = 0; j < WIDTH; j++) table[(first + w) * WIDTH + j] = sums[w][j];
    }
}

/* Write each document's largest responses, -inf if it is empty, and their winners. */
SLAB_TARGET INLINE double NAME(pool)(SlabJob *job, int most_sums) {
    NAME(fill_table)(job, most_sums);
    const NAME(floats) *table = NAME(table_of)(job);
    const NAME(floats) zero = {0};
    const int32_t *words = job->text.words;
    for (int64_t d = 0; d < job->text.n_documents; d++) {
        const int64_t start = job->text.starts[d];
        const int64_t stop = job->text.starts[d + 1]; /* the last windows end in the gap */
        /* Where the window that ends at word t starts. */
        NAME(ints) position = (int32_t)(start - GAP) + (NAME(ints)){0};
        NAME(ints) winner = position;
        NAME(floats) best = zero - INFINITY;
        /* The sums so far of the two open windows, which have one word and two words. */
        NAME(floats) one_word = zero;
        NAME(floats) two_words = zero;
        for (int64_t t = start; t < stop; t++) {
            const NAME(floats) *row = table + (int64_t)words[t] * WIDTH;
            const NAME(floats) response = two_words + row[2];
            two_words = one_word + row[1];
            one_word = row[0];
            NAME(keep_best)(&best, &winner, response, position);
            position += 1;
        }
        const int is_empty = stop - start == GAP;
        if (is_empty) best = zero - INFINITY;
        *(NAME(floats) *)(job->best + d * job->stride) = best;
        *(NAME(ints) *)(job->winners + d * job->stride) = winner;
    }
    return 0;
}

#undef NAME
#undef SLAB
#undef SLAB_TARGET
