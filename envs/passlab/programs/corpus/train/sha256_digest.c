/* Streaming SHA-256 with sixteen rounds unrolled per loop iteration.
 * Checks two known digests and that chunked input matches one-shot input. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    uint32_t state[8];
    uint64_t length;
    uint8_t block[64];
} Sha256;

static uint32_t round_constant[64];
static uint32_t initial_state[8];

/* First 32 fractional bits of the square or cube root of p, by Newton's method. */
static uint32_t root_fraction(int p, int degree)
{
    double x = p;
    for (int i = 0; i < 40; i++)
        x = ((degree - 1) * x + p / (degree == 2 ? x : x * x)) / degree;
    return (uint32_t)((x - (int)x) * 4294967296.0);
}

static void derive_constants(void)
{
    for (int p = 2, found = 0; found < 64; p++) {
        int d = 2;
        while (p % d != 0)
            d++;
        if (d != p)
            continue;
        if (found < 8)
            initial_state[found] = root_fraction(p, 2);
        round_constant[found++] = root_fraction(p, 3);
    }
}

#define ROTR(x, n) ((x) >> (n) | (x) << (32 - (n)))
#define ROUND(a, b, c, d, e, f, g, h, k)                           \
    do {                                                           \
        h += (ROTR(e, 6) ^ ROTR(e, 11) ^ ROTR(e, 25)) +            \
             ((e & f) ^ (~e & g)) + round_constant[k] + w[k];      \
        d += h;                                                    \
        h += (ROTR(a, 2) ^ ROTR(a, 13) ^ ROTR(a, 22)) +            \
             ((a & b) ^ (a & c) ^ (b & c));                        \
    } while (0)
#define EIGHT_ROUNDS(k)                       \
    ROUND(a, b, c, d, e, f, g, h, (k) + 0);   \
    ROUND(h, a, b, c, d, e, f, g, (k) + 1);   \
    ROUND(g, h, a, b, c, d, e, f, (k) + 2);   \
    ROUND(f, g, h, a, b, c, d, e, (k) + 3);   \
    ROUND(e, f, g, h, a, b, c, d, (k) + 4);   \
    ROUND(d, e, f, g, h, a, b, c, (k) + 5);   \
    ROUND(c, d, e, f, g, h, a, b, (k) + 6);   \
    ROUND(b, c, d, e, f, g, h, a, (k) + 7)

static void compress(uint32_t *s, const uint8_t *p)
{
    uint32_t w[64];
    uint32_t a = s[0], b = s[1], c = s[2], d = s[3];
    uint32_t e = s[4], f = s[5], g = s[6], h = s[7];

    for (int i = 0; i < 16; i++, p += 4)
        w[i] = (uint32_t)p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3];
    for (int i = 16; i < 64; i++) {
        uint32_t x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + w[i - 7] + (ROTR(x, 7) ^ ROTR(x, 18) ^ x >> 3) +
               (ROTR(y, 17) ^ ROTR(y, 19) ^ y >> 10);
    }
    for (int i = 0; i < 64; i += 16) {
        EIGHT_ROUNDS(i);
        EIGHT_ROUNDS(i + 8);
    }
    s[0] += a; s[1] += b; s[2] += c; s[3] += d;
    s[4] += e; s[5] += f; s[6] += g; s[7] += h;
}

void sha256_init(Sha256 *ctx)
{
    memcpy(ctx->state, initial_state, sizeof ctx->state);
    ctx->length = 0;
}

void sha256_update(Sha256 *ctx, const void *data, size_t size)
{
    const uint8_t *p = data;
    while (size > 0) {
        size_t used = ctx->length % 64;
        size_t take = size < 64 - used ? size : 64 - used;
        memcpy(ctx->block + used, p, take);
        ctx->length += take;
        p += take;
        size -= take;
        if (used + take == 64)
            compress(ctx->state, ctx->block);
    }
}

void sha256_final(Sha256 *ctx, char hex[65])
{
    uint64_t bits = ctx->length * 8;
    sha256_update(ctx, "\x80", 1);
    while (ctx->length % 64 != 56)
        sha256_update(ctx, "", 1);
    for (int shift = 56; shift >= 0; shift -= 8) {
        uint8_t byte = (uint8_t)(bits >> shift);
        sha256_update(ctx, &byte, 1);
    }
    for (int i = 0; i < 64; i++)
        hex[i] = "0123456789abcdef"[ctx->state[i / 8] >> (28 - i % 8 * 4) & 15];
    hex[64] = '\0';
}

static void digest(const char *data, size_t size, size_t chunk, char hex[65])
{
    Sha256 ctx;
    sha256_init(&ctx);
    for (size_t at = 0; at < size; at += chunk)
        sha256_update(&ctx, data + at, size - at < chunk ? size - at : chunk);
    sha256_final(&ctx, hex);
}

int main(void)
{
    char hex[65], other[65], data[700];
    int failures = 0;

    derive_constants();
    digest("", 0, 1, hex);
    failures += !!strcmp(hex, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    digest("abc", 3, 3, hex);
    failures += !!strcmp(hex, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i * i % 127);
    digest(data, sizeof data, sizeof data, hex);
    for (size_t chunk = 1; chunk < 100; chunk += 13) {
        digest(data, sizeof data, chunk, other);
        failures += !!strcmp(hex, other);
    }
    printf("sha256 %s failures %d\n", hex, failures);
    return failures != 0;
}
