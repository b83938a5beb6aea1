#include <string.h>

#include "tally.h"

static unsigned hash(const char *word)
{
    unsigned value = 17;
    while (*word)
        value = value * 31 + (unsigned char)*word++;
    return value ^ value >> 11;
}

/* The word's count so far, or 0 if the table is full. */
int count_word(struct entry *table, const char *word)
{
    unsigned start = hash(word);
    for (unsigned probe = 0; probe < SLOTS; probe++) {
        struct entry *entry = &table[(start + probe) % SLOTS];
        if (!entry->count)
            strcpy(entry->word, word);
        if (!strcmp(entry->word, word))
            return ++entry->count;
    }
    return 0;
}
