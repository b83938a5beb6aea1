"""Exact conditions without which a pass cannot change a function, so that it need not be run there.

Most of a random pass's time goes to analysing functions that it then leaves alone. Each condition here follows from
the pass's source in LLVM 10, and the tests compare every one with running the pass.
"""

from collections import namedtuple
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passlab.compilers import block_sets
from passlab.compilers.block_sets import BlockSet
from passlab.compilers.feature_counter import Op
from passlab.compilers.kernels import kernel
from passlab.compilers.llvm10 import library as llvm
from passlab.compilers.llvm10 import memory as m
from passlab.compilers.llvm10.memory import word
from passlab.compilers.passes import actions_of

_TRAITS = """loop branch alloca switch invoke call indirect_call float_call store division float_to_int vector exits
    local atomic assumption constant_query collector inlinable several_functions alias available_externally
    unused_declaration variable""".split()  # noqa: SIM905
_BITS: Any = [1 << bit for bit in range(len(_TRAITS))]
Trait: Any = namedtuple("Trait", _TRAITS)(*_BITS)
"""A bit for each thing that a function or a module can have.

`exits` is more than one return, or more than one `unreachable`. `constant_query` is the intrinsic `is.constant` or
`objectsize`, `collector` is a garbage collector, and `inlinable` is a defined function that is used or may be dropped.
"""

_LOOP_PASSES = """-indvars -irce -lcssa -licm -loop-data-prefetch -loop-deletion -loop-distribute -loop-fusion
    -loop-guard-widening -loop-idiom -loop-instsimplify -loop-interchange -loop-load-elim -loop-predication -loop-reduce
    -loop-reroll -loop-rotate -loop-simplify -loop-simplifycfg -loop-sink -loop-unroll -loop-unroll-and-jam
    -loop-unswitch -loop-vectorize -loop-versioning -loop-versioning-licm -simple-loop-unswitch"""
_FUNCTION_PASSES = {
    Trait.loop: _LOOP_PASSES,
    Trait.branch: "-break-crit-edges -callsite-splitting -flattencfg -gvn-hoist -mldst-motion -speculative-execution",
    Trait.alloca: "-mem2reg -sroa",
    Trait.switch: "-lowerswitch",
    Trait.invoke: "-lowerinvoke",
    Trait.call: "-tailcallelim",
    Trait.call | Trait.invoke | Trait.store: "-memcpyopt",
    Trait.float_call: "-libcalls-shrinkwrap",
    Trait.division: "-div-rem-pairs",
    Trait.float_to_int: "-float2int",
    Trait.vector: "-scalarizer",
    Trait.exits: "-mergereturn",
    Trait.atomic: "-loweratomic",
}
_MODULE_PASSES = {
    Trait.indirect_call: "-called-value-propagation",
    Trait.local: "-argpromotion -rpo-functionattrs",
    Trait.assumption: "-alignment-from-assumptions",
    Trait.constant_query: "-lower-constant-intrinsics",
    Trait.collector: "-rewrite-statepoints-for-gc",
    Trait.inlinable: "-always-inline -inline -partial-inliner",
    Trait.several_functions: "-mergefunc",
    Trait.alias: "-canonicalize-aliases",
    Trait.available_externally: "-elim-avail-extern",
    Trait.unused_declaration: "-strip-dead-prototypes",
    Trait.variable: "-constmerge",
}


def _by_action(passes: dict[int, str]) -> dict[int, int]:
    return {action: traits for traits, names in passes.items() for action in actions_of(names.split())}


FUNCTION_NEEDS = _by_action(_FUNCTION_PASSES)
"""For each pass that works on one function at a time, the traits of which a function must have at least one."""
_NEEDS = FUNCTION_NEEDS | _by_action(_MODULE_PASSES)

_OPCODE_TRAITS = np.zeros(max(Op) + 1, np.int64)
_OPCODE_TRAITS[Op.Alloca] = Trait.alloca
_OPCODE_TRAITS[Op.Switch] = Trait.switch
_OPCODE_TRAITS[Op.Invoke] = Trait.invoke
_OPCODE_TRAITS[[Op.Call, Op.CallBr]] = Trait.call
_OPCODE_TRAITS[Op.Store] = Trait.store
_OPCODE_TRAITS[[Op.SDiv, Op.UDiv]] = Trait.division
_OPCODE_TRAITS[[Op.FPToSI, Op.FPToUI, Op.FCmp]] = Trait.float_to_int
_OPCODE_TRAITS[[Op.Fence, Op.AtomicCmpXchg, Op.AtomicRMW]] = Trait.atomic
_ORDERING = 7 << 7  # in the data of a load or a store, where 0 is "not atomic"
_HAS_COLLECTOR = 1 << 14  # in a function's data
_ASSUME, _IS_CONSTANT, _OBJECT_SIZE = map(
    llvm.intrinsic_number, (b"llvm.assume", b"llvm.is.constant", b"llvm.objectsize")
)
_FLOAT_TYPES = (1, 6)  # the first and the last of llvm::Type's numbers for floating point
# GlobalValue::LinkageTypes
_EXTERNAL = 0
_AVAILABLE_EXTERNALLY = 1
_LOCAL_LINKAGES = (7, 8)


