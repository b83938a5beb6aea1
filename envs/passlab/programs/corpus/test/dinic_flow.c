/* Maximum flow by Dinic's algorithm on random networks.
 * Checks capacity limits, flow conservation and equality with the minimum cut. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NODES = 24, ARCS = 130, SOURCE = 0, SINK = NODES - 1 };

typedef struct {
    int to, next, capacity, flow;
} Arc;

typedef struct {
    int first[NODES], cursor[NODES], level[NODES];
    int arc_count;
    Arc arcs[]; /* arc i ^ 1 is the reverse of arc i */
} Network;

static void add_arc(Network *g, int from, int to, int capacity)
{
    g->arcs[g->arc_count] = (Arc){to, g->first[from], capacity, 0};
    g->first[from] = g->arc_count++;
}

static int assign_levels(Network *g)
{
    int queue[NODES], head = 0, tail = 0;
    memset(g->level, 0, sizeof g->level);
    g->level[SOURCE] = 1;
    queue[tail++] = SOURCE;
    while (head < tail) {
        int u = queue[head++];
        for (int i = g->first[u]; i != -1; i = g->arcs[i].next) {
            const Arc *a = &g->arcs[i];
            if (a->flow < a->capacity && !g->level[a->to]) {
                g->level[a->to] = g->level[u] + 1;
                queue[tail++] = a->to;
            }
        }
    }
    return g->level[SINK];
}

static int augment(Network *g, int u, int limit)
{
    if (u == SINK)
        return limit;
    for (int *i = &g->cursor[u]; *i != -1; *i = g->arcs[*i].next) {
        Arc *a = &g->arcs[*i];
        int room = a->capacity - a->flow;
        if (room == 0 || g->level[a->to] != g->level[u] + 1)
            continue;
        int sent = augment(g, a->to, room < limit ? room : limit);
        if (sent) {
            a->flow += sent;
            g->arcs[*i ^ 1].flow -= sent;
            return sent;
        }
    }
    return 0;
}

int max_flow(Network *g)
{
    int total = 0, sent;
    while (assign_levels(g)) {
        memcpy(g->cursor, g->first, sizeof g->cursor);
        while ((sent = augment(g, SOURCE, INT_MAX)) > 0)
            total += sent;
    }
    return total;
}

static int certify(const Network *g, int value)
{
    int excess[NODES] = {0}, cut = 0;
    for (int i = 0; i < g->arc_count; i += 2) {
        const Arc *a = &g->arcs[i];
        int from = a[1].to;
        if (a->flow < 0 || a->flow > a->capacity)
            return 0;
        excess[from] -= a->flow;
        excess[a->to] += a->flow;
        if (g->level[from] && !g->level[a->to])
            cut += a->capacity;
    }
    for (int v = SOURCE + 1; v < SINK; v++)
        if (excess[v])
            return 0;
    return excess[SINK] == value && cut == value;
}

int main(void)
{
    Network *g = malloc(sizeof *g + 2 * ARCS * sizeof(Arc));
    long long seed = 17;
    int certified = 0, sum = 0;

    if (!g)
        return 2;
    for (int trial = 0; trial < 12; trial++) {
        g->arc_count = 0;
        for (int v = 0; v < NODES; v++)
            g->first[v] = -1;
        for (int i = 0; i < ARCS; i++) {
            seed = seed * 48271 % 2147483647;
            int u = (int)(seed % NODES), v = (int)(seed / 100 % NODES);
            if (u != v) {
                add_arc(g, u, v, 1 + (int)(seed / 10000 % 30));
                add_arc(g, v, u, 0);
            }
        }
        int value = max_flow(g);
        certified += certify(g, value);
        sum += value;
    }
    free(g);
    printf("flow sum %d, %d of 12 certified\n", sum, certified);
    return certified != 12 || sum == 0;
}
