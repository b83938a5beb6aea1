/* A buddy allocator with doubly linked free lists over a static arena.
 * Checks that live blocks keep their contents and that the arena merges back into one block. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define UNIT 16
#define TOP_ORDER 9
#define UNITS (1 << TOP_ORDER)
#define NONE (-1)

static unsigned char arena[UNITS * UNIT];
static struct header {
    short prev, next;
    unsigned order : 4, available : 1;
} headers[UNITS];
static short free_list[TOP_ORDER + 1];

static void attach(int unit, unsigned order)
{
    struct header *h = &headers[unit];
    h->order = order;
    h->available = 1;
    h->prev = NONE;
    h->next = free_list[order];
    if (h->next != NONE)
        headers[h->next].prev = (short)unit;
    free_list[order] = (short)unit;
}

static void detach(int unit)
{
    struct header *h = &headers[unit];
    if (h->prev != NONE)
        headers[h->prev].next = h->next;
    else
        free_list[h->order] = h->next;
    if (h->next != NONE)
        headers[h->next].prev = h->prev;
    h->available = 0;
}

void buddy_init(void)
{
    for (int order = 0; order <= TOP_ORDER; order++)
        free_list[order] = NONE;
    attach(0, TOP_ORDER);
}

void *buddy_alloc(size_t size)
{
    unsigned wanted = 0, order;
    if (size > sizeof arena)
        return NULL;
    while ((size_t)UNIT << wanted < size)
        wanted++;
    for (order = wanted; free_list[order] == NONE; order++)
        if (order == TOP_ORDER)
            return NULL;
    int unit = free_list[order];
    detach(unit);
    while (order > wanted) {
        order--;
        attach(unit + (1 << order), order);
    }
    headers[unit].order = wanted;
    return arena + unit * UNIT;
}

void buddy_free(void *pointer)
{
    int unit = (int)(((unsigned char *)pointer - arena) / UNIT);
    unsigned order = headers[unit].order;
    for (; order < TOP_ORDER; order++) {
        int buddy = unit ^ 1 << order;
        if (!headers[buddy].available || headers[buddy].order != order)
            break;
        detach(buddy);
        unit &= buddy;
    }
    attach(unit, order);
}

struct loan {
    unsigned char *data;
    size_t size;
};

static int give_back(struct loan *loan, int fill)
{
    int damaged = 0;
    if (!loan->data)
        return 0;
    for (size_t i = 0; i < loan->size; i++)
        damaged |= loan->data[i] != fill;
    buddy_free(loan->data);
    loan->data = NULL;
    return damaged;
}

int main(void)
{
    struct loan loans[40] = {{NULL, 0}};
    unsigned r = 12345;
    int damaged = 0, refused = 0;

    buddy_init();
    for (int step = 0; step < 3000; step++) {
        r ^= r << 13;
        r ^= r >> 17;
        r ^= r << 5;
        int id = (int)(r % 40);
        struct loan *loan = &loans[id];
        damaged += give_back(loan, id);
        loan->size = 1 + (r >> 8) % (r >> 30 ? 120 : 900);
        if ((loan->data = buddy_alloc(loan->size)) != NULL)
            memset(loan->data, id, loan->size);
        else
            refused++;
    }
    for (int id = 0; id < 40; id++)
        damaged += give_back(&loans[id], id);
    printf("%d refused, %d damaged\n", refused, damaged);
    return damaged || buddy_alloc(sizeof arena) != arena || buddy_alloc(1) != NULL;
}
