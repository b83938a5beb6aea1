/* Polynomial multiplication with an iterative radix-2 FFT.
 * Checks Parseval's identity and the product against schoolbook convolution. */
#include <stdio.h>

#define POINTS 128
#define TERMS (POINTS / 2)
#define PI 3.14159265358979323846

typedef struct {
    double re, im;
} Complex;

static Complex c_add(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
static Complex c_sub(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
static Complex c_scale(Complex a, double k) { return (Complex){a.re * k, a.im * k}; }

static Complex c_mul(Complex a, Complex b)
{
    return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* exp(i * angle) by its Taylor series. */
static Complex unit(double angle)
{
    Complex sum = {1, 0}, term = {1, 0};
    for (int k = 1; k < 30; k++) {
        term = c_mul(term, (Complex){0, angle / k});
        sum = c_add(sum, term);
    }
    return sum;
}

static void bit_reverse(Complex *x, unsigned n)
{
    for (unsigned i = 1, j = 0; i < n; i++) {
        unsigned bit = n >> 1;
        for (; j & bit; bit >>= 1)
            j ^= bit;
        j |= bit;
        if (i < j) {
            Complex t = x[i];
            x[i] = x[j];
            x[j] = t;
        }
    }
}

void fft(Complex *x, unsigned n, int inverse)
{
    bit_reverse(x, n);
    for (unsigned half = 1; half < n; half *= 2) {
        Complex step = unit((inverse ? PI : -PI) / half);
        for (Complex *lo = x; lo < x + n; lo += 2 * half) {
            Complex w = {1, 0};
            for (unsigned k = 0; k < half; k++) {
                Complex t = c_mul(w, lo[k + half]);
                lo[k + half] = c_sub(lo[k], t);
                lo[k] = c_add(lo[k], t);
                w = c_mul(w, step);
            }
        }
    }
    if (inverse)
        for (unsigned i = 0; i < n; i++)
            x[i] = c_scale(x[i], 1.0 / n);
}

static double energy(const Complex *x, unsigned n)
{
    double sum = 0;
    while (n--)
        sum += x[n].re * x[n].re + x[n].im * x[n].im;
    return sum;
}

static long nearest(double x)
{
    return (long)(x < 0 ? x - 0.5 : x + 0.5);
}

int main(void)
{
    static Complex a[POINTS], b[POINTS];
    long exact[POINTS] = {0};
    int p[TERMS], q[TERMS], bad = 0;

    for (int i = 0; i < TERMS; i++) {
        a[i].re = p[i] = i * i % 37 - 18;
        b[i].re = q[i] = i * 29 % 53 - 20;
    }
    for (int i = 0; i < TERMS; i++)
        for (int j = 0; j < TERMS; j++)
            exact[i + j] += p[i] * q[j];
    long before = nearest(energy(a, POINTS));
    fft(a, POINTS, 0);
    fft(b, POINTS, 0);
    bad += nearest(energy(a, POINTS)) != before * POINTS;
    for (int i = 0; i < POINTS; i++)
        a[i] = c_mul(a[i], b[i]);
    fft(a, POINTS, 1);
    for (int i = 0; i < POINTS; i++)
        bad += nearest(a[i].re) != exact[i] || nearest(a[i].im) != 0;
    printf("energy %ld, middle term %ld, bad %d\n", before, nearest(a[TERMS].re), bad);
    return bad != 0;
}
