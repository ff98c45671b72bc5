/* One rating, as the blocks of a Grid store it (see common/grid.pyx). */
#pragma once
#include "random.h"

/* The two sides of a rating. `1 - side` is the other one. */
enum { USERS, ITEMS };

/* A loop over ratings prefetches the rows of the rating that is this many steps ahead. */
enum { RATINGS_AHEAD = 32 };

typedef struct {
    int32_t id[2]; /* indexed by USERS or ITEMS */
    float value;
} Rating;
