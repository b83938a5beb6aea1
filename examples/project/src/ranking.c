#include <string.h>

#include "tally.h"

static int precedes(const struct entry *a, const struct entry *b)
{
    return a->count != b->count ? a->count > b->count : strcmp(a->word, b->word) < 0;
}

/* Moves the used entries to the front, the commonest first, and says how many there are. */
int rank(struct entry *table)
{
    int used = 0;
    for (int i = 0; i < SLOTS; i++) {
        struct entry entry = table[i];
        int place = used;
        if (!entry.count)
            continue;
        for (; place > 0 && precedes(&entry, &table[place - 1]); place--)
            table[place] = table[place - 1];
        table[place] = entry;
        used++;
    }
    return used;
}
