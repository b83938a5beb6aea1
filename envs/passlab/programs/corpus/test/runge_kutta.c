/* Adaptive Bogacki-Shampine integration of ordinary differential equations.
 * Checks exponential decay, a harmonic oscillator and logistic growth against closed forms. */
#include <stdio.h>

#define MAX_DIM 2
#define STAGES 4
#define E 2.718281828459045

typedef struct Problem {
    void (*slope)(const struct Problem *, const double *y, double *dy);
    int dim;
    double rate, duration, start[MAX_DIM], exact[MAX_DIM];
} Problem;

typedef struct {
    unsigned accepted, rejected;
} Statistics;

static const double coupling[STAGES][STAGES - 1] = {
    {0}, {1.0 / 2}, {0, 3.0 / 4}, {2.0 / 9, 1.0 / 3, 4.0 / 9}};
static const double error_weight[STAGES] = {-5.0 / 72, 1.0 / 12, 1.0 / 9, -1.0 / 8};

static double magnitude(double x)
{
    return x < 0 ? -x : x;
}

/* Writes the third-order step to next and returns its estimated error. */
static double attempt(const Problem *p, const double *y, double h, double *next)
{
    double k[STAGES][MAX_DIM], worst = 0;
    for (int s = 0; s < STAGES; s++) {
        for (int i = 0; i < p->dim; i++) {
            next[i] = y[i];
            for (int j = 0; j < s; j++)
                next[i] += h * coupling[s][j] * k[j][i];
        }
        p->slope(p, next, k[s]);
    }
    for (int i = 0; i < p->dim; i++) {
        double e = 0;
        for (int s = 0; s < STAGES; s++)
            e += error_weight[s] * k[s][i];
        e = magnitude(h * e) / (1 + magnitude(y[i]));
        if (e > worst)
            worst = e;
    }
    return worst;
}

static double step_factor(double error_ratio)
{
    double root = 1;
    if (error_ratio < 0.02)
        return 3;
    if (error_ratio > 50)
        return 0.2;
    for (int i = 0; i < 8; i++)
        root = (2 * root + error_ratio / (root * root)) / 3;
    return 0.9 / root;
}

int integrate(const Problem *p, double tolerance, double *y, Statistics *stats)
{
    double left = p->duration, h = 0.5, next[MAX_DIM];
    for (int i = 0; i < p->dim; i++)
        y[i] = p->start[i];
    for (int budget = 20000; left > 0; budget--) {
        if (budget == 0)
            return -1;
        if (h > left)
            h = left;
        double ratio = attempt(p, y, h, next) / tolerance;
        if (ratio <= 1) {
            for (int i = 0; i < p->dim; i++)
                y[i] = next[i];
            left -= h;
            stats->accepted++;
        } else {
            stats->rejected++;
        }
        h *= step_factor(ratio);
    }
    return 0;
}

static void decay(const Problem *p, const double *y, double *dy)
{
    dy[0] = -p->rate * y[0];
}

static void spring(const Problem *p, const double *y, double *dy)
{
    dy[0] = y[1];
    dy[1] = -p->rate * p->rate * y[0];
}

static void logistic(const Problem *p, const double *y, double *dy)
{
    dy[0] = p->rate * y[0] * (1 - y[0]);
}

int main(void)
{
    static const Problem problems[] = {
        {decay, 1, 0.25, 8, {3}, {3 / (E * E)}},
        {spring, 2, 2, 3.141592653589793 * 1.25, {1, 0}, {0, -2}},
        {logistic, 1, 1.5, 2, {0.1}, {1 / (1 + 9 / (E * E * E))}},
    };
    Statistics stats = {0, 0};

    for (const Problem *p = problems; p < problems + 3; p++) {
        double y[MAX_DIM];
        if (integrate(p, 1e-8, y, &stats) != 0)
            goto fail;
        for (int i = 0; i < p->dim; i++)
            if (!(magnitude(y[i] - p->exact[i]) < 1e-5))
                goto fail;
        printf("%.3f ", y[p->dim - 1]);
    }
    puts(stats.rejected < stats.accepted ? "ok" : "too many rejected steps");
    return stats.rejected >= stats.accepted;
fail:
    puts("FAILED");
    return 1;
}
