/* Unsigned big integers with addition, multiplication, short division and decimal output.
 * Checks 2^128, 25!, a Fibonacci identity and that division undoes a factorial. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LIMBS 32

typedef struct {
    int size;
    uint32_t limb[LIMBS]; /* least significant first; unused limbs are zero */
} Big;

static Big big_from(uint32_t value)
{
    Big r = {value != 0, {value}};
    return r;
}

static void trim(Big *x)
{
    while (x->size > 0 && x->limb[x->size - 1] == 0)
        x->size--;
}

int big_compare(const Big *a, const Big *b)
{
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    for (int i = a->size; i-- > 0;)
        if (a->limb[i] != b->limb[i])
            return a->limb[i] < b->limb[i] ? -1 : 1;
    return 0;
}

Big big_add(Big a, const Big *b)
{
    uint64_t carry = 0;
    int i;
    for (i = 0; i < LIMBS && (i < b->size || carry); i++) {
        carry += (uint64_t)a.limb[i] + b->limb[i];
        a.limb[i] = (uint32_t)carry;
        carry >>= 32;
    }
    if (i > a.size)
        a.size = i;
    return a;
}

/* The operands together must fit in LIMBS limbs. */
Big big_multiply(const Big *a, const Big *b)
{
    Big r = {a->size + b->size, {0}};
    for (int i = 0; i < a->size; i++) {
        uint64_t carry = 0;
        for (int j = 0; j < b->size; j++) {
            carry += (uint64_t)a->limb[i] * b->limb[j] + r.limb[i + j];
            r.limb[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
        r.limb[i + b->size] = (uint32_t)carry;
    }
    trim(&r);
    return r;
}

uint32_t big_divide(Big *x, uint32_t divisor)
{
    uint64_t rest = 0;
    for (int i = x->size - 1; i >= 0; i--) {
        rest = rest << 32 | x->limb[i];
        x->limb[i] = (uint32_t)(rest / divisor);
        rest %= divisor;
    }
    trim(x);
    return (uint32_t)rest;
}

static const char *decimal(Big x)
{
    static char text[LIMBS * 10 + 1];
    char *p = text + sizeof text - 1;
    do
        *--p = (char)('0' + big_divide(&x, 10));
    while (x.size);
    return p;
}

static Big range_product(uint32_t low, uint32_t high)
{
    if (low == high)
        return big_from(low);
    uint32_t middle = low + (high - low) / 2;
    Big left = range_product(low, middle), right = range_product(middle + 1, high);
    return big_multiply(&left, &right);
}

static Big fibonacci(int n)
{
    Big pair[2] = {big_from(0), big_from(1)};
    for (int i = 0; i < n; i++)
        pair[i & 1] = big_add(pair[0], &pair[1]);
    return pair[n & 1];
}

int main(void)
{
    int errors = strcmp(decimal(range_product(1, 25)), "15511210043330985984000000") != 0;
    Big x = big_from(2);

    for (int i = 0; i < 7; i++)
        x = big_multiply(&x, &x);
    errors += strcmp(decimal(x), "340282366920938463463374607431768211456") != 0;

    x = range_product(1, 120);
    for (uint32_t d = 2; d <= 120; d++)
        errors += big_divide(&x, d) != 0;
    errors += x.size != 1 || x.limb[0] != 1;

    /* F(2n + 1) = F(n)^2 + F(n + 1)^2 */
    Big f = fibonacci(300), g = fibonacci(301), expected = fibonacci(601);
    x = big_multiply(&g, &g);
    x = big_add(big_multiply(&f, &f), &x);
    errors += big_compare(&x, &expected) != 0 || big_compare(&f, &g) >= 0;
    printf("F(300) = %s, errors %d\n", decimal(f), errors);
    return errors != 0;
}
