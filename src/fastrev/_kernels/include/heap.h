/* A binary heap that keeps the k highest-scoring of the entries that it is offered.

   The root, heap[0], is the weakest entry, which is the one that a newcomer has to beat.

   Before including this file, define the struct type `HeapEntry`. It needs the fields `score`
   and `index`, and may carry others. */
#pragma once
#include "simd.h"

/* Whether a ranks below b. Of two equal scores, the one with the lower index ranks higher. */
INLINE int weaker(HeapEntry a, HeapEntry b) {
    return a.score < b.score || (a.score == b.score && a.index > b.index);
}

/* Overwrite heap[at] with `entry`, and let it sink until no child of it is weaker. */
INLINE void sift_down(HeapEntry *heap, int64_t size, int64_t at, HeapEntry entry) {
    while (2 * at + 1 < size) {
        int64_t child = 2 * at + 1;
        const int right_is_weaker = child + 1 < size && weaker(heap[child + 1], heap[child]);
        child += right_is_weaker;
        if (!weaker(heap[child], entry)) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = entry;
}

/* Put `size` entries into heap order. */
INLINE void heapify(HeapEntry *heap, int64_t size) {
    for (int64_t at = size / 2 - 1; at >= 0; at--) sift_down(heap, size, at, heap[at]);
}

/* Drop the weakest entry, and add `entry` in its stead. */
INLINE void replace_weakest(HeapEntry *heap, int64_t size, HeapEntry entry) {
    sift_down(heap, size, 0, entry);
}
