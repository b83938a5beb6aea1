"""A candidate keeps what the user's flags and attributes promise. Each case is a real build that breaks one."""

from pathlib import Path

import pytest

from builds import SOURCES, words
from passlab.builds import ir
from passlab.builds.elf import read_image
from passlab.builds.plans import plan
from passlab.builds.promises import Promises

THUMB = "--target=thumbv7m-none-eabi"
RISCV = "--target=riscv32-unknown-elf -march=rv32imc"
OUTLINER = "-mllvm -enable-machine-outliner"
STEPS = (SOURCES / "steps.c").read_text()
RAM = (SOURCES / "ram.c").read_text()
BUFFER = "void use(char *); void f(void) { char b[64]; use(b); }"
FORTIFIED = """#include <string.h>
char buffer[16];
void fill(const char *s, size_t n) { memcpy(buffer, s, n); }"""
IN_RAM = """__attribute__((section(".ramfunc"))) void write(volatile int *p) { *p = 1; }
void update(volatile int *p) { write(p); p[1] = 2; }"""
HANDLERS = "".join(
    f"""__attribute__((interrupt)) void on_{name}(void) {{
    volatile int *p = (int *)4096; p[1] = p[2] * 3 + p[3]; p[4] = p[5] ^ p[6]; p[7] = p[8] - p[9]; }}\n"""
    for name in ("a", "b")
)


def build(command, text):
    Path("a.c").write_text(text)
    return read_image(plan(words(f"{command} -c a.c")).compiles[0].build(()).object)


@pytest.mark.parametrize(
    ("text", "own", "change", "fault"),
    [
        (RAM, f"CLANG -Os {THUMB}", "-Dalways_inline=noinline", "section .ramfunc gains a reference to flash_wait"),
        (RAM, "gcc -Os", "-Dalways_inline=noinline", "section .ramfunc gains a reference to flash_wait"),
        ((SOURCES / "flash.c").read_text(), "CLANG -Os", f"-Oz {OUTLINER}", ".ramfunc gains a reference to OUTLINED"),
        (IN_RAM, f"CLANG -Os -fno-inline {THUMB}", "-finline", "nothing calls write"),
        (IN_RAM, "gcc -Os", "'-Dsection(name)=used'", "write leaves the section .ramfunc"),
        (STEPS, "CLANG -O2 -fcf-protection=full", f"-Oz {OUTLINER}", "loses its landing pad"),
        (STEPS, "CLANG -O2 --target=aarch64-none-elf -mbranch-protection=bti", "-mbranch-protection=none", "pad"),
        (STEPS, "gcc -Os -fcf-protection=full", "-fcf-protection=branch", "control-flow protection"),
        (STEPS, "CLANG -O2 -mfunction-return=thunk-extern", f"-Oz {OUTLINER}", "outlined code lacks"),
        (STEPS, "gcc -Os -mfunction-return=thunk-extern", "-mfunction-return=keep", "__x86_return_thunk"),
        (STEPS, "CLANG -O2 -fpatchable-function-entry=5", "-fpatchable-function-entry=0", "no patchable entry"),
        (STEPS, "CLANG -O2", "-fno-asynchronous-unwind-tables", "no unwind tables"),
        (BUFFER, "gcc -Os", "-Df=g", "f is no longer defined"),
        (BUFFER, f"CLANG -Os -fstack-protector-strong {RISCV}", "-fno-stack-protector", "__stack_chk_fail"),
        (FORTIFIED, "CLANG -O2 -D_FORTIFY_SOURCE=2", "-U_FORTIFY_SOURCE", "nothing calls __memcpy_chk"),
        (HANDLERS, f"CLANG -Os {RISCV}", "-Xclang -fmerge-functions", "interrupt handler on_b"),
        (HANDLERS, f"CLANG -Os {RISCV}", "-Dinterrupt=used", "no longer returns from the interrupt"),
    ],
    ids=lambda value: value[:40] if "\n" not in value else "",
)
def test_a_broken_promise_is_seen_in_the_object(text, own, change, fault, here):
    promises = Promises(build(own, text))
    assert fault in promises.broken_by(build(f"{own} {change}", text))
    no_outlining = "-mllvm -enable-machine-outliner=never" if text == HANDLERS else ""
    assert promises.broken_by(build(f"{own} -Oz {no_outlining}", text)) == ""


@pytest.mark.parametrize("compiler", ["CLANG", "gcc"])
@pytest.mark.parametrize("sections", ["", "-ffunction-sections -fdata-sections"])
def test_hardened_code_may_still_be_inlined_differently(compiler, sections, here):
    text = f"{FORTIFIED}\n{BUFFER} void g(void) {{ f(); }} void h(void) {{ f(); fill(buffer, 3); }}"
    own = f"{compiler} -O2 {sections} -fstack-protector-strong -D_FORTIFY_SOURCE=2 -fcf-protection=full"
    assert Promises(build(own, text)).broken_by(build(f"{own} -Os -fno-inline", text)) == ""


def test_inlining_is_never_decided_against_the_source(here):
    Path("a.c").write_text(
        """static inline __attribute__((always_inline)) int forced(int x) { return x; }
        __attribute__((section(".ram"))) int placed(int x) { return x; }
        __attribute__((naked)) int bare(int x) { __asm__("ret"); }
        int plain(int x) { return x; }
        __attribute__((section(".ram"))) int from_ram(int x) { return plain(x); }
        __attribute__((flatten)) int flat(int x) { return plain(x); }
        int caller(int x) { return forced(x) + placed(x) + bare(x) + plain(x); }"""
    )
    text = plan(words("CLANG -Oz -c a.c")).compiles[0].front_end().decode()
    for decision in ("inline", "noinline"):
        marked = ir.decide_inlining(text, dict.fromkeys(("forced", "placed", "bare", "plain"), decision))
        changed = [
            after for before, after in zip(text.splitlines(), marked.splitlines(), strict=True) if before != after
        ]
        assert len(changed) == 1
        assert "@plain(" in changed[0]
