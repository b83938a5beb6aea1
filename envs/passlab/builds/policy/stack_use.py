"""How a function's x86-64 code uses the stack, which decides whether a frame pointer makes it smaller.

With a frame pointer, a stack slot's address is a byte shorter and the unwind entry need not follow each push and pop.
The price is the code that sets it up, and a register. The patterns are matched without decoding, so they are estimates.
"""

import re
from typing import NamedTuple

_PUSHES = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?((?:\x41?[\x50-\x57])*)(?:\x48\x83\xec(.)|\x48\x81\xec(....))?", re.DOTALL)
_CONSTANT_BY_STACK = re.compile(rb"\x6a.\x41?[\x58-\x5f]", re.DOTALL)


def _stack_operand(mode: int) -> re.Pattern[bytes]:
    """An operand that is based on rsp. The mode says how long its displacement is."""
    return re.compile(b"[%b]\\x24" % re.escape(bytes(mode << 6 | register << 3 | 4 for register in range(8))))


_TOP, _NEAR, _FAR = map(_stack_operand, range(3))


class StackUse(NamedTuple):
    pushes: int
    """How many registers it starts by pushing."""
    saves_rbp: bool
    frame_bytes: int
    top_slots: int
    near_slots: int
    far_slots: int
    """These three count the operands whose displacement from rsp has no bytes, one, or four."""
    pushed_constants: int
    """How often it loads a constant by a push and a pop."""


def stack_use(code: bytes) -> StackUse:
    opening = _PUSHES.match(code)
    assert opening, "every part of the pattern is optional"
    pushes = re.findall(rb"\x41?.", opening[1], re.DOTALL)
    return StackUse(
        pushes=len(pushes),
        saves_rbp=b"\x55" in pushes,
        frame_bytes=int.from_bytes(opening[2] or opening[3] or b"", "little"),
        top_slots=len(_TOP.findall(code)),
        near_slots=len(_NEAR.findall(code)),
        far_slots=len(_FAR.findall(code)),
        pushed_constants=len(_CONSTANT_BY_STACK.findall(code)),
    )
