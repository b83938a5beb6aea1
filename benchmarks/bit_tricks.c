/* Twenty-five functions of the kind that Hacker's Delight shortens, each written as plainly as it can be said.
   The number after "known:" is the length in LLVM instructions of the form that the synthesis literature uses
   (Gulwani et al., "Synthesis of Loop-free Programs"), or of a shorter one that select or a wider type allows. */
#include <stdbool.h>
#include <stdint.h>

#define BIT(x, i) (((x) >> (i)) & 1)
#define FOR_EACH_BIT(i) for (int i = 0; i < 32; i++)
#define LEADING_ZEROS(x, n) int n = 0; while (n < 32 && !BIT(x, 31 - n)) n++

/* known: 2 */
uint32_t clear_lowest_one(uint32_t x) {
    FOR_EACH_BIT(i) if (BIT(x, i)) return x - (1u << i);
    return 0;
}

/* known: 2 */
uint32_t clear_trailing_ones(uint32_t x) {
    for (int i = 0; i < 32 && BIT(x, i); i++) x -= 1u << i;
    return x;
}

/* known: 2 */
uint32_t lowest_one(uint32_t x) {
    FOR_EACH_BIT(i) if (BIT(x, i)) return 1u << i;
    return 0;
}

/* known: 2 */
uint32_t mask_through_lowest_one(uint32_t x) {
    uint32_t mask = 0;
    FOR_EACH_BIT(i) {
        mask += 1u << i;
        if (BIT(x, i)) break;
    }
    return mask;
}

/* known: 2 */
uint32_t set_trailing_zeros(uint32_t x) {
    for (int i = 0; i < 32 && !BIT(x, i); i++) x += 1u << i;
    return x;
}

/* known: 2 */
uint32_t set_lowest_zero(uint32_t x) {
    FOR_EACH_BIT(i) if (!BIT(x, i)) return x + (1u << i);
    return x;
}

/* known: 3 */
uint32_t lowest_zero(uint32_t x) {
    FOR_EACH_BIT(i) if (!BIT(x, i)) return 1u << i;
    return 0;
}

/* known: 3 */
uint32_t mask_of_trailing_zeros(uint32_t x) {
    uint32_t mask = 0;
    for (int i = 0; i < 32 && !BIT(x, i); i++) mask += 1u << i;
    return mask;
}

/* known: 3 */
int32_t absolute(int32_t x) {
    if (x < 0) return -x;
    return x;
}

/* known: 3 */
bool same_leading_zeros(uint32_t x, uint32_t y) {
    LEADING_ZEROS(x, m);
    LEADING_ZEROS(y, n);
    return m == n;
}

/* known: 3 */
bool fewer_leading_zeros(uint32_t x, uint32_t y) {
    LEADING_ZEROS(x, m);
    LEADING_ZEROS(y, n);
    return m < n;
}

/* known: 3 */
bool no_more_leading_zeros(uint32_t x, uint32_t y) {
    LEADING_ZEROS(x, m);
    LEADING_ZEROS(y, n);
    return m <= n;
}

/* known: 4 */
int32_t sign(int32_t x) {
    if (x > 0) return 1;
    if (x < 0) return -1;
    return 0;
}

/* known: 4 */
uint32_t average_down(uint32_t x, uint32_t y) {
    return ((uint64_t)x + y) / 2;
}

/* known: 4 */
uint32_t average_up(uint32_t x, uint32_t y) {
    return ((uint64_t)x + y + 1) / 2;
}

/* known: 2 */
uint32_t maximum(uint32_t x, uint32_t y) {
    if (x > y) return x;
    return y;
}

/* known: 4 */
uint32_t clear_lowest_run(uint32_t x) {
    bool started = false;
    FOR_EACH_BIT(i) {
        if (BIT(x, i)) {
            started = true;
            x -= 1u << i;
        } else if (started) {
            break;
        }
    }
    return x;
}

/* known: 3 */
bool is_power_of_two(uint32_t x) {
    FOR_EACH_BIT(i) if (x == 1u << i) return true;
    return false;
}

/* known: 6 */
uint32_t exchange_fields(uint32_t x, uint32_t mask, uint32_t distance) {
    uint32_t other = mask << distance;
    __builtin_assume((other & mask) == 0 && other >> distance == mask);
    uint32_t low = x & mask;
    uint32_t high = x & other;
    return (x & ~mask & ~other) | low << distance | high >> distance;
}

/* known: 7 */
uint32_t next_with_as_many_ones(uint32_t x) {
    int ones = 0;
    FOR_EACH_BIT(i) {
        if (BIT(x, i)) {
            ones++;
            x -= 1u << i;
        } else if (ones > 0) {
            return x + (1u << i) + (1u << (ones - 1)) - 1;
        }
    }
    __builtin_unreachable();
}

/* known: 4 */
uint32_t next_of_three(uint32_t x, uint32_t a, uint32_t b, uint32_t c) {
    if (x == a) return b;
    if (x == b) return c;
    if (x == c) return a;
    __builtin_unreachable();
}

/* known: 8 */
uint32_t parity(uint32_t x) {
    uint32_t odd = 0;
    FOR_EACH_BIT(i) if (BIT(x, i)) odd = !odd;
    return odd;
}

/* known: 12 */
uint32_t count_ones(uint32_t x) {
    uint32_t count = 0;
    FOR_EACH_BIT(i) if (BIT(x, i)) count++;
    return count;
}

/* known: 12 */
uint32_t round_up_to_power_of_two(uint32_t x) {
    if (x == 0) return 0;
    FOR_EACH_BIT(i) if (1u << i >= x) return 1u << i;
    return 0;
}

/* known: 5 */
uint32_t high_product(uint32_t x, uint32_t y) {
    return (uint64_t)x * y / 4294967296u;
}
