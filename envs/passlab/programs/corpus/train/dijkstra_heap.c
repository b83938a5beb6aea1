/* Dijkstra's shortest paths with an indexed binary heap over a compressed adjacency list.
 * Checks the distances from every source against Floyd-Warshall. */
#include <stdio.h>

#define N 40
#define MAX_EDGES (N * 5)
#define FAR 1000000

static int row[N + 1], target[MAX_EDGES], weight[MAX_EDGES];
static int matrix[N][N];

typedef struct {
    int item[N], position[N], size;
    const int *key;
} Heap;

static void heap_set(Heap *h, int at, int v)
{
    h->item[at] = v;
    h->position[v] = at;
}

static void heap_update(Heap *h, int v)
{
    int at = h->position[v] < 0 ? h->size++ : h->position[v];
    while (at > 0 && h->key[h->item[(at - 1) / 2]] > h->key[v]) {
        heap_set(h, at, h->item[(at - 1) / 2]);
        at = (at - 1) / 2;
    }
    heap_set(h, at, v);
}

static int heap_pop(Heap *h)
{
    int top = h->item[0], last = h->item[--h->size], at = 0, kid;
    while ((kid = 2 * at + 1) < h->size) {
        if (kid + 1 < h->size && h->key[h->item[kid + 1]] < h->key[h->item[kid]])
            kid++;
        if (h->key[last] <= h->key[h->item[kid]])
            break;
        heap_set(h, at, h->item[kid]);
        at = kid;
    }
    heap_set(h, at, last);
    h->position[top] = -1;
    return top;
}

void shortest_paths(int source, int *dist)
{
    Heap heap = {.key = dist};
    for (int v = 0; v < N; v++) {
        dist[v] = FAR;
        heap.position[v] = -1;
    }
    dist[source] = 0;
    heap_update(&heap, source);
    while (heap.size) {
        int u = heap_pop(&heap);
        for (int e = row[u]; e < row[u + 1]; e++) {
            if (dist[u] + weight[e] < dist[target[e]]) {
                dist[target[e]] = dist[u] + weight[e];
                heap_update(&heap, target[e]);
            }
        }
    }
}

static int roll(int sides)
{
    static unsigned state = 2024;
    state = state * 1103515245u + 12345u;
    return (int)(state >> 16 & 0x7fff) % sides;
}

static void build_graph(void)
{
    int e = 0;
    for (int u = 0; u < N; u++) {
        for (int v = 0; v < N; v++)
            matrix[u][v] = u == v ? 0 : FAR;
        for (int k = roll(6); k > 0; k--, e++) {
            target[e] = roll(N);
            weight[e] = 1 + roll(50);
            if (weight[e] < matrix[u][target[e]])
                matrix[u][target[e]] = weight[e];
        }
        row[u + 1] = e;
    }
}

int main(void)
{
    int dist[N], mismatches = 0;
    long total = 0;

    build_graph();
    for (int k = 0; k < N; k++)
        for (int i = 0; i < N; i++)
            for (int j = 0; j < N; j++)
                if (matrix[i][k] + matrix[k][j] < matrix[i][j])
                    matrix[i][j] = matrix[i][k] + matrix[k][j];
    for (int s = 0; s < N; s++) {
        shortest_paths(s, dist);
        for (int v = 0; v < N; v++) {
            mismatches += dist[v] != matrix[s][v];
            if (dist[v] < FAR)
                total += dist[v];
        }
    }
    printf("total distance %ld, mismatches %d\n", total, mismatches);
    return mismatches != 0;
}
