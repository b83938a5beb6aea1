/* The ChaCha20 stream cipher with ten rounds unrolled per loop iteration.
 * Checks the all-zero key's known keystream, a round trip in pieces and seeking. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct chacha {
    uint32_t input[16];
    uint8_t keystream[64];
    unsigned used;
};

#define MIX(a, b, d, n)  \
    x[a] += x[b];        \
    x[d] ^= x[a];        \
    x[d] = x[d] << n | x[d] >> (32 - n)
#define QUARTER(a, b, c, d) \
    MIX(a, b, d, 16);       \
    MIX(c, d, b, 12);       \
    MIX(a, b, d, 8);        \
    MIX(c, d, b, 7)
#define DOUBLE_ROUND()          \
    do {                        \
        QUARTER(0, 4, 8, 12);   \
        QUARTER(1, 5, 9, 13);   \
        QUARTER(2, 6, 10, 14);  \
        QUARTER(3, 7, 11, 15);  \
        QUARTER(0, 5, 10, 15);  \
        QUARTER(1, 6, 11, 12);  \
        QUARTER(2, 7, 8, 13);   \
        QUARTER(3, 4, 9, 14);   \
    } while (0)

static void load_words(uint32_t *words, const uint8_t *bytes, int count)
{
    for (int i = 0; i < count; i++) {
        words[i] = 0;
        for (int k = 3; k >= 0; k--)
            words[i] = words[i] << 8 | bytes[4 * i + k];
    }
}

static void refill(struct chacha *c)
{
    uint32_t x[16];
    memcpy(x, c->input, sizeof x);
    for (int round = 0; round < 20; round += 10) {
        DOUBLE_ROUND();
        DOUBLE_ROUND();
        DOUBLE_ROUND();
        DOUBLE_ROUND();
        DOUBLE_ROUND();
    }
    for (int i = 0; i < 64; i++)
        c->keystream[i] = (uint8_t)((x[i / 4] + c->input[i / 4]) >> i % 4 * 8);
    c->input[12]++;
    c->used = 0;
}

void chacha_seek(struct chacha *c, size_t position)
{
    c->input[12] = (uint32_t)(position / 64);
    refill(c);
    c->used = position % 64;
}

void chacha_init(struct chacha *c, const uint8_t key[32], const uint8_t nonce[12])
{
    load_words(c->input, (const uint8_t *)"expand 32-byte k", 4);
    load_words(c->input + 4, key, 8);
    load_words(c->input + 13, nonce, 3);
    chacha_seek(c, 0);
}

void chacha_xor(struct chacha *c, uint8_t *data, size_t size)
{
    while (size--) {
        if (c->used == sizeof c->keystream)
            refill(c);
        *data++ ^= c->keystream[c->used++];
    }
}

int main(void)
{
    static const uint8_t known[] = {0x76, 0xb8, 0xe0, 0xad, 0xa0, 0xf1, 0x3d, 0x90,
                                    0x40, 0x5d, 0x6a, 0xe5, 0x53, 0x86, 0xbd, 0x28};
    uint8_t key[32] = {0}, nonce[12] = {0}, plain[500] = {0}, work[500];
    struct chacha c;

    chacha_init(&c, key, nonce);
    chacha_xor(&c, plain, sizeof plain);
    int ok = memcmp(plain, known, sizeof known) == 0;

    memcpy(key, plain + 100, sizeof key);
    nonce[7] = 0x4a;
    memcpy(work, plain, sizeof work);
    chacha_init(&c, key, nonce);
    chacha_xor(&c, work, sizeof work);
    ok &= memcmp(work, plain, sizeof work) != 0;
    printf("ciphertext ends %02x%02x%02x\n", work[497], work[498], work[499]);
    for (int at = 450; at >= 0; at -= 50) {
        chacha_seek(&c, at);
        chacha_xor(&c, work + at, 50);
    }
    ok &= memcmp(work, plain, sizeof work) == 0;
    return !ok;
}
