/* A stack-based bytecode interpreter with calls, locals and traps.
 * Checks recursive Fibonacci, Euclid's algorithm and four faulty programs. */
#include <stdint.h>
#include <stdio.h>

enum opcode { PUSH, LOAD, STORE, ADD, SUB, MUL, MOD, LESS, EQUAL, DUP, SWAP, JUMP, JZ, CALL, RET };
enum trap { OK, STACK_FAULT, DIVIDE_FAULT, CODE_FAULT };

#define STACK_SIZE 128
#define MAX_DEPTH 32

struct frame {
    int return_pc;
    int32_t local[2];
};

struct vm {
    int32_t stack[STACK_SIZE];
    struct frame frames[MAX_DEPTH];
    int sp, depth;
    long executed;
};

#define NEED(n) do { if (vm->sp < (n)) return STACK_FAULT; } while (0)
#define POP() (vm->stack[--vm->sp])
#define TOP() (vm->stack[vm->sp - 1])
#define BINARY(expr) do { NEED(2); b = POP(); a = TOP(); TOP() = (int32_t)(expr); } while (0)

static int has_operand(int op)
{
    return op == PUSH || op == LOAD || op == STORE || op == JUMP || op == JZ || op == CALL;
}

enum trap vm_run(struct vm *vm, const int8_t *code, int size)
{
    int pc = 0;
    while (pc >= 0 && pc < size) {
        struct frame *frame = &vm->frames[vm->depth];
        int op = code[pc++], arg = 0;
        int64_t a, b;
        if (has_operand(op)) {
            if (pc == size)
                break;
            arg = code[pc++];
        }
        if (vm->sp == STACK_SIZE)
            return STACK_FAULT;
        vm->executed++;
        switch (op) {
        case PUSH: vm->stack[vm->sp++] = arg; break;
        case LOAD: vm->stack[vm->sp++] = frame->local[arg & 1]; break;
        case STORE: NEED(1); frame->local[arg & 1] = POP(); break;
        case ADD: BINARY(a + b); break;
        case SUB: BINARY(a - b); break;
        case MUL: BINARY(a * b); break;
        case LESS: BINARY(a < b); break;
        case EQUAL: BINARY(a == b); break;
        case MOD:
            if (vm->sp > 0 && TOP() == 0)
                return DIVIDE_FAULT;
            BINARY(a % b);
            break;
        case DUP:
            NEED(1);
            a = TOP();
            vm->stack[vm->sp++] = (int32_t)a;
            break;
        case SWAP:
            BINARY(b);
            vm->stack[vm->sp++] = (int32_t)a;
            break;
        case JUMP: pc = arg; break;
        case JZ:
            NEED(1);
            if (POP() == 0)
                pc = arg;
            break;
        case CALL:
            if (++vm->depth == MAX_DEPTH)
                return STACK_FAULT;
            frame[1].return_pc = pc;
            pc = arg;
            break;
        case RET:
            NEED(1);
            if (vm->depth-- == 0)
                return OK;
            pc = frame->return_pc;
            break;
        default:
            return CODE_FAULT;
        }
    }
    return CODE_FAULT;
}

static long total_executed;

static int expect(const int8_t *code, int size, int32_t input, enum trap trap, int32_t result)
{
    struct vm vm = {.stack = {input}, .sp = 1};
    enum trap got = vm_run(&vm, code, size);
    total_executed += vm.executed;
    return got == trap && (got != OK || vm.stack[vm.sp - 1] == result);
}

int main(void)
{
    static const int8_t fib[] = {
        DUP, PUSH, 2, LESS, JZ, 7, RET,
        DUP, PUSH, 1, SUB, CALL, 0, SWAP, PUSH, 2, SUB, CALL, 0, ADD, RET};
    static const int8_t gcd[] = {
        PUSH, 42, PUSH, 11, MUL,
        DUP, STORE, 0, JZ, 18, LOAD, 0, MOD, LOAD, 0, SWAP, JUMP, 5, RET};
    static const int8_t by_zero[] = {PUSH, 0, MOD}, endless[] = {CALL, 0};
    static const int8_t starved[] = {EQUAL}, wild[] = {JUMP, 90};

    int passed = expect(fib, sizeof fib, 16, OK, 987) + expect(gcd, sizeof gcd, 1071, OK, 21) +
                 expect(by_zero, 3, 5, DIVIDE_FAULT, 0) + expect(endless, 2, 0, STACK_FAULT, 0) +
                 expect(starved, 1, 0, STACK_FAULT, 0) + expect(wild, 2, 0, CODE_FAULT, 0);
    printf("vm: %d of 6 programs, %ld instructions\n", passed, total_executed);
    return passed != 6;
}
