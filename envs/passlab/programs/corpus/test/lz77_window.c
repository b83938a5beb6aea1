/* Sliding-window LZ77 compression with hash chains and one flag bit per token.
 * Checks round trips of three kinds of data and that truncated input is refused. */
#include <stdio.h>
#include <string.h>

#define WINDOW 4096
#define MIN_MATCH 3
#define MAX_MATCH 18
#define BUCKETS 512
#define SIZE 6000
#define HASH(p) (((p)[0] * 961 + (p)[1] * 31 + (p)[2]) % BUCKETS)

typedef unsigned char byte;

struct finder {
    int newest[BUCKETS];
    int older[WINDOW];
};

struct match {
    int distance, length;
};

static struct match longest_match(const struct finder *f, const byte *in, int at, int size)
{
    struct match best = {0, 0};
    int limit = size - at < MAX_MATCH ? size - at : MAX_MATCH, tries = 16;
    if (limit < MIN_MATCH)
        return best;
    for (int c = f->newest[HASH(in + at)]; c >= 0 && at - c < WINDOW && tries--;
         c = f->older[c % WINDOW]) {
        int n = 0;
        while (n < limit && in[c + n] == in[at + n])
            n++;
        if (n > best.length)
            best = (struct match){at - c, n};
        if (n == limit)
            break;
    }
    return best;
}

int pack(const byte *in, int size, byte *out)
{
    static struct finder f;
    int written = 0, flags = 0;

    memset(f.newest, -1, sizeof f.newest);
    for (int at = 0, token = 0; at < size; token = (token + 1) & 7) {
        struct match m = longest_match(&f, in, at, size);
        if (token == 0)
            out[flags = written++] = 0;
        if (m.length >= MIN_MATCH) {
            out[flags] |= 1 << token;
            out[written++] = (byte)(m.distance >> 4);
            out[written++] = (byte)(m.distance << 4 | (m.length - MIN_MATCH));
        } else {
            out[written++] = in[at];
            m.length = 1;
        }
        for (; m.length--; at++) {
            if (at + MIN_MATCH <= size) {
                int *bucket = &f.newest[HASH(in + at)];
                f.older[at % WINDOW] = *bucket;
                *bucket = at;
            }
        }
    }
    return written;
}

int unpack(const byte *in, const byte *end, byte *out, int capacity)
{
    int size = 0;
    for (unsigned flags = 1; in < end; flags >>= 1) {
        if (flags == 1)
            flags = *in++ | 0x100;
        if (end - in < 1 + (int)(flags & 1) || size == capacity)
            return -1;
        if (flags & 1) {
            int distance = in[0] << 4 | in[1] >> 4, length = (in[1] & 15) + MIN_MATCH;
            if (distance == 0 || distance > size || length > capacity - size)
                return -1;
            for (in += 2; length--; size++)
                out[size] = out[size - distance];
        } else {
            out[size++] = *in++;
        }
    }
    return size;
}

int main(void)
{
    static byte data[SIZE], packed[SIZE + SIZE / 8 + 2], restored[SIZE];
    int sizes[3];
    unsigned noise = 5;

    for (int kind = 0; kind < 3; kind++) {
        for (int i = 0; i < SIZE; i++) {
            noise = noise * 22695477u + 1;
            data[i] = (byte)(kind == 0 ? i / 300u : kind == 1 ? 'a' + (noise >> 30) : noise >> 24);
        }
        int n = sizes[kind] = pack(data, SIZE, packed);
        if (unpack(packed, packed + n, restored, SIZE) != SIZE || memcmp(data, restored, SIZE))
            return 1;
        if (unpack(packed, packed + n - 1, restored, SIZE) == SIZE)
            return 2;
    }
    printf("runs %d, letters %d, noise %d\n", sizes[0], sizes[1], sizes[2]);
    return !(sizes[0] < sizes[1] && sizes[1] < SIZE / 2);
}