class Survey(NamedTuple):
    functions: NDArray[np.int64]
    """A row for each function that the module defines: its address, and its traits."""
    traits: int
    """Those of the module and of any of its functions."""

    def functions_with(self, traits: int) -> list[int]:
        """The addresses of the functions that have at least one of these traits."""
        return [function for function, own in self.functions.tolist() if own & traits]


@kernel
def _instruction_traits(instruction: int, opcode: int) -> int:
    traits = _OPCODE_TRAITS[opcode]
    operands = m.operand_count(instruction)
    first_type = m.type_kind(word(m.operand(instruction, 0) + m.TYPE)) if operands else 0
    if first_type == m.VECTOR_TYPE or m.type_kind(word(instruction + m.TYPE)) == m.VECTOR_TYPE:
        traits |= Trait.vector
    if opcode in (Op.Load, Op.Store) and m.u16(instruction + m.HEADER + 2) & _ORDERING:
        traits |= Trait.atomic
    if opcode in (Op.Call, Op.Invoke, Op.CallBr):
        if m.kind(m.operand(instruction, operands - 1)) != m.FUNCTION:
            traits |= Trait.indirect_call
        if _FLOAT_TYPES[0] <= first_type <= _FLOAT_TYPES[1]:
            traits |= Trait.float_call
    return traits


@kernel
def _function_traits(function: int, seen: BlockSet) -> int:
    """A function counts as having a loop if any block jumps to itself or to one that is listed before it."""
    traits = returns = unreachables = last = 0
    block = m.first(function, m.BLOCKS)
    while block:
        block_sets.add(seen, block)
        instruction = m.first(block, m.INSTRUCTIONS)
        while instruction:
            opcode = m.kind(instruction) - m.INSTRUCTION
            traits |= _instruction_traits(instruction, opcode)
            returns += opcode == Op.Ret
            unreachables += opcode == Op.Unreachable
            last = instruction
            instruction = m.following(instruction, block, m.INSTRUCTIONS)
        for index in range(m.operand_count(last)):
            target = m.operand(last, index)
            if m.kind(target) == m.BLOCK:
                traits |= Trait.branch | (Trait.loop if block_sets.contains(seen, target) else 0)
        block = m.following(block, function, m.BLOCKS)
    return traits | (Trait.exits if returns > 1 or unreachables > 1 else 0)


@kernel
def _symbol_traits(symbol: int, is_defined: bool) -> int:
    """What a function or a variable adds to its module's traits, apart from its instructions."""
    linkage = m.u32(symbol + 32) & 15
    is_used = word(symbol + m.FIRST_USE) != 0
    traits = Trait.available_externally if linkage == _AVAILABLE_EXTERNALLY else 0
    if not is_defined and not is_used:
        traits |= Trait.unused_declaration
    if m.kind(symbol) == m.VARIABLE:
        return traits | Trait.variable
    if linkage in _LOCAL_LINKAGES:
        traits |= Trait.local
    if is_defined and (is_used or linkage != _EXTERNAL):
        traits |= Trait.inlinable
    if m.u16(symbol + m.HEADER + 2) & _HAS_COLLECTOR:
        traits |= Trait.collector
    intrinsic = m.u32(symbol + 36)
    if intrinsic == _ASSUME:
        traits |= Trait.assumption
    if intrinsic in (_IS_CONSTANT, _OBJECT_SIZE):
        traits |= Trait.constant_query
    return traits


@kernel
def _sizes(module: int) -> tuple[int, int]:
    """The numbers of defined functions and of blocks."""
    functions = blocks = 0
    function = m.first(module, m.FUNCTIONS)
    while function:
        block = m.first(function, m.BLOCKS)
        functions += block != 0
        while block:
            blocks += 1
            block = m.following(block, function, m.BLOCKS)
        function = m.following(function, module, m.FUNCTIONS)
    return functions, blocks


@kernel
def _fill(module: int, rows: NDArray[np.int64], seen: BlockSet) -> int:
    traits = Trait.alias if m.first(module, m.ALIASES) else 0
    variable = m.first(module, m.VARIABLES)
    while variable:
        traits |= _symbol_traits(variable, m.operand_count(variable) > 0)
        variable = m.following(variable, module, m.VARIABLES)
    row = 0
    function = m.first(module, m.FUNCTIONS)
    while function:
        is_defined = m.first(function, m.BLOCKS) != 0
        traits |= _symbol_traits(function, is_defined)
        if is_defined:
            rows[row, 0] = function
            rows[row, 1] = _function_traits(function, seen)
            traits |= rows[row, 1]
            row += 1
        function = m.following(function, module, m.FUNCTIONS)
    return traits | (Trait.several_functions if row > 1 else 0)


def survey(module: int) -> Survey:
    functions, blocks = _sizes(module)
    rows = np.empty((functions, 2), np.int64)
    return Survey(rows, _fill(module, rows, block_sets.empty_set(blocks)))


@cache
def idle_actions(traits: int) -> int:
    """A bit for each pass that cannot change a module whose functions have only these traits."""
    return sum(1 << action for action, needs in _NEEDS.items() if not needs & traits)
