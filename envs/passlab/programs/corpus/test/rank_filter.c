/* 3x3 erosion, median and dilation of an image with an unrolled sorting network.
 * Checks every pixel against a counting method and that the median removes speckle noise. */
#include <stdint.h>
#include <stdio.h>

#define WIDTH 24
#define HEIGHT 16

typedef struct {
    uint8_t pixel[HEIGHT][WIDTH];
} Image;

static inline int clamp(int v, int limit)
{
    return v < 0 ? 0 : v >= limit ? limit - 1 : v;
}

static uint8_t sample(const Image *im, int x, int y)
{
    return im->pixel[clamp(y, HEIGHT)][clamp(x, WIDTH)];
}

#define ORDER(i, j)            \
    do {                       \
        if (w[i] > w[j]) {     \
            uint8_t t = w[i];  \
            w[i] = w[j];       \
            w[j] = t;          \
        }                      \
    } while (0)
#define ORDER3(i, j, k) ORDER(i, j); ORDER(j, k); ORDER(i, j)

static void sort_nine(uint8_t *w)
{
    ORDER3(0, 1, 2); ORDER3(3, 4, 5); ORDER3(6, 7, 8);
    ORDER3(0, 3, 6); ORDER3(1, 4, 7); ORDER3(2, 5, 8);
    ORDER(1, 3); ORDER(5, 7); ORDER(2, 6); ORDER(4, 6);
    ORDER(2, 4); ORDER(2, 3); ORDER(5, 6);
}

#define GATHER_ROW(at, dy)                 \
    w[at] = sample(in, x - 1, y + (dy));   \
    w[at + 1] = sample(in, x, y + (dy));   \
    w[at + 2] = sample(in, x + 1, y + (dy))

#define DEFINE_FILTER(name, rank)                  \
    void name(const Image *in, Image *out)         \
    {                                              \
        for (int y = 0; y < HEIGHT; y++) {         \
            for (int x = 0; x < WIDTH; x++) {      \
                uint8_t w[9];                      \
                GATHER_ROW(0, -1);                 \
                GATHER_ROW(3, 0);                  \
                GATHER_ROW(6, 1);                  \
                sort_nine(w);                      \
                out->pixel[y][x] = w[rank];        \
            }                                      \
        }                                          \
    }

DEFINE_FILTER(erode, 0)
DEFINE_FILTER(median, 4)
DEFINE_FILTER(dilate, 8)

static int misranked(const Image *in, const Image *out, int rank)
{
    int wrong = 0;
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            int below = 0, not_above = 0;
            for (int k = 0; k < 9; k++) {
                int v = sample(in, x + k % 3 - 1, y + k / 3 - 1);
                below += v < out->pixel[y][x];
                not_above += v <= out->pixel[y][x];
            }
            wrong += below > rank || not_above <= rank;
        }
    }
    return wrong;
}

static long squared_error(const Image *a, const Image *b)
{
    long sum = 0;
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            int d = a->pixel[y][x] - b->pixel[y][x];
            sum += d * d;
        }
    }
    return sum;
}

int main(void)
{
    Image clean, noisy, out;
    unsigned lfsr = 0xace1;

    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            for (int i = 0; i < 7; i++)
                lfsr = lfsr >> 1 ^ (lfsr & 1 ? 0xb400 : 0);
            clean.pixel[y][x] = (uint8_t)(60 + 3 * x + 4 * y);
            noisy.pixel[y][x] = lfsr % 11 ? clean.pixel[y][x] : lfsr & 16 ? 255 : 0;
        }
    }
    erode(&noisy, &out);
    int wrong = misranked(&noisy, &out, 0);
    dilate(&noisy, &out);
    wrong += misranked(&noisy, &out, 8);
    median(&noisy, &out);
    wrong += misranked(&noisy, &out, 4);
    long before = squared_error(&clean, &noisy), after = squared_error(&clean, &out);
    printf("error %ld -> %ld, %d misranked\n", before, after, wrong);
    return wrong || after * 20 > before;
}
