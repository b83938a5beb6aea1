#include <stdint.h>

/* The lowest bit that is set, or 0 if there is none. */
uint32_t lowest_one(uint32_t x) {
    for (int i = 0; i < 32; i++)
        if (x >> i & 1) return 1u << i;
    return 0;
}
