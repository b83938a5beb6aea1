/* The shortest round trip through nine cities by dynamic programming over subsets.
 * Checks the tour's length and compares it with branch and bound and with 2-opt. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define CITIES 9
#define ALL ((1u << CITIES) - 1)
#define BIT(i) (1u << (i))
#define UNREACHED 60000

struct cell {
    uint16_t cost;
    uint8_t from;
};

static int road[CITIES][CITIES];

int best_tour(int tour[CITIES])
{
    struct cell (*table)[CITIES] = malloc((ALL + 1) * sizeof *table);
    int best = UNREACHED, last = 0;
    if (table == NULL)
        return -1;
    for (unsigned set = 1; set <= ALL; set += 2) {
        for (int end = 0; end < CITIES; end++) {
            struct cell *c = &table[set][end];
            c->cost = set == 1 && end == 0 ? 0 : UNREACHED;
            c->from = 0;
            if (end == 0 || !(set & BIT(end)))
                continue;
            for (int from = 0; from < CITIES; from++) {
                int cost = table[set ^ BIT(end)][from].cost + road[from][end];
                if (cost < c->cost) {
                    c->cost = (uint16_t)cost;
                    c->from = (uint8_t)from;
                }
            }
        }
    }
    for (int end = 1; end < CITIES; end++) {
        if (table[ALL][end].cost + road[end][0] < best) {
            best = table[ALL][end].cost + road[end][0];
            last = end;
        }
    }
    for (unsigned set = ALL, i = CITIES; i-- > 0; set ^= BIT(tour[i])) {
        tour[i] = last;
        last = table[set][last].from;
    }
    free(table);
    return best;
}

static int search(int at, unsigned visited, int length, int bound)
{
    if (visited == ALL)
        return length + road[at][0] < bound ? length + road[at][0] : bound;
    for (int next = 1; next < CITIES; next++)
        if (!(visited & BIT(next)) && length + road[at][next] + road[next][0] < bound)
            bound = search(next, visited | BIT(next), length + road[at][next], bound);
    return bound;
}

static int tour_length(const int *tour)
{
    unsigned seen = 0;
    int length = 0;
    for (int i = 0; i < CITIES; i++) {
        seen |= BIT(tour[i]);
        length += road[tour[i]][tour[(i + 1) % CITIES]];
    }
    return seen == ALL ? length : -1;
}

static int improve(int *t)
{
    for (int i = 1; i < CITIES - 1; i++) {
        for (int j = i + 1; j < CITIES; j++) {
            int a = t[i - 1], b = t[i], c = t[j], d = t[(j + 1) % CITIES];
            if (road[a][c] + road[b][d] >= road[a][b] + road[c][d])
                continue;
            for (; i < j; i++, j--) {
                int city = t[i];
                t[i] = t[j];
                t[j] = city;
            }
            return 1;
        }
    }
    return 0;
}

int main(void)
{
    int total = 0, failures = 0;
    for (int map = 1; map <= 3; map++) {
        int x[CITIES], y[CITIES], tour[CITIES], local[CITIES];
        for (int i = 0; i < CITIES; i++) {
            x[i] = (i * i * 17 + map * i * 31) % 97;
            y[i] = (i * i * i * map + i * 43) % 89;
            local[i] = i;
            for (int j = 0; j <= i; j++)
                road[i][j] = road[j][i] = abs(x[i] - x[j]) + abs(y[i] - y[j]);
        }
        int best = best_tour(tour);
        if (best < 0)
            return 2;
        while (improve(local))
            continue;
        failures += tour_length(tour) != best || tour_length(local) < best ||
                    search(0, 1, 0, UNREACHED) != best;
        total += best;
    }
    printf("tours total %d, failures %d\n", total, failures);
    return failures != 0;
}
