/* LZW compression with a trie dictionary and packed 12-bit codes.
 * Checks that generated text shrinks and survives a round trip. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CODES = 4096, TEXT_SIZE = 20000 };

static uint16_t parent[CODES], child[CODES], sibling[CODES];
static uint8_t suffix[CODES];

static void put_code(uint8_t *out, size_t index, unsigned code)
{
    uint8_t *p = out + index * 3 / 2;
    if (index & 1) {
        p[0] |= code >> 8;
        p[1] = code & 0xff;
    } else {
        p[0] = code >> 4;
        p[1] = (code & 15) << 4;
    }
}

static unsigned get_code(const uint8_t *in, size_t index)
{
    const uint8_t *p = in + index * 3 / 2;
    return index & 1 ? (p[0] & 15) << 8 | p[1] : p[0] << 4 | p[1] >> 4;
}

size_t lzw_encode(const uint8_t *in, size_t size, uint8_t *out)
{
    size_t count = 0;
    unsigned next = 256;
    if (size == 0)
        return 0;
    memset(child, 0, sizeof child);
    unsigned current = in[0];
    for (size_t i = 1; i < size; i++) {
        unsigned node = child[current];
        while (node && suffix[node] != in[i])
            node = sibling[node];
        if (node) {
            current = node;
            continue;
        }
        put_code(out, count++, current);
        if (next < CODES) {
            suffix[next] = in[i];
            sibling[next] = child[current];
            child[current] = next++;
        }
        current = in[i];
    }
    put_code(out, count++, current);
    return count;
}

static uint8_t *expand(unsigned code, uint8_t *out)
{
    if (code >= 256)
        out = expand(parent[code], out);
    *out = code >= 256 ? suffix[code] : code;
    return out + 1;
}

long lzw_decode(const uint8_t *in, size_t count, uint8_t *out)
{
    uint8_t *end = out, first = 0;
    unsigned next = 256, previous = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned code = get_code(in, i);
        uint8_t *start = end;
        if (code < next) {
            end = expand(code, end);
        } else if (code == next && i > 0) {
            end = expand(previous, end);
            *end++ = first;
        } else {
            return -1;
        }
        first = *start;
        if (i > 0 && next < CODES) {
            parent[next] = previous;
            suffix[next++] = first;
        }
        previous = code;
    }
    return end - out;
}

int main(void)
{
    static const char *const words[] = {"aaaaaaa", "river ", "stone ", "the ", "under ",
                                        "bridge. ", "a ", "flows "};
    uint8_t *text = malloc(TEXT_SIZE), *back = malloc(TEXT_SIZE);
    uint8_t *packed = malloc(TEXT_SIZE * 2);
    uint32_t seed = 1;
    int status = 1;

    if (!text || !back || !packed)
        goto done;
    for (size_t n = 0; n < TEXT_SIZE; seed = seed * 69069u + 1)
        for (const char *w = words[seed >> 29]; *w && n < TEXT_SIZE; w++)
            text[n++] = (uint8_t)*w;
    size_t count = lzw_encode(text, TEXT_SIZE, packed);
    printf("lzw: %d bytes in %zu codes\n", TEXT_SIZE, count);
    if (count * 3 > TEXT_SIZE || lzw_decode(packed, count, back) != TEXT_SIZE)
        goto done;
    status = memcmp(text, back, TEXT_SIZE) != 0;
done:
    free(packed);
    free(back);
    free(text);
    return status;
}
