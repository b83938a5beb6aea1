/* Gravitational motion of five bodies by the leapfrog method.
 * Checks conservation of energy and angular momentum, and that reversed time returns to the start. */
#include <stdio.h>
#include <string.h>

#define BODIES 5
#define STEPS 600
#define FOR_AXES(k) for (int k = 0; k < 3; k++)

struct body {
    double mass, x[3], v[3];
};

static const struct body initial[BODIES] = {
    {1.0, {0, 0, 0}, {0, 0, 0}},
    {1e-3, {1, 0, 0}, {0, 1, 0.05}},
    {2e-3, {0, -2, 0.1}, {0.7, 0, 0}},
    {5e-4, {-3, 0, 0}, {0, -0.55, 0.1}},
    {1e-4, {0, 4.5, -0.3}, {-0.46, 0.02, 0}},
};

static double inverse_sqrt(double s)
{
    double scale = 1, y = 0.7;
    for (; s > 2; s *= 0.25)
        scale *= 0.5;
    for (; s < 0.5; s *= 4)
        scale *= 2;
    for (int i = 0; i < 7; i++)
        y *= 1.5 - 0.5 * s * y * y;
    return y * scale;
}

static inline double dot(const double *a, const double *b)
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static double separation(const struct body *a, const struct body *b, double d[3])
{
    FOR_AXES(k)
        d[k] = b->x[k] - a->x[k];
    return dot(d, d);
}

static void drift(struct body *b, int n, double dt)
{
    for (int i = 0; i < n; i++)
        FOR_AXES(k)
            b[i].x[k] += dt * b[i].v[k];
}

static void kick(struct body *b, int n, double dt)
{
    for (int i = 0; i < n; i++) {
        for (int j = i + 1; j < n; j++) {
            double d[3], r = inverse_sqrt(separation(&b[i], &b[j], d));
            double pull = dt * r * r * r;
            FOR_AXES(k) {
                b[i].v[k] += pull * b[j].mass * d[k];
                b[j].v[k] -= pull * b[i].mass * d[k];
            }
        }
    }
}

void simulate(struct body *b, int n, int steps, double dt)
{
    while (steps-- > 0) {
        drift(b, n, dt / 2);
        kick(b, n, dt);
        drift(b, n, dt / 2);
    }
}

struct invariants {
    double energy, spin[3];
};

struct invariants measure(const struct body *b, int n)
{
    struct invariants total = {0, {0, 0, 0}};
    for (const struct body *p = b; p < b + n; p++) {
        double d[3];
        total.energy += 0.5 * p->mass * dot(p->v, p->v);
        for (const struct body *q = b; q < p; q++)
            total.energy -= p->mass * q->mass * inverse_sqrt(separation(p, q, d));
        FOR_AXES(k) {
            int u = (k + 1) % 3, w = (k + 2) % 3;
            total.spin[k] += p->mass * (p->x[u] * p->v[w] - p->x[w] * p->v[u]);
        }
    }
    return total;
}

static int near(double a, double b, double tolerance)
{
    return a - b < tolerance && b - a < tolerance;
}

int main(void)
{
    struct body bodies[BODIES];
    double d[3];

    memcpy(bodies, initial, sizeof bodies);
    struct invariants before = measure(bodies, BODIES);
    simulate(bodies, BODIES, STEPS, 0.01);
    struct invariants after = measure(bodies, BODIES);
    int ok = near(before.energy, after.energy, 1e-8) && separation(&bodies[2], &initial[2], d) > 1;
    FOR_AXES(k)
        ok &= near(before.spin[k], after.spin[k], 1e-12);
    simulate(bodies, BODIES, STEPS, -0.01);
    for (int i = 0; i < BODIES; i++)
        ok &= separation(&bodies[i], &initial[i], d) < 1e-18;
    printf("energy %.7f %s\n", after.energy, ok ? "ok" : "FAILED");
    return !ok;
}
