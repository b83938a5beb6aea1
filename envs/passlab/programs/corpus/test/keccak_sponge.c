/* SHA3-256 and SHAKE128 on the Keccak-f[1600] permutation, unrolled two rounds at a time.
 * Checks known digests and that squeezing in pieces matches squeezing at once. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

struct sponge {
    uint64_t lane[25];
    unsigned rate, offset;
};

static inline uint64_t rotate(uint64_t x, unsigned n)
{
    return x << n | x >> (-n & 63);
}

#define EACH_OF_FIVE(STEP) STEP(0) STEP(1) STEP(2) STEP(3) STEP(4)
#define PARITY(x) c[x] = a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20];
#define MOVE(x, y) \
    b[y + 5 * ((2 * x + 3 * y) % 5)] = rotate(a[x + 5 * y] ^ d, shift[x + 5 * y]);
#define SCATTER(x)                                     \
    d = c[(x + 4) % 5] ^ rotate(c[(x + 1) % 5], 1);    \
    MOVE(x, 0) MOVE(x, 1) MOVE(x, 2) MOVE(x, 3) MOVE(x, 4)
#define CHI(x, y) \
    a[x + 5 * y] = b[x + 5 * y] ^ (~b[(x + 1) % 5 + 5 * y] & b[(x + 2) % 5 + 5 * y]);
#define CHI_ROW(y) CHI(0, y) CHI(1, y) CHI(2, y) CHI(3, y) CHI(4, y)
#define ROUND()                          \
    do {                                 \
        EACH_OF_FIVE(PARITY)             \
        EACH_OF_FIVE(SCATTER)            \
        EACH_OF_FIVE(CHI_ROW)            \
        a[0] ^= next_constant(&lfsr);    \
    } while (0)

static uint64_t next_constant(unsigned *lfsr)
{
    uint64_t constant = 0;
    for (int j = 0; j < 7; j++) {
        constant |= (uint64_t)(*lfsr & 1) << ((1 << j) - 1);
        *lfsr = *lfsr << 1 ^ (*lfsr & 0x80 ? 0x171 : 0);
    }
    return constant;
}

static void permute(uint64_t *a)
{
    unsigned char shift[25] = {0};
    unsigned lfsr = 1;

    for (int t = 1, x = 1, y = 0; t <= 24; t++) {
        int next = (2 * x + 3 * y) % 5;
        shift[x + 5 * y] = t * (t + 1) / 2 % 64;
        x = y;
        y = next;
    }
    for (int round = 0; round < 24; round += 2) {
        uint64_t b[25], c[5], d;
        ROUND();
        ROUND();
    }
}

static void xor_byte(struct sponge *s, unsigned at, uint8_t byte)
{
    s->lane[at / 8] ^= (uint64_t)byte << at % 8 * 8;
}

void sponge_absorb(struct sponge *s, unsigned rate, uint8_t domain, const char *text)
{
    memset(s, 0, sizeof *s);
    s->rate = rate;
    for (; *text; text++) {
        xor_byte(s, s->offset, (uint8_t)*text);
        if (++s->offset == rate) {
            permute(s->lane);
            s->offset = 0;
        }
    }
    xor_byte(s, s->offset, domain);
    xor_byte(s, rate - 1, 0x80);
    s->offset = rate;
}

void sponge_squeeze(struct sponge *s, uint8_t *out, size_t size)
{
    for (; size; size--, s->offset++) {
        if (s->offset == s->rate) {
            permute(s->lane);
            s->offset = 0;
        }
        *out++ = (uint8_t)(s->lane[s->offset / 8] >> s->offset % 8 * 8);
    }
}

static int starts_with(unsigned rate, uint8_t domain, const char *text, const char *expected)
{
    struct sponge s;
    sponge_absorb(&s, rate, domain, text);
    for (; *expected; expected += 2) {
        uint8_t byte;
        char hex[3];
        sponge_squeeze(&s, &byte, 1);
        sprintf(hex, "%02x", byte);
        if (strncmp(hex, expected, 2) != 0)
            return 0;
    }
    return 1;
}

int main(void)
{
    struct sponge first, second;
    uint8_t whole[400], pieces[400];
    char text[300] = {0};

    int passed = starts_with(136, 0x06, "", "a7ffc6f8bf1ed76651c14756a061d662");
    passed += starts_with(136, 0x06, "abc", "3a985da74fe225b2045c172d6bd390bd");
    passed += starts_with(168, 0x1f, "", "7f9c2ba4e88f827d616045507605853e");
    memset(text, 'k', sizeof text - 1);
    sponge_absorb(&first, 168, 0x1f, text);
    second = first;
    sponge_squeeze(&first, whole, sizeof whole);
    for (size_t at = 0; at < sizeof pieces; at += 25)
        sponge_squeeze(&second, pieces + at, 25);
    passed += memcmp(whole, pieces, sizeof whole) == 0;
    printf("keccak: %d of 4, last byte %02x\n", passed, whole[399]);
    return passed != 4;
}
