/* Solves 2-SAT through Tarjan's strongly connected components of the implication graph.
 * Checks each assignment against its clauses and each verdict against exhaustive search. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define VARIABLES 9
#define LITERALS (2 * VARIABLES)
#define MAX_CLAUSES 28
#define NOT(literal) ((literal) ^ 1)

struct clause {
    unsigned char a, b;
};

struct edge {
    int to;
    struct edge *next;
};

static struct {
    struct edge pool[2 * MAX_CLAUSES], *out[LITERALS];
    int order[LITERALS], component[LITERALS], stack[LITERALS];
    int edges, clock, top, components;
} graph;

static void imply(int from, int to)
{
    struct edge *e = &graph.pool[graph.edges++];
    e->to = to;
    e->next = graph.out[from];
    graph.out[from] = e;
}

static int explore(int v)
{
    int low = graph.order[v] = ++graph.clock;
    graph.stack[graph.top++] = v;
    for (const struct edge *e = graph.out[v]; e; e = e->next) {
        if (graph.component[e->to])
            continue;
        int reach = graph.order[e->to] ? graph.order[e->to] : explore(e->to);
        if (reach < low)
            low = reach;
    }
    if (low == graph.order[v]) {
        int w;
        graph.components++;
        do {
            w = graph.stack[--graph.top];
            graph.component[w] = graph.components;
        } while (w != v);
    }
    return low;
}

bool solve(const struct clause *clauses, int count, unsigned *assignment)
{
    memset(&graph, 0, sizeof graph);
    for (int i = 0; i < count; i++) {
        imply(NOT(clauses[i].a), clauses[i].b);
        imply(NOT(clauses[i].b), clauses[i].a);
    }
    for (int v = 0; v < LITERALS; v++)
        if (!graph.order[v])
            explore(v);
    *assignment = 0;
    for (int x = 0; x < VARIABLES; x++) {
        int positive = graph.component[2 * x], negative = graph.component[2 * x + 1];
        if (positive == negative)
            return false;
        if (positive < negative)
            *assignment |= 1u << x;
    }
    return true;
}

static bool holds(int literal, unsigned assignment)
{
    return (assignment >> literal / 2 ^ literal) & 1;
}

static bool satisfies(const struct clause *c, int count, unsigned assignment)
{
    for (; count > 0; count--, c++)
        if (!holds(c->a, assignment) && !holds(c->b, assignment))
            return false;
    return true;
}

int main(void)
{
    unsigned long long r = 42;
    int satisfiable = 0, wrong = 0;

    for (int trial = 0; trial < 100; trial++) {
        struct clause clauses[MAX_CLAUSES];
        int count = 8 + trial % 20;
        unsigned assignment;
        for (int i = 0; i < count; i++) {
            r = r * 6364136223846793005ull + 1;
            clauses[i].a = (r >> 33) % LITERALS;
            clauses[i].b = (r >> 48) % LITERALS;
        }
        if (solve(clauses, count, &assignment)) {
            satisfiable++;
            wrong += !satisfies(clauses, count, assignment);
        } else {
            for (assignment = 0; assignment < 1u << VARIABLES; assignment++)
                wrong += satisfies(clauses, count, assignment);
        }
    }
    printf("%d of 100 satisfiable, %d wrong\n", satisfiable, wrong);
    return wrong != 0;
}
