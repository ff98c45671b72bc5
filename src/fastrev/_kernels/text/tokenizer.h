/* Cuts UTF-8 into words and numbers them. Bytes past ASCII count as letters. */
#pragma once
#include <stdlib.h>

#include "random.h"

/* ---- Hashing ---- */

/* Eight bytes as one integer, with the first byte lowest. */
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
    uint8_t remainder[8] = {0};
    while (size >= 8) {
        hash = (hash ^ load_little_endian(bytes)) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 29;
        size -= 8;
        bytes += 8;
    }
    memcpy(remainder, bytes, size);
    return open_stream(hash, load_little_endian(remainder)); /* mixes the two */
}

/* Equal for texts that differ only in the white space around them, and zero for a blank one. */
static uint64_t digest_text(const uint8_t *text, int64_t size) {
    while (size && text[size - 1] <= ' ') size--;
    while (size && *text <= ' ') {
        text++;
        size--;
    }
    return size ? hash_bytes(text, size) | 1 : 0;
}

/* ---- The lexicon: a hash table from words to numbers, with linear probing ---- */

enum { KEY_BYTES = 16, FIRST_N_SLOTS = 1024, LEAST_SLOTS_PER_WORD = 3 };

/* A word shorter than KEY_BYTES is its own key, padded with zeros. A longer one has its first
   eight bytes and a hash of the whole, whose top bit is set so that it equals no short key. */
typedef struct {
    uint64_t head;
    uint64_t tail;
} Key;

typedef struct {
    Key key;
    int64_t number; /* the word's number plus one; zero marks an empty slot */
} Slot;

typedef struct {
    Slot *slots;     /* (n_slots,) */
    int64_t n_slots; /* a power of two */
    int64_t n_words;
    uint8_t *spellings;         /* the words in order, each ending in a space */
    int64_t spellings_size;     /* in bytes */
    int64_t spellings_capacity; /* in bytes */
} Lexicon;

/* The slot that holds the key, or else the empty one where it belongs. */
INLINE Slot *find_slot(Slot *slots, int64_t n_slots, Key key) {
    const uint64_t folded = key.head ^ (key.head >> 32) ^ (key.tail * 0xbf58476d1ce4e5b9u);
    const uint64_t hash = folded * 0x9e3779b97f4a7c15u;
    for (uint64_t at = hash >> 32;; at++) {
        Slot *slot = slots + (at & (n_slots - 1));
        const uint64_t difference = (slot->key.head ^ key.head) | (slot->key.tail ^ key.tail);
        if (!difference || !slot->number) return slot;
    }
}

/* Double the table; false if memory has run out. */
INLINE int grow_table(Lexicon *lexicon) {
    const int64_t n_slots = lexicon->n_slots ? 2 * lexicon->n_slots : FIRST_N_SLOTS;
    Slot *slots = calloc(n_slots, sizeof(Slot));
    if (!slots) return 0;
    for (Slot *old = lexicon->slots; old < lexicon->slots + lexicon->n_slots; old++)
        if (old->number) *find_slot(slots, n_slots, old->key) = *old;
    free(lexicon->slots);
    lexicon->slots = slots;
    lexicon->n_slots = n_slots;
    return 1;
}

/* Make room for one more word of this length; false if memory or numbers have run out. */
static int reserve_word(Lexicon *lexicon, int64_t length) {
    if (lexicon->n_words >= INT32_MAX) return 0;
    const int64_t needed = lexicon->spellings_size + length + 1;
    if (needed > lexicon->spellings_capacity) {
        uint8_t *spellings = realloc(lexicon->spellings, 2 * needed);
        if (!spellings) return 0;
        lexicon->spellings = spellings;
        lexicon->spellings_capacity = 2 * needed;
    }
    if (LEAST_SLOTS_PER_WORD * (lexicon->n_words + 1) > lexicon->n_slots)
        return grow_table(lexicon);
    return 1;
}

/* Give a new word the next number and return its slot, after `reserve_word` has made room. */
INLINE Slot *add_word(Lexicon *lexicon, Key key, const uint8_t *word, int64_t length) {
    Slot *slot = find_slot(lexicon->slots, lexicon->n_slots, key);
    lexicon->n_words++;
    *slot = (Slot){.key = key, .number = lexicon->n_words};
    memcpy(lexicon->spellings + lexicon->spellings_size, word, length);
    lexicon->spellings_size += length;
    lexicon->spellings[lexicon->spellings_size++] = ' ';
    return slot;
}

/* ---- Cutting a text into words ---- */

/* Setting this bit turns an ASCII capital into its small letter. */
enum { LOWER_CASE_BIT = 5 };

