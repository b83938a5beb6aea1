/* SipHash-2-4, a keyed 64-bit hash, with its rounds unrolled.
 * Checks two known answers and that one flipped input bit flips about half the output. */
#include <inttypes.h>
#include <stdio.h>

#define ROTL(x, n) ((x) << (n) | (x) >> (64 - (n)))
#define HALF(a, b, c, d, s, t) \
    a += b;                    \
    c += d;                    \
    b = ROTL(b, s) ^ a;        \
    d = ROTL(d, t) ^ c;        \
    a = ROTL(a, 32)
#define SIP_ROUND(v)                            \
    do {                                        \
        HALF(v[0], v[1], v[2], v[3], 13, 16);   \
        HALF(v[2], v[1], v[0], v[3], 17, 21);   \
    } while (0)

static inline uint64_t read_le64(const uint8_t *p)
{
    return (uint64_t)p[0] | (uint64_t)p[1] << 8 | (uint64_t)p[2] << 16 |
           (uint64_t)p[3] << 24 | (uint64_t)p[4] << 32 | (uint64_t)p[5] << 40 |
           (uint64_t)p[6] << 48 | (uint64_t)p[7] << 56;
}

uint64_t keyed_hash(const uint8_t key[16], const uint8_t *data, size_t size)
{
    const uint64_t low = read_le64(key), high = read_le64(key + 8);
    uint64_t v[4] = {low ^ UINT64_C(0x736f6d6570736575), high ^ UINT64_C(0x646f72616e646f6d),
                     low ^ UINT64_C(0x6c7967656e657261), high ^ UINT64_C(0x7465646279746573)};
    uint64_t last = (uint64_t)size << 56;

    for (; size >= 8; size -= 8, data += 8) {
        uint64_t word = read_le64(data);
        v[3] ^= word;
        SIP_ROUND(v);
        SIP_ROUND(v);
        v[0] ^= word;
    }
    while (size--)
        last |= (uint64_t)data[size] << (8 * size);
    v[3] ^= last;
    SIP_ROUND(v);
    SIP_ROUND(v);
    v[0] ^= last;
    v[2] ^= 0xff;
    SIP_ROUND(v);
    SIP_ROUND(v);
    SIP_ROUND(v);
    SIP_ROUND(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static int bits_set(uint64_t x)
{
    int n = 0;
    for (; x; x &= x - 1)
        n++;
    return n;
}

/* Mean number of output bits that change per input bit, in hundredths. */
static long avalanche(const uint8_t *key, uint8_t *data, size_t size)
{
    uint64_t base = keyed_hash(key, data, size);
    long flipped = 0;
    for (size_t bit = 0; bit < size * 8; bit++) {
        data[bit / 8] ^= 1u << bit % 8;
        flipped += bits_set(base ^ keyed_hash(key, data, size));
        data[bit / 8] ^= 1u << bit % 8;
    }
    return flipped * 100 / (long)(size * 8);
}

int main(void)
{
    uint8_t key[16], message[48];
    for (int i = 0; i < 48; i++) {
        message[i] = (uint8_t)i;
        if (i < 16)
            key[i] = (uint8_t)i;
    }
    uint64_t tag = keyed_hash(key, message, 15);
    int ok = tag == UINT64_C(0xa129ca6149be45e5) &&
             keyed_hash(key, message, 0) == UINT64_C(0x726fdb47dd0e0e31);
    for (size_t size = 9; size <= sizeof message; size += 3) {
        long mean = avalanche(key, message, size);
        if (mean < 3000 || mean > 3400)
            ok = 0;
    }
    printf("tag %016" PRIx64 " %s\n", tag, ok ? "ok" : "FAILED");
    return !ok;
}
