/* A byte-at-a-time validating UTF-8 decoder that transcodes to UTF-16.
 * Checks round trips across the code space and the rejection of malformed sequences. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum status { COMPLETE, NEED_MORE, MALFORMED };

typedef struct {
    uint32_t code;
    uint8_t missing, low, high; /* low and high bound the next byte */
} Decoder;

static enum status begin(Decoder *d, uint8_t byte)
{
    d->low = 0x80;
    d->high = 0xbf;
    if (byte < 0x80) {
        d->code = byte;
        return COMPLETE;
    }
    if (byte < 0xc2 || byte > 0xf4)
        return MALFORMED;
    d->missing = byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
    d->code = byte & (0x3f >> d->missing);
    switch (byte) {
    case 0xe0: d->low = 0xa0; break;
    case 0xed: d->high = 0x9f; break;
    case 0xf0: d->low = 0x90; break;
    case 0xf4: d->high = 0x8f; break;
    }
    return NEED_MORE;
}

enum status utf8_feed(Decoder *d, uint8_t byte)
{
    if (d->missing == 0)
        return begin(d, byte);
    if (byte < d->low || byte > d->high) {
        d->missing = 0;
        return MALFORMED;
    }
    d->code = d->code << 6 | (byte & 0x3f);
    d->low = 0x80;
    d->high = 0xbf;
    return --d->missing ? NEED_MORE : COMPLETE;
}

int utf8_encode(uint32_t code, uint8_t *out)
{
    static const uint8_t lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    int size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (int i = size - 1; i > 0; i--, code >>= 6)
        out[i] = 0x80 | (code & 0x3f);
    out[0] = (uint8_t)(lead[size] | code);
    return size;
}

int utf8_to_utf16(const uint8_t *in, size_t size, uint16_t *out)
{
    Decoder d = {0, 0, 0, 0};
    int units = 0;
    for (size_t i = 0; i < size; i++) {
        enum status s = utf8_feed(&d, in[i]);
        if (s == MALFORMED)
            return -1;
        if (s == NEED_MORE)
            continue;
        if (d.code >= 0x10000) {
            out[units++] = (uint16_t)(0xd800 + ((d.code - 0x10000) >> 10));
            out[units++] = 0xdc00 | (d.code & 0x3ff);
        } else {
            out[units++] = (uint16_t)d.code;
        }
    }
    return d.missing ? -1 : units;
}

static int round_trips(uint32_t code)
{
    uint8_t bytes[4];
    uint16_t units[4];
    int n = utf8_to_utf16(bytes, utf8_encode(code, bytes), units);
    if (code >= 0xd800 && code <= 0xdfff)
        return n == -1;
    if (n == 2)
        return code == 0x10000u + (units[0] - 0xd800u) * 1024 + (units[1] - 0xdc00u);
    return n == 1 && units[0] == code;
}

int main(void)
{
    static const char *const malformed[] = {
        "\x80", "\xc0\xaf", "\xe0\x80\xaf", "\xf4\x90\x80\x80", "\xe2\x82", "\xc3(", "\xff", NULL};
    static const uint8_t sample[] = {'a', 0xe2, 0x82, 0xac, 0xf0, 0x9f, 0x98, 0x80};
    static const uint16_t expected[] = {'a', 0x20ac, 0xd83d, 0xde00};
    uint16_t units[8];
    int tried = 0, failed = utf8_to_utf16(sample, sizeof sample, units) != 4 ||
                            memcmp(units, expected, sizeof expected);

    for (uint32_t code = 0; code <= 0x10ffff; code += code < 0x900 ? 1 : 97, tried++)
        failed += !round_trips(code);
    for (const char *const *s = malformed; *s; s++)
        failed += utf8_to_utf16((const uint8_t *)*s, strlen(*s), units) != -1;
    printf("utf-8: %d code points, %d failed\n", tried, failed);
    return failed != 0;
}
