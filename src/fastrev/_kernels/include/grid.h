/* Ratings, stored block by block. */
#pragma once
#include "random.h"

enum { USERS, ITEMS };
enum { RATINGS_AHEAD = 32 }; /* how early a rating's rows are prefetched */

typedef struct {
    int32_t id[2]; /* indexed by USERS or ITEMS */
    float value;
} Rating;
