"""Exact conditions without which one of LLVM 22's passes cannot change a module. The tests compare each with a run."""

from collections.abc import Iterable

from passlab.compilers import block_sets
from passlab.compilers.block_sets import BlockSet
from passlab.compilers.features import INSTCOUNT, INSTCOUNT_NAMES, Features
from passlab.compilers.kernels import kernel
from passlab.compilers.llvm22 import accessors as llvm
from passlab.compilers.llvm22.passes import PIPELINES
from passlab.compilers.llvm22.pipelines import ACTIONS

_LOOP_PASSES = [
    name
    for name, pipeline in PIPELINES.items()
    if pipeline.startswith("function(loop") or name in ("irce", "lcssa")  # The first kind includes function passes.
]
_NEEDED_COUNTS = {
    ("Alloca",): ("mem2reg", "sroa", "sroa<preserve-cfg>"),
    ("Switch",): ("dfa-jump-threading", "lower-switch"),
    ("SDiv", "UDiv"): ("div-rem-pairs",),
    ("FPToSI", "FPToUI", "FCmp"): ("float2int",),
    ("Call",): ("tailcallelim", "libcalls-shrinkwrap", "partially-inline-libcalls", "alignment-from-assumptions"),
    ("Call", "Invoke"): ("callsite-splitting",),
    ("Load",): ("mergeicmps",),
    ("Store",): ("mldst-motion", "mldst-motion<split-footer-bb>"),
}
"""For each pass, the opcodes of which a module must have at least one."""


def _bits(names: Iterable[str]) -> int:
    return sum(1 << action for action in ACTIONS.numbers_of(names))


def _place(name: str) -> int:
    return INSTCOUNT.start + INSTCOUNT_NAMES.index(f"{name}Count")


_BLOCKS = _place("TotalBlocks")
_LOOP_BITS = _bits(_LOOP_PASSES)
_COUNT_BITS = [([_place(opcode) for opcode in opcodes], _bits(names)) for opcodes, names in _NEEDED_COUNTS.items()]


@kernel
def _may_loop(module: int, seen: BlockSet) -> bool:
    """Whether any block jumps to itself or to one that is listed before it."""
    function = llvm.first_function(module)
    while function:
        block = llvm.first_block(function)
        while block:
            block_sets.add(seen, block)
            terminator = llvm.last_instruction(block)
            for index in range(llvm.operand_count(terminator)):
                if block_sets.contains(seen, llvm.operand(terminator, index)):
                    return True
            block = llvm.next_block(block, function)
        function = llvm.next_function(function, module)
    return False


def idle_actions(module: int, features: Features) -> int:
    """A bit for each pass that cannot change the module."""
    counts = features.tolist()
    idle = 0 if _may_loop(module, block_sets.empty_set(counts[_BLOCKS])) else _LOOP_BITS
    for places, bits in _COUNT_BITS:
        if not any(counts[place] for place in places):
            idle |= bits
    return idle
