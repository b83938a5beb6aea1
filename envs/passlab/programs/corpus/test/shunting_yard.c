/* Evaluates infix integer expressions with the shunting-yard algorithm and an operator table.
 * Checks the results against the same expressions compiled as C, and rejects bad input. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEPTH 24

typedef struct {
    const char *symbol;
    int precedence, arity;
    bool (*apply)(long *left, long right);
} Operator;

static bool add(long *a, long b) { *a += b; return true; }
static bool subtract(long *a, long b) { *a -= b; return true; }
static bool multiply(long *a, long b) { *a *= b; return true; }
static bool divide(long *a, long b) { return b ? (*a /= b, true) : false; }
static bool modulo(long *a, long b) { return b ? (*a %= b, true) : false; }
static bool at_most(long *a, long b) { *a = *a <= b; return true; }
static bool below(long *a, long b) { *a = *a < b; return true; }
static bool both(long *a, long b) { *a = *a && b; return true; }
static bool negate(long *a, long b) { *a = -b; return true; }
static bool invert(long *a, long b) { *a = !b; return true; }

static const Operator operators[] = {
    {"(", 0, 1, NULL},     {"&&", 1, 2, both},    {"<=", 2, 2, at_most}, {"<", 2, 2, below},
    {"+", 3, 2, add},      {"-", 3, 2, subtract}, {"*", 4, 2, multiply}, {"/", 4, 2, divide},
    {"%", 4, 2, modulo},   {"-", 5, 1, negate},   {"!", 5, 1, invert},   {NULL, 0, 0, NULL},
};

typedef struct {
    long values[DEPTH];
    const Operator *pending[DEPTH];
    int value_count, pending_count;
} Yard;

static const Operator *lookup(const char *text, int arity)
{
    for (const Operator *op = operators; op->symbol; op++)
        if (op->arity == arity && !strncmp(text, op->symbol, strlen(op->symbol)))
            return op;
    return NULL;
}

static bool reduce(Yard *y, int precedence)
{
    while (y->pending_count && y->pending[y->pending_count - 1]->precedence >= precedence) {
        const Operator *op = y->pending[--y->pending_count];
        long right = y->values[y->value_count - 1];
        y->value_count -= op->arity - 1;
        if (!op->apply(&y->values[y->value_count - 1], right))
            return false;
    }
    return true;
}

bool evaluate(const char *text, long x, long *result)
{
    Yard y = {.value_count = 0};
    bool want_value = true;

    while (*(text += strspn(text, " "))) {
        if (y.value_count == DEPTH || y.pending_count == DEPTH)
            return false;
        if (want_value && *text >= '0' && *text <= '9') {
            char *end;
            y.values[y.value_count++] = strtol(text, &end, 0);
            text = end;
            want_value = false;
        } else if (want_value && *text == 'x') {
            y.values[y.value_count++] = x;
            text++;
            want_value = false;
        } else if (!want_value && *text == ')') {
            if (!reduce(&y, 1) || y.pending_count-- == 0)
                return false;
            text++;
        } else {
            const Operator *op = lookup(text, want_value ? 1 : 2);
            if (!op || (op->arity == 2 && !reduce(&y, op->precedence)))
                return false;
            y.pending[y.pending_count++] = op;
            text += strlen(op->symbol);
            want_value = true;
        }
    }
    if (want_value || !reduce(&y, 1) || y.pending_count)
        return false;
    *result = y.values[0];
    return true;
}

#define CHECK(e) (failures += !evaluate(#e, x, &value) || value != (e), sum += value)

int main(void)
{
    static const char *const broken[] = {"", "1 +", "(2", "3)", "4 5", "1 / (x - x)", "()"};
    long value = 0, sum = 0;
    int failures = 0;

    for (long x = -9; x <= 9; x++) {
        CHECK(1 + 2 * x - 7 - x);
        CHECK((x + 0x20) * -(x - 3) / 5 % 11);
        CHECK(-3 <= x && x * x < 30 && !(x % 2));
        CHECK(1000 / (x * x + 1) / 2 - - x);
    }
    for (size_t i = 0; i < sizeof broken / sizeof broken[0]; i++)
        failures += evaluate(broken[i], 1, &value);
    printf("sum %ld, failures %d\n", sum, failures);
    return failures != 0;
}
