/* Functions that were written after the search was finished, and that nothing was tuned on.
   "known:" is the length of the form in the comment, which is not proved to be the shortest. */
#include <stdbool.h>
#include <stdint.h>

#define BIT(x, i) (((x) >> (i)) & 1)

/* (x ^ y) < 0; known: 2 */
bool opposite_signs(int64_t x, int64_t y) {
    if (x < 0) return y >= 0;
    return y < 0;
}

/* x > y ? x - y : y - x; known: 4 */
uint16_t distance(uint16_t x, uint16_t y) {
    int difference = x - y;
    if (difference < 0) difference = -difference;
    return difference;
}

/* (x | (x - 1)) + 1 & x, compared with 0; known: 5 */
bool ones_are_contiguous(uint32_t x) {
    int runs = 0;
    for (int i = 0; i < 32; i++)
        if (BIT(x, i) && (i == 0 || !BIT(x, i - 1))) runs++;
    return runs <= 1;
}

/* x & ~(x << 1); known: 3 */
uint64_t starts_of_runs(uint64_t x) {
    uint64_t starts = 0;
    for (int i = 0; i < 64; i++)
        if (BIT(x, i) && (i == 0 || !BIT(x, i - 1))) starts |= 1ull << i;
    return starts;
}

/* (x - mask) & mask; known: 2 */
uint32_t next_subset(uint32_t x, uint32_t mask) {
    __builtin_assume((x & ~mask) == 0);
    for (int i = 0; i < 32; i++) {
        if (!BIT(mask, i)) continue;
        if (!BIT(x, i)) return x + (1u << i);
        x -= 1u << i;
    }
    return 0;
}

/* (x + size - 1) & -size; known: 4 */
uint8_t round_up(uint8_t x, uint8_t size) {
    __builtin_assume(size && !(size & (size - 1)));
    return (x + size - 1) / size * size;
}

/* (c & 15) + 9 * (c >> 6); known: 4 */
uint8_t hex_digit(uint8_t c) {
    if (c >= '0' && c <= '9') return c - '0';
    if (c >= 'a' && c <= 'f') return c - 'a' + 10;
    if (c >= 'A' && c <= 'F') return c - 'A' + 10;
    __builtin_unreachable();
}

/* ((x & 0x80808080) >> 7) * 255; known: 3 */
uint32_t negative_bytes(uint32_t x) {
    uint32_t mask = 0;
    for (int i = 0; i < 32; i += 8)
        if ((int8_t)(x >> i) < 0) mask |= 0xFFu << i;
    return mask;
}

/* 28 + (0x3BBEECC >> 2 * month & 3); known: 4 */
uint32_t days_in_month(uint32_t month) {
    __builtin_assume(month >= 1 && month <= 12);
    if (month == 2) return 28;
    if (month == 4 || month == 6 || month == 9 || month == 11) return 30;
    return 31;
}

/* x << (32 - bits) >> (32 - bits); known: 3 */
int32_t extend_sign(uint32_t x, uint32_t bits) {
    __builtin_assume(bits >= 1 && bits <= 32);
    for (uint32_t i = 1; i < 32; i++)
        if (i >= bits) x = (x & ~(1u << i)) | BIT(x, i - 1) << i;
    return x;
}

/* t = ~x; ((t & 0x7F7F7F7F) + 0x01010101) ^ (t & 0x80808080); known: 5 */
uint32_t negate_bytes(uint32_t x) {
    uint32_t result = 0;
    for (int i = 0; i < 32; i += 8) result |= (uint32_t)(uint8_t)(0 - (x >> i)) << i;
    return result;
}

/* (x & 0x80808080) * 0x00204081 >> 28; known: 3 */
uint32_t gather_signs(uint32_t x) {
    uint32_t signs = 0;
    for (int i = 0; i < 4; i++)
        if (BIT(x, 8 * i + 7)) signs |= 1u << i;
    return signs;
}
