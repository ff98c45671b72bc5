/* A copy of the item vectors with one byte for a number, which bounds one user's scores quickly.

   For one user, the time of a top-n list goes into reading the items. This copy is a quarter of
   their size, and shows which few of them need an exact score.

   An item is x = centre + step * x' + (a rounding error), and a user is u = step * u' + (another),
   where x' and u' are whole numbers. They are short enough for u' . x' to fit in 16 bits. By the
   Cauchy-Schwarz inequality, the rounding moves a score by at most

       |u| * |the item's rounding error| + |the user's rounding error| * |step * x'| */
#pragma once
#include "simd.h"

/* Items share a step in groups. A vector of 16-bit lanes holds a byte of each of 32 items. */
enum { WIDE_LANES = 2 * LANES, VECTORS_PER_GROUP = 2, ITEMS_PER_GROUP = 4 * WIDE_LANES };
enum { VECTORS_AHEAD = 64 };
enum { COARSE_ITEM_LENGTH = 120, BYTE_OF_ZERO = 128, MOST_COARSE_FACTORS = 1024 };

/* Covers the rounding of an exact score's float32 sum, as a share of |u| * |x|. */
#define SUM_ERROR 1e-4

VECTOR_TYPE(wide, uint16_t, int16_t);

typedef struct {
    double step;
    double longest; /* the largest |step * x'| */
    double error;   /* the largest length of a rounding error, with SUM_ERROR * |x| added */
} CoarseGroup;

typedef struct {
    /* A group's item n is in vector n / 32 and lane n % 16: in the low byte if n % 32 < 16. */
    uint16_t *bytes;     /* (n_groups, n_factors, VECTORS_PER_GROUP, WIDE_LANES) */
    CoarseGroup *groups; /* (n_groups,) */
    const double *centre; /* (n_factors,) */
    int64_t n_factors;
} CoarseItems;

typedef struct {
    /* u', with each number in both halves, since 32 bits are the quickest to spread over lanes. */
    int32_t numbers[MOST_COARSE_FACTORS];
    int32_t sum_of_numbers;
    double step;
    double length;
    double error;        /* the length of the rounding error */
    double centre_score; /* u . centre */
} CoarseUser;

/* Write one group of the copy from `count` rows of n_factors floats. Its bytes start as zeros. */
static void coarsen_group(const CoarseItems *items, int64_t group, const float *rows, int count) {
    const int64_t n_factors = items->n_factors;
    double largest_squares = 0;
    for (int n = 0; n < count; n++) {
        double squares = 0;
        for (int64_t k = 0; k < n_factors; k++) {
            const double centred = rows[n * n_factors + k] - items->centre[k];
            squares += centred * centred;
        }
        if (squares > largest_squares) largest_squares = squares;
    }

    CoarseGroup summary = {.step = sqrt(largest_squares) / COARSE_ITEM_LENGTH};
    const double per_step = summary.step > 0 ? 1 / summary.step : 0;
    uint16_t *bytes = items->bytes + group * n_factors * VECTORS_PER_GROUP * WIDE_LANES;
    for (int n = 0; n < ITEMS_PER_GROUP; n++) {
        /* The last group is filled up with repeats of its first item. */
        const float *row = rows + (n < count ? n : 0) * n_factors;
        const int lane = n / (2 * WIDE_LANES) * WIDE_LANES + n % WIDE_LANES;
        const int shift = n / WIDE_LANES % 2 * 8;
        double squares = 0;
        double coarse_squares = 0;
        double error_squares = 0;
        for (int64_t k = 0; k < n_factors; k++) {
            const double centred = row[k] - items->centre[k];
            const int byte = (int)(centred * per_step + BYTE_OF_ZERO + 0.5);
            const double coarse = (byte - BYTE_OF_ZERO) * summary.step;
            bytes[k * VECTORS_PER_GROUP * WIDE_LANES + lane] |= byte << shift;
            squares += (double)row[k] * row[k];
            coarse_squares += coarse * coarse;
            error_squares += (centred - coarse) * (centred - coarse);
        }
        summary.longest = fmax(summary.longest, sqrt(coarse_squares));
        summary.error = fmax(summary.error, sqrt(error_squares) + SUM_ERROR * sqrt(squares));
    }
    items->groups[group] = summary;
}

INLINE void coarsen_user(const CoarseItems *items, const float *row, CoarseUser *user) {
    double squares = 0;
    user->centre_score = 0;
    for (int64_t k = 0; k < items->n_factors; k++) {
        squares += (double)row[k] * row[k];
        user->centre_score += row[k] * items->centre[k];
    }
    user->length = sqrt(squares);

    /* Rounding lengthens a vector by at most this much. */
    const double growth = sqrt(items->n_factors) / 2;
    const double coarse_length = INT16_MAX / (COARSE_ITEM_LENGTH + growth) - growth;
    user->step = user->length / coarse_length;
    user->sum_of_numbers = 0;
    double error_squares = 0;
    for (int64_t k = 0; k < items->n_factors; k++) {
        const int16_t number = user->step > 0 ? rint(row[k] / user->step) : 0;
        const double error = row[k] - number * user->step;
        user->numbers[k] = (uint16_t)number * 0x10001u;
        user->sum_of_numbers += number;
        error_squares += error * error;
    }
    user->error = sqrt(error_squares);
}

/* Write u' . x' for each item of a group. */
INLINE void coarse_products(const CoarseItems *items, const CoarseUser *user, int64_t group,
                            int16_t *products) {
    const wide *bytes = (const wide *)items->bytes + group * items->n_factors * VECTORS_PER_GROUP;
    /* The sums wrap around on their way, which does no harm since the products fit. */
    wide of_lanes[VECTORS_PER_GROUP] = {{0}};
    wide of_high_bytes[VECTORS_PER_GROUP] = {{0}};
#pragma GCC unroll 4
    for (int64_t k = 0; k < items->n_factors; k++) {
        __builtin_prefetch(bytes + k * VECTORS_PER_GROUP + VECTORS_AHEAD);
        const wide number = (wide)((ivec){0} + user->numbers[k]);
        for (int v = 0; v < VECTORS_PER_GROUP; v++) {
            const wide lanes = bytes[k * VECTORS_PER_GROUP + v];
            of_lanes[v] += lanes * number;
            of_high_bytes[v] += (lanes >> 8) * number;
        }
    }
    const uint16_t of_zeros = BYTE_OF_ZERO * user->sum_of_numbers;
    for (int v = 0; v < VECTORS_PER_GROUP; v++) {
        const wide of_low_bytes = of_lanes[v] - (of_high_bytes[v] << 8);
        ((wide *)products)[2 * v] = of_low_bytes - of_zeros;
        ((wide *)products)[2 * v + 1] = of_high_bytes[v] - of_zeros;
    }
}

INLINE int16_t highest_of(const int16_t *products, int count) {
    int16_t highest = INT16_MIN;
    for (int n = 0; n < count; n++) highest = products[n] > highest ? products[n] : highest;
    return highest;
}

/* The highest score that an item of this group can have, if u' . x' is `product`. */
INLINE float highest_score(const CoarseItems *items, const CoarseUser *user, int64_t group,
                           int16_t product) {
    const CoarseGroup *summary = items->groups + group;
    const double error = user->length * summary->error + user->error * summary->longest;
    return user->centre_score + user->step * summary->step * product + error;
}
