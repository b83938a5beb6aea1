/* Growable Robin Hood hash table with backward-shift deletion.
 * Checks random operations against a directly indexed array. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct slot {
    uint32_t key;
    int value;
    unsigned probes; /* zero marks an empty slot */
};

struct table {
    struct slot *slots;
    size_t capacity, count;
};

static inline uint32_t scramble(uint32_t h)
{
    h = (h ^ h >> 16) * 0x85ebca6bu;
    h = (h ^ h >> 13) * 0xc2b2ae35u;
    return h ^ h >> 16;
}

static void place(struct table *t, struct slot item)
{
    size_t mask = t->capacity - 1, i = scramble(item.key) & mask;
    for (item.probes = 1; t->slots[i].probes; item.probes++, i = (i + 1) & mask) {
        if (t->slots[i].probes < item.probes) {
            struct slot richer = t->slots[i];
            t->slots[i] = item;
            item = richer;
        }
    }
    t->slots[i] = item;
}

static bool grow(struct table *t)
{
    struct table bigger = {NULL, t->capacity ? t->capacity * 2 : 8, t->count};
    bigger.slots = calloc(bigger.capacity, sizeof *bigger.slots);
    if (!bigger.slots)
        return false;
    for (size_t i = 0; i < t->capacity; i++)
        if (t->slots[i].probes)
            place(&bigger, t->slots[i]);
    free(t->slots);
    *t = bigger;
    return true;
}

struct slot *table_find(const struct table *t, uint32_t key)
{
    if (t->count == 0)
        return NULL;
    for (size_t i = scramble(key), probes = 1;; i++, probes++) {
        struct slot *s = &t->slots[i & (t->capacity - 1)];
        if (s->probes < probes)
            return NULL;
        if (s->key == key)
            return s;
    }
}

bool table_put(struct table *t, uint32_t key, int value)
{
    struct slot *s = table_find(t, key);
    if (s) {
        s->value = value;
        return true;
    }
    if (t->count * 8 >= t->capacity * 7 && !grow(t))
        return false;
    place(t, (struct slot){key, value, 0});
    t->count++;
    return true;
}

bool table_remove(struct table *t, uint32_t key)
{
    struct slot *hole = table_find(t, key);
    if (!hole)
        return false;
    for (;;) {
        struct slot *next = hole + 1 == t->slots + t->capacity ? t->slots : hole + 1;
        if (next->probes <= 1)
            break;
        *hole = *next;
        hole->probes--;
        hole = next;
    }
    hole->probes = 0;
    t->count--;
    return true;
}

int main(void)
{
    static int model[600];
    struct table t = {0};
    uint32_t seed = 7;
    int errors = 0;

    for (int step = 1; step <= 8000; step++) {
        seed = seed * 1664525u + 1013904223u;
        uint32_t key = (seed >> 8) % 600;
        if (seed >> 30 == 0) {
            errors += table_remove(&t, key) != (model[key] != 0);
            model[key] = 0;
        } else if (seed >> 30 == 1) {
            struct slot *s = table_find(&t, key);
            errors += (s ? s->value : 0) != model[key];
        } else {
            errors += !table_put(&t, key, step);
            model[key] = step;
        }
    }
    printf("%zu keys in %zu slots, %d errors\n", t.count, t.capacity, errors);
    free(t.slots);
    return errors != 0;
}