/* The length of the tag <br>, <br/> or <br /> that starts here, or else zero. This is by far the
   commonest markup in reviews, so the kernel drops it by itself. */
static int64_t line_break_at(const uint8_t *text, const uint8_t *end) {
    static const char *const tags[] = {"<br>", "<br/>", "<br />"};
    for (int n = 0; n < 3; n++) {
        const int64_t length = strlen(tags[n]);
        if (end - text >= length && !memcmp(text, tags[n], length)) return length;
    }
    return 0;
}

/* The first "<" in the text, or NULL. */
INLINE const uint8_t *next_tag(const uint8_t *text, const uint8_t *end) {
    return memchr(text, '<', end - text);
}

/* 1 for a letter or a digit, and otherwise 0. It has no branch, so loops over it vectorise. */
INLINE int is_letter(uint8_t c) {
    const int is_alphabetic = (uint8_t)((c | (1 << LOWER_CASE_BIT)) - 'a') < 26;
    const int is_digit = (uint8_t)(c - '0') < 10;
    return is_alphabetic | is_digit | (c >= 128);
}

/* Copy the text with its letters lower-cased and all else zeroed, but for an apostrophe between
   letters. Line breaks are zeroed too. KEY_BYTES zeros follow, so that a whole key can be read at
   any word. */
static void blank_separators(const uint8_t *restrict text, int64_t size, uint8_t *restrict out) {
    for (int64_t n = 0; n < size; n++) {
        const uint8_t c = text[n];
        const int is_capital = (uint8_t)(c - 'A') < 26;
        const uint8_t lower_case = c | (is_capital << LOWER_CASE_BIT);
        out[n] = lower_case & -is_letter(c); /* the mask is all ones or all zeros */
    }
    const uint8_t *end = text + size;
    const uint8_t *apostrophe = memchr(text, '\'', size);
    while (apostrophe) {
        const uint8_t *next = apostrophe + 1;
        if (apostrophe > text && next < end && is_letter(apostrophe[-1]) && is_letter(*next))
            out[apostrophe - text] = '\'';
        apostrophe = memchr(next, '\'', end - next);
    }
    for (const uint8_t *tag = next_tag(text, end); tag; tag = next_tag(tag + 1, end))
        memset(out + (tag - text), 0, line_break_at(tag, end));
    memset(out + size, 0, KEY_BYTES);
}

/* How many of the eight bytes come before the first zero. */
INLINE int leading_letters(uint64_t bytes) {
    /* The lowest bit that is set here is the top bit of the first zero byte. */
    const uint64_t zeros = (bytes - 0x0101010101010101u) & ~bytes & 0x8080808080808080u;
    return zeros ? __builtin_ctzll(zeros) >> 3 : 8;
}

/* The first `count` of the eight bytes, where count < 8. */
INLINE uint64_t first_bytes(uint64_t bytes, int64_t count) {
    return bytes & (((uint64_t)1 << (8 * count)) - 1);
}

/* Write the key of the word that starts here in a blanked text, and return its length. */
INLINE int64_t read_word(const uint8_t *word, Key *key) {
    key->head = load_little_endian(word);
    key->tail = 0;
    int64_t length = leading_letters(key->head);
    if (length < 8) {
        key->head = first_bytes(key->head, length);
        return length;
    }
    key->tail = load_little_endian(word + 8);
    length += leading_letters(key->tail);
    if (length < KEY_BYTES) {
        key->tail = first_bytes(key->tail, length - 8);
        return length;
    }
    length = strlen((const char *)word);
    key->tail = hash_bytes(word, length) | ((uint64_t)1 << 63);
    return length;
}

/* Write the text's word numbers to `numbers` and return how many, or -1 if memory ran out.
   New words join the lexicon. `scratch` holds size + KEY_BYTES bytes. */
static int64_t number_words(Lexicon *lexicon, const uint8_t *text, int64_t size, uint8_t *scratch,
                            int32_t *numbers) {
    int64_t n_found = 0;
    blank_separators(text, size, scratch);
    const uint8_t *word = scratch;
    const uint8_t *end = scratch + size;
    while (word < end) {
        Key key;
        const int64_t length = read_word(word, &key);
        if (length) {
            Slot *slot = find_slot(lexicon->slots, lexicon->n_slots, key);
            if (!slot->number) {
                if (!reserve_word(lexicon, length)) return -1;
                slot = add_word(lexicon, key, word, length);
            }
            numbers[n_found++] = slot->number - 1;
        }
        word += length + 1;
        word += !*word; /* skips a second separator, which spares the loop a turn at ", " */
    }
    return n_found;
}
