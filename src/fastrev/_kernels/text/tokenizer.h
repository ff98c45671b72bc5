/* Cuts UTF-8 into words and numbers them. Bytes past ASCII count as letters. */
#pragma once
#include <stdlib.h>

#include "random.h"

/* Words under 16 bytes are their own key. A longer one has its start and a hash of the whole. */
typedef struct {
    uint64_t head, tail;
    int64_t number; /* plus one; zero is an empty slot */
} Slot;

typedef struct {
    Slot *slots;
    int64_t n_slots, n_words;
    uint8_t *spellings; /* the words in order, each ending in a space */
    int64_t spelled, spelling_room;
} Lexicon;

INLINE uint64_t load_little_endian(const uint8_t *bytes) {
    uint64_t value;
    memcpy(&value, bytes, 8);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    value = __builtin_bswap64(value);
#endif
    return value;
}

static uint64_t hash_bytes(const uint8_t *bytes, int64_t size) {
    uint64_t hash = size;
    uint8_t last[8] = {0};
    for (; size >= 8; size -= 8, bytes += 8) {
        hash = (hash ^ load_little_endian(bytes)) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 29;
    }
    memcpy(last, bytes, size);
    return open_stream(hash, load_little_endian(last));
}

/* Equal for texts that differ only in the white space around them, and zero for a blank one. */
static uint64_t digest_text(const uint8_t *text, int64_t size) {
    while (size && text[size - 1] <= ' ') size--;
    while (size && *text <= ' ') text++, size--;
    return size ? hash_bytes(text, size) | 1 : 0;
}

INLINE Slot *find_slot(Slot *slots, int64_t n_slots, uint64_t head, uint64_t tail) {
    uint64_t hash = (head ^ (head >> 32) ^ tail * 0xbf58476d1ce4e5b9u) * 0x9e3779b97f4a7c15u;
    for (uint64_t at = hash >> 32;; at++) {
        Slot *slot = slots + (at & (n_slots - 1));
        if (!((slot->head ^ head) | (slot->tail ^ tail)) || !slot->number) return slot;
    }
}

/* Make room for one more word of this size; false if memory or numbers have run out. */
static int reserve_word(Lexicon *lexicon, int64_t size) {
    if (lexicon->n_words >= INT32_MAX) return 0;
    if (lexicon->spelled + size + 1 > lexicon->spelling_room) {
        int64_t room = 2 * (lexicon->spelled + size + 1);
        uint8_t *spellings = realloc(lexicon->spellings, room);
        if (!spellings) return 0;
        lexicon->spellings = spellings, lexicon->spelling_room = room;
    }
    if (3 * (lexicon->n_words + 1) > lexicon->n_slots) {
        int64_t n_slots = lexicon->n_slots ? 2 * lexicon->n_slots : 1024;
        Slot *slots = calloc(n_slots, sizeof(Slot));
        if (!slots) return 0;
        for (Slot *old = lexicon->slots; old < lexicon->slots + lexicon->n_slots; old++)
            if (old->number) *find_slot(slots, n_slots, old->head, old->tail) = *old;
        free(lexicon->slots);
        lexicon->slots = slots, lexicon->n_slots = n_slots;
    }
    return 1;
}

INLINE int is_letter(uint8_t c) {
    return ((uint8_t)((c | 32) - 'a') < 26) | ((uint8_t)(c - '0') < 10) | (c >= 128);
}

/* Lower-case the letters and zero all else, but for an apostrophe between letters. */
static void blank_separators(const uint8_t *restrict text, int64_t size, uint8_t *restrict out) {
    for (int64_t n = 0; n < size; n++) {
        uint8_t c = text[n];
        out[n] = (c | ((uint8_t)(c - 'A') < 26) << 5) & -is_letter(c);
    }
    for (const uint8_t *at = text; (at = memchr(at, '\'', text + size - at)); at++)
        if (at > text && at + 1 < text + size && is_letter(at[-1]) && is_letter(at[1]))
            out[at - text] = '\'';
    memset(out + size, 0, 16);
}

/* How many of the eight bytes come before the first zero. */
INLINE int leading_letters(uint64_t bytes) {
    uint64_t zeros = (bytes - 0x0101010101010101u) & ~bytes & 0x8080808080808080u;
    return zeros ? __builtin_ctzll(zeros) >> 3 : 8;
}

/* Write the text's word numbers and return how many, or -1 if memory ran out.
   `scratch` holds size + 16 bytes. */
static int64_t number_words(Lexicon *lexicon, const uint8_t *text, int64_t size, uint8_t *scratch,
                            int32_t *numbers) {
    int64_t found = 0;
    blank_separators(text, size, scratch);
    for (const uint8_t *word = scratch, *end = scratch + size; word < end;) {
        uint64_t head = load_little_endian(word), tail = 0;
        int64_t length = leading_letters(head);
        if (length < 8) {
            head &= ((uint64_t)1 << 8 * length) - 1;
        } else if ((length += leading_letters(tail = load_little_endian(word + 8))) < 16) {
            tail &= ((uint64_t)1 << 8 * (length - 8)) - 1;
        } else {
            length = strlen((const char *)word);
            tail = hash_bytes(word, length) | (uint64_t)1 << 63;
        }
        if (length) {
            Slot *slot = find_slot(lexicon->slots, lexicon->n_slots, head, tail);
            if (!slot->number) {
                if (!reserve_word(lexicon, length)) return -1;
                slot = find_slot(lexicon->slots, lexicon->n_slots, head, tail);
                *slot = (Slot){head, tail, ++lexicon->n_words};
                memcpy(lexicon->spellings + lexicon->spelled, word, length);
                lexicon->spelled += length;
                lexicon->spellings[lexicon->spelled++] = ' ';
            }
            numbers[found++] = slot->number - 1;
        }
        word += length + 1;
        word += !*word; /* spares the loop a turn at ", " */
    }
    return found;
}
