/* Lets a bare-metal Thumb or RV32 program run under qemu-user, through Linux's system calls.

   With WITHOUT_LIBC it also has the little of a C library that Csmith's programs use. Otherwise the program links
   picolibc, and this file has what that expects of a board. */

#include <stdarg.h>
#include <stddef.h>

static long system_call(long number, long first, long second, long third) {
#ifdef __riscv
    register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    register long a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    return a0;
#else
    register long r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third;
    __asm__ volatile("push {r7}\n mov r7, %3\n svc 0\n pop {r7}" : "+r"(r0) : "r"(r1), "r"(r2), "r"(number) : "memory");
    return r0;
#endif
}

#ifdef __riscv
enum { EXIT = 93, WRITE = 64 };
#else
enum { EXIT = 1, WRITE = 4 };
#endif

int main(int, char **);

__attribute__((used)) void _exit(int status) {
    for (;;) system_call(EXIT, status, 0, 0);
}

__attribute__((used)) void run_main(void) {
    static char *arguments[] = {"test", 0};
    _exit(main(1, arguments));
}

#ifdef __riscv
__asm__(".text\n.globl _start\n_start:\n.option push\n.option norelax\nla gp, __global_pointer$\n.option pop\nj run_main");
#else
__attribute__((used)) void _start(void) { run_main(); }
#endif

__attribute__((unused)) static void put(char letter) { system_call(WRITE, 1, (long)&letter, 1); }

#ifdef WITHOUT_LIBC
unsigned long __stack_chk_guard = 0x5aa5c33c;
void __stack_chk_fail(void) { _exit(99); }
void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}
int raise(int number) { _exit(128 + number); }

/* It prints the format and its first argument in hexadecimal, which is all that a checksum needs. */
int printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    unsigned value = va_arg(arguments, unsigned);
    va_end(arguments);
    while (*format) put(*format++);
    for (int shift = 28; shift >= 0; shift -= 4) put("0123456789abcdef"[value >> shift & 15]);
    return 0;
}

void *memmove(void *to, const void *from, size_t count) {
    volatile char *target = to;
    const char *source = from;
    if (target < source)
        for (size_t i = 0; i < count; i++) target[i] = source[i];
    else
        while (count--) target[count] = source[count];
    return to;
}

void *memset(void *to, int value, size_t count) {
    while (count--) ((volatile char *)to)[count] = value;
    return to;
}

static void fill(void *to, size_t count, int value) { memset(to, value, count); }
static void clear(void *to, size_t count) { memset(to, 0, count); }

#define ALIAS(name, function) extern __typeof__(function) name __attribute__((alias(#function)));
#define ARM_ALIASES(name, function) ALIAS(name, function) ALIAS(name##4, function) ALIAS(name##8, function)
ALIAS(memcpy, memmove)
ARM_ALIASES(__aeabi_memcpy, memmove)
ARM_ALIASES(__aeabi_memmove, memmove)
ARM_ALIASES(__aeabi_memset, fill)
ARM_ALIASES(__aeabi_memclr, clear)
#else
#include <stdio.h>

static char heap[1 << 21] __attribute__((aligned(16)));

static int put_in_file(char letter, FILE *file) {
    put(letter);
    return (unsigned char)letter;
}
static FILE console = FDEV_SETUP_STREAM(put_in_file, NULL, NULL, _FDEV_SETUP_WRITE);
FILE *const stdout = &console, *const stderr = &console;

void *sbrk(ptrdiff_t more) {
    static size_t used;
    return heap + (used += more) - more;
}
#endif
