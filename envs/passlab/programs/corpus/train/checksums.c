/* CRC-32 (bitwise and sliced by four), Adler-32 and MurmurHash3.
 * Checks known answers, agreement of the two CRCs and detection of flipped bits. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define POLYNOMIAL 0xedb88320u

static uint32_t slice[4][256];

static uint32_t crc_step(uint32_t crc)
{
    for (int bit = 0; bit < 8; bit++)
        crc = crc >> 1 ^ (POLYNOMIAL & -(crc & 1));
    return crc;
}

static uint32_t load32(const uint8_t *p)
{
    return p[0] | p[1] << 8 | p[2] << 16 | (uint32_t)p[3] << 24;
}

uint32_t crc32_bitwise(const uint8_t *p, size_t n)
{
    uint32_t crc = ~0u;
    while (n--)
        crc = crc_step(crc ^ *p++);
    return ~crc;
}

uint32_t crc32_sliced(const uint8_t *p, size_t n)
{
    static int ready;
    uint32_t crc = ~0u;
    if (!ready) {
        for (int k = 0; k < 4; k++)
            for (uint32_t i = 0; i < 256; i++)
                slice[k][i] = crc_step(k ? slice[k - 1][i] : i);
        ready = 1;
    }
    for (; n >= 4; n -= 4, p += 4) {
        crc ^= load32(p);
        crc = slice[3][crc & 255] ^ slice[2][crc >> 8 & 255] ^ slice[1][crc >> 16 & 255] ^
              slice[0][crc >> 24];
    }
    while (n--)
        crc = crc >> 8 ^ slice[0][(crc ^ *p++) & 255];
    return ~crc;
}

uint32_t adler_sum(const uint8_t *p, size_t n)
{
    uint32_t a = 1, b = 0;
    while (n) {
        size_t run = n < 4096 ? n : 4096;
        for (n -= run; run; run--)
            b += a += *p++;
        a %= 65521;
        b %= 65521;
    }
    return b << 16 | a;
}

static uint32_t murmur_mix(uint32_t k)
{
    k *= 0xcc9e2d51u;
    return (k << 15 | k >> 17) * 0x1b873593u;
}

uint32_t murmur3(const uint8_t *p, size_t n)
{
    uint32_t h = 0, tail = 0;
    for (size_t blocks = n / 4; blocks; blocks--, p += 4) {
        h ^= murmur_mix(load32(p));
        h = (h << 13 | h >> 19) * 5 + 0xe6546b64u;
    }
    switch (n & 3) {
    case 3: tail |= p[2] << 16; /* fall through */
    case 2: tail |= p[1] << 8;  /* fall through */
    case 1: h ^= murmur_mix(tail | p[0]);
    }
    h ^= (uint32_t)n;
    h = (h ^ h >> 16) * 0x85ebca6bu;
    h = (h ^ h >> 13) * 0xc2b2ae35u;
    return h ^ h >> 16;
}

static const struct {
    uint32_t (*sum)(const uint8_t *, size_t);
    const char *text;
    uint32_t answer;
} algorithms[] = {
    {crc32_sliced, "123456789", 0xcbf43926u},
    {adler_sum, "Wikipedia", 0x11e60398u},
    {murmur3, "hello", 0x248bfa47u},
};

int main(void)
{
    uint8_t data[131];
    int errors = 0;

    for (size_t i = 0; i < sizeof data; i++) {
        data[i] = (uint8_t)(i * 73 + 11);
        errors += crc32_bitwise(data, i) != crc32_sliced(data, i);
    }
    for (int k = 0; k < 3; k++) {
        const char *text = algorithms[k].text;
        uint32_t clean = algorithms[k].sum(data, sizeof data);
        errors += algorithms[k].sum((const uint8_t *)text, strlen(text)) != algorithms[k].answer;
        for (size_t i = 0; i < sizeof data; i++) {
            data[i] ^= 0x10;
            errors += algorithms[k].sum(data, sizeof data) == clean;
            data[i] ^= 0x10;
        }
        printf("%08lx ", (unsigned long)clean);
    }
    printf("errors %d\n", errors);
    return errors != 0;
}
