/* Write-back LRU page cache built from an intrusive list and chained buckets.
 * Checks hits against a timestamp model and the flushed store against direct writes. */
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#define SLOTS 12
#define BUCKETS 7
#define PAGES 48

struct list {
    struct list *prev, *next;
};

struct entry {
    int page, dirty;
    long data;
    struct entry *chain;
    struct list order;
};

struct cache {
    struct entry entries[SLOTS], *buckets[BUCKETS];
    struct list recent;
    long *store;
    int used, hits, writebacks;
};

#define ENTRY_OF(link) ((struct entry *)((char *)(link) - offsetof(struct entry, order)))

static inline void list_unlink(struct list *item)
{
    item->prev->next = item->next;
    item->next->prev = item->prev;
}

static inline void list_push(struct list *head, struct list *item)
{
    item->prev = head;
    item->next = head->next;
    head->next->prev = item;
    head->next = item;
}

static struct entry **locate(struct cache *c, int page)
{
    struct entry **link = &c->buckets[page % BUCKETS];
    while (*link && (*link)->page != page)
        link = &(*link)->chain;
    return link;
}

static void write_back(struct cache *c, struct entry *e)
{
    if (!e->dirty)
        return;
    c->store[e->page] = e->data;
    c->writebacks++;
    e->dirty = 0;
}

static struct entry *claim(struct cache *c)
{
    if (c->used < SLOTS)
        return &c->entries[c->used++];
    struct entry *victim = ENTRY_OF(c->recent.prev);
    write_back(c, victim);
    list_unlink(&victim->order);
    *locate(c, victim->page) = victim->chain;
    return victim;
}

long *cache_access(struct cache *c, int page, int writing)
{
    struct entry *e = *locate(c, page);
    if (e) {
        c->hits++;
        list_unlink(&e->order);
    } else {
        e = claim(c);
        e->page = page;
        e->data = c->store[page];
        e->chain = NULL;
        *locate(c, page) = e;
    }
    e->dirty |= writing;
    list_push(&c->recent, &e->order);
    return &e->data;
}

void cache_flush(struct cache *c)
{
    for (struct list *l = c->recent.next; l != &c->recent; l = l->next)
        write_back(c, ENTRY_OF(l));
}

/* A page is resident when fewer than SLOTS others were touched after it. */
static int model_hit(int page, int now)
{
    static int touched[PAGES];
    int newer = 0, before = touched[page];
    for (int p = 0; p < PAGES; p++)
        newer += touched[p] > before;
    touched[page] = now;
    return before && newer < SLOTS;
}

int main(void)
{
    static long store[PAGES], direct[PAGES];
    static struct cache cache;
    unsigned r = 1;
    int expected_hits = 0, wrong = 0;

    cache.store = store;
    cache.recent.prev = cache.recent.next = &cache.recent;
    for (int now = 1; now <= 4000; now++) {
        r = r * 134775813u + 1;
        int page = (int)((r >> 12) % (r >> 31 ? PAGES : 8)), writing = now % 3 == 0;
        long *data = cache_access(&cache, page, writing);
        expected_hits += model_hit(page, now);
        wrong += *data != direct[page] || cache.hits != expected_hits;
        if (writing)
            *data = direct[page] += now;
    }
    cache_flush(&cache);
    printf("%d hits, %d writebacks, %d wrong\n", cache.hits, cache.writebacks, wrong);
    return wrong || memcmp(store, direct, sizeof store);
}
