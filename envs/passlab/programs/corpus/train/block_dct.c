/* An 8x8 fixed-point DCT with unrolled butterflies, quantisation and a zigzag scan.
 * Checks the transform against a floating-point matrix product and bounds the coding error. */
#include <stdio.h>
#include <stdlib.h>

/* Ck is cos(k * pi / 16) / 2, scaled by 4096. */
enum { C1 = 2009, C2 = 1892, C3 = 1703, C4 = 1448, C5 = 1138, C6 = 784, C7 = 400 };

#define DESCALE(x, n) (((x) + ((x) < 0 ? -(1 << ((n) - 1)) : 1 << ((n) - 1))) / (1 << (n)))
#define ODD_PART(r, a, b, c, d)                  \
    r[0] = C1 * a + C3 * b + C5 * c + C7 * d;    \
    r[1] = C3 * a - C7 * b - C1 * c - C5 * d;    \
    r[2] = C5 * a - C1 * b + C7 * c + C3 * d;    \
    r[3] = C7 * a - C5 * b + C3 * c - C1 * d

#define FORWARD(p, s, n)                                                     \
    do {                                                                     \
        int s0 = p[0] + p[7 * s], d0 = p[0] - p[7 * s];                      \
        int s1 = p[s] + p[6 * s], d1 = p[s] - p[6 * s];                      \
        int s2 = p[2 * s] + p[5 * s], d2 = p[2 * s] - p[5 * s];              \
        int s3 = p[3 * s] + p[4 * s], d3 = p[3 * s] - p[4 * s];              \
        int even[4], odd[4];                                                 \
        even[0] = C4 * (s0 + s1 + s2 + s3);                                  \
        even[1] = C2 * (s0 - s3) + C6 * (s1 - s2);                           \
        even[2] = C4 * (s0 - s1 - s2 + s3);                                  \
        even[3] = C6 * (s0 - s3) - C2 * (s1 - s2);                           \
        ODD_PART(odd, d0, d1, d2, d3);                                       \
        for (int k = 0; k < 4; k++) {                                        \
            p[2 * k * s] = DESCALE(even[k], n);                              \
            p[(2 * k + 1) * s] = DESCALE(odd[k], n);                         \
        }                                                                    \
    } while (0)

#define INVERSE(p, s, n)                                                     \
    do {                                                                     \
        int a = C4 * (p[0] + p[4 * s]), b = C4 * (p[0] - p[4 * s]);          \
        int c = C2 * p[2 * s] + C6 * p[6 * s];                               \
        int d = C6 * p[2 * s] - C2 * p[6 * s];                               \
        int even[4] = {a + c, b + d, b - d, a - c}, odd[4];                  \
        ODD_PART(odd, p[s], p[3 * s], p[5 * s], p[7 * s]);                   \
        for (int k = 0; k < 4; k++) {                                        \
            p[k * s] = DESCALE(even[k] + odd[k], n);                         \
            p[(7 - k) * s] = DESCALE(even[k] - odd[k], n);                   \
        }                                                                    \
    } while (0)

void dct_forward(int block[64])
{
    for (int *row = block; row < block + 64; row += 8)
        FORWARD(row, 1, 9);
    for (int *column = block; column < block + 8; column++)
        FORWARD(column, 8, 15);
}

void dct_inverse(int block[64])
{
    for (int *column = block; column < block + 8; column++)
        INVERSE(column, 8, 9);
    for (int *row = block; row < block + 64; row += 8)
        INVERSE(row, 1, 15);
}

/* Quantises in place and returns the length of the zigzag scan without its trailing zeros. */
static int quantise(int block[64])
{
    int length = 0, index = 0;
    for (int diagonal = 0; diagonal < 15; diagonal++) {
        for (int i = 0; i <= diagonal; i++) {
            int y = diagonal & 1 ? i : diagonal - i, x = diagonal - y, step = 2 + diagonal;
            if (x > 7 || y > 7)
                continue;
            int *c = &block[y * 8 + x];
            *c = (*c + (*c < 0 ? -step : step) / 2) / step * step;
            index++;
            if (*c)
                length = index;
        }
    }
    return length;
}

static double basis(int frequency, int position)
{
    double previous = 0.98078528040323, current = 1;
    if (frequency == 0)
        return 0.35355339059327;
    for (int k = frequency * (2 * position + 1) % 32; k > 0; k--) {
        double next = 2 * 0.98078528040323 * current - previous;
        previous = current;
        current = next;
    }
    return current / 2;
}

int main(void)
{
    int off = 0, worst = 0, kept = 0;
    for (int tile = 0; tile < 3; tile++) {
        int pixels[64], block[64];
        for (int i = 0; i < 64; i++)
            block[i] = pixels[i] = i % 8 * (9 + tile) - i / 8 * 11 + i * i * tile % 13;
        dct_forward(block);
        for (int f = 0; f < 64; f++) {
            double error = block[f];
            for (int i = 0; i < 64; i++)
                error -= pixels[i] * basis(f / 8, i / 8) * basis(f % 8, i % 8);
            off += error < -1 || error > 1;
        }
        kept += quantise(block);
        dct_inverse(block);
        for (int i = 0; i < 64; i++)
            if (abs(block[i] - pixels[i]) > worst)
                worst = abs(block[i] - pixels[i]);
    }
    printf("%d coefficients kept, worst error %d, %d off\n", kept, worst, off);
    return off || worst > 10;
}
