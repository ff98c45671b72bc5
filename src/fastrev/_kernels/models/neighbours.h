/* The heap in which neighbours.pyx keeps a pair's k nearest neighbours. */
#pragma once
#include <stdint.h>

typedef struct {
    float score;   /* the similarity to the target item */
    int32_t index; /* the item */
    float rating;  /* the user's rating of it */
} HeapEntry;
#include "heap.h"
