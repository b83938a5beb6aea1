"""Questions about a function's loops."""

from collections import Counter
from collections.abc import Mapping, Sequence
from ctypes import c_uint, c_void_p

from passlab.compilers.llvm10 import library as llvm

Successors = Mapping[int, Sequence[int]]
"""For each basic block, the blocks that it can jump to."""

_entry = llvm.bind("LLVMGetFirstBasicBlock", c_void_p, c_void_p)
_terminator = llvm.bind("LLVMGetBasicBlockTerminator", c_void_p, c_void_p)
_successor_count = llvm.bind("LLVMGetNumSuccessors", c_uint, c_void_p)
_successor = llvm.bind("LLVMGetSuccessor", c_void_p, c_void_p, c_uint)


def successors(function: int) -> Successors:
    """Of the blocks that can be reached from a defined function's entry."""
    found: dict[int, list[int]] = {}
    waiting = [_entry(function)]
    while waiting:
        block = waiting.pop()
        if block not in found:
            terminator = _terminator(block)
            found[block] = [_successor(terminator, index) for index in range(_successor_count(terminator))]
            waiting += found[block]
    return found


def has_loop(blocks: Successors) -> bool:
    """Whether there is a cycle among these blocks. Jumps to other blocks are ignored."""
    entries = Counter(target for targets in blocks.values() for target in targets)
    removed = [block for block in blocks if not entries[block]]
    for block in removed:
        for target in blocks[block]:
            entries[target] -= 1
            if not entries[target] and target in blocks:
                removed.append(target)
    return len(removed) < len(blocks)


def has_loop_without_exit(blocks: Successors) -> bool:
    """Whether some block has no way on to the function's end."""
    predecessors: dict[int, list[int]] = {block: [] for block in blocks}
    for block, targets in blocks.items():
        for target in targets:
            predecessors[target].append(block)
    waiting = [block for block, targets in blocks.items() if not targets]
    while waiting:
        waiting += predecessors.pop(waiting.pop(), ())
    return bool(predecessors)
