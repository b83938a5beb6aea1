"""The `graph` observation: a module's control, data and call edges, after ProGraML (Cummins et al., 2021).

This file says what the numbers of a graph mean, and joins LLVM's objects into one. `ir_walk` lists those objects.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.int64]

C_OPCODES = tuple(
    """
    - Ret Br Switch IndirectBr Invoke - Unreachable Add FAdd Sub FSub Mul FMul UDiv SDiv FDiv URem SRem FRem Shl LShr
    AShr And Or Xor Alloca Load Store GetElementPtr Trunc ZExt SExt FPToUI FPToSI UIToFP SIToFP FPTrunc FPExt PtrToInt
    IntToPtr BitCast ICmp FCmp PHI Call Select UserOp1 UserOp2 VAArg ExtractElement InsertElement ShuffleVector
    ExtractValue InsertValue Fence AtomicCmpXchg AtomicRMW Resume LandingPad AddrSpaceCast CleanupRet CatchRet CatchPad
    CleanupPad CatchSwitch FNeg CallBr Freeze PtrToInt
    """.split()  # noqa: SIM905
)
"""The C API's LLVMOpcode, by number. It skips 0 and 6. The last, `ptrtoaddr`, counts as the older `ptrtoint`."""
_OTHER_TYPE = "other"
_TYPE_KINDS = {1: "half", 2: "float", 3: "double", 10: "struct", 11: "array", 12: "pointer", 13: "vector"}
"""By LLVMTypeKind."""
_INTEGER_WIDTHS = (1, 8, 16, 32, 64)
TYPES = (*_TYPE_KINDS.values(), *(f"i{width}" for width in _INTEGER_WIDTHS), "integer", _OTHER_TYPE)
_ROOT = "[external]"
_DECLARATION = "[declaration]"

TOKENS = (
    _ROOT,
    _DECLARATION,
    *dict.fromkeys(opcode.lower() for opcode in C_OPCODES if opcode != "-"),
    *(f"{name} variable" for name in TYPES),
    *(f"{name} constant" for name in TYPES),
)
"""What a node's token stands for. Stored policies depend on this order, so new tokens go at the end."""
NODE_COLUMNS = ("kind", "token", "function", "block")
EDGE_COLUMNS = ("flow", "position")


class Kind(IntEnum):
    INSTRUCTION = 0
    VARIABLE = 1
    CONSTANT = 2


class Flow(IntEnum):
    CONTROL = 0
    DATA = 1
    CALL = 2


class IrGraph(NamedTuple):
    """The fields of Gymnasium's `GraphInstance`, which a sandbox need not import."""

    nodes: NDArray[np.int32]
    edges: NDArray[np.int32]
    edge_links: NDArray[np.int32]


class Listing(NamedTuple):
    """A module's objects in the order of its text. Each table has a row for each field, and a column for each object.

    A type is its LLVMTypeKind or, for an integer, minus its width. Functions and instructions are numbered from 0.
    """

    functions: Table
    """Its address, and the number that its first instruction has or would have."""
    arguments: Table
    """Its address and function."""
    instructions: Table
    """Its address, function, block and opcode."""
    operands: Table
    """The value's address and type, the instruction, the operand's position, and whether the value is a constant."""
    successors: Table
    """The address of a block's first instruction, the terminator that leads there, and the successor's position."""
    calls: Table
    """The address of a function, and an instruction that calls it directly."""


_OPCODE_TOKENS = np.array([TOKENS.index(name.lower()) if name != "-" else 0 for name in C_OPCODES])
_FIRST_VARIABLE = TOKENS.index(f"{TYPES[0]} variable")
_FIRST_CONSTANT = TOKENS.index(f"{TYPES[0]} constant")
_LOWEST_TYPE = -max(_INTEGER_WIDTHS) - 1
_HIGHEST_TYPE = max(_TYPE_KINDS) + 1


def _type_name(code: int) -> str:
    if code >= 0:
        return _TYPE_KINDS.get(code, _OTHER_TYPE)
    return f"i{-code}" if -code in _INTEGER_WIDTHS else "integer"


_TYPE_NUMBERS = np.array([TYPES.index(_type_name(code)) for code in range(_LOWEST_TYPE, _HIGHEST_TYPE + 1)])


def _type_numbers(codes: Table) -> Table:
    return _TYPE_NUMBERS.take(codes - _LOWEST_TYPE, mode="clip")


def _places(addresses: Table, wanted: Table) -> Table:
    """Where in `addresses` each wanted address is. All of them must be there."""
    order = addresses.argsort()
    return order[addresses[order].searchsorted(wanted)]


class _Builder:
    """Collects nodes and edges, many at a time. Each column is an array, or one number for all."""

    def __init__(self) -> None:
        self._nodes: list[NDArray[np.int32]] = []
        self._edges: list[NDArray[np.int32]] = []

    @staticmethod
    def _rows(count: int, *columns: Table | int) -> NDArray[np.int32]:
        rows = np.empty((count, len(columns)), np.int32)
        for index, column in enumerate(columns):
            rows[:, index] = column
        return rows

    def add_nodes(self, kind: Kind, tokens: Table, function: Table | int = -1, block: Table | int = -1) -> Table:
        """Gives the numbers of the new nodes."""
        first = sum(map(len, self._nodes))
        self._nodes.append(self._rows(len(tokens), kind.value, tokens, function, block))
        return np.arange(first, first + len(tokens))

    def add_edges(self, flow: Flow, sources: Table, targets: Table, position: Table | int = 0) -> None:
        self._edges.append(self._rows(len(sources), flow.value, position, sources, targets))

    def finish(self) -> IrGraph:
        edges = np.concatenate(self._edges)
        return IrGraph(np.concatenate(self._nodes), edges[:, :2].copy(), edges[:, 2:].copy())


def _add_control(builder: _Builder, listing: Listing, nodes: Table) -> Table:
    """Gives the instructions after which control leaves their function."""
    addresses, _, blocks, _ = listing.instructions
    targets, terminators, positions = listing.successors
    is_last = np.diff(blocks, append=-1) != 0
    builder.add_edges(Flow.CONTROL, nodes[~is_last], nodes[~is_last] + 1)
    builder.add_edges(Flow.CONTROL, nodes[terminators], nodes[_places(addresses, targets)], positions)
    is_last[terminators] = False
    return np.flatnonzero(is_last)


def _add_calls(builder: _Builder, listing: Listing, nodes: Table, exits: Table) -> None:
    """A call leads to its function's entry, and each exit leads back to the call. The root calls every function."""
    addresses, first_instructions = listing.functions
    callees, callers = listing.calls
    is_defined = np.diff(first_instructions, append=len(nodes)) > 0
    declared = np.flatnonzero(~is_defined)
    entries = np.empty(len(addresses), np.int64)
    entries[is_defined] = nodes[first_instructions[is_defined]]
    entries[declared] = builder.add_nodes(
        Kind.INSTRUCTION, np.full(len(declared), TOKENS.index(_DECLARATION)), declared
    )

    called = np.concatenate([np.arange(len(addresses)), _places(addresses, callees)])
    sites = np.concatenate([np.zeros(len(addresses), np.int64), nodes[callers]])
    builder.add_edges(Flow.CALL, sites, entries[called])

    exit_functions = np.concatenate([listing.instructions[1, exits], declared])
    exit_nodes = np.concatenate([nodes[exits], entries[declared]])[exit_functions.argsort(kind="stable")]
    exit_counts = np.bincount(exit_functions, minlength=len(addresses))
    returns = exit_counts[called]
    # Each site's returns take its function's run of `exit_nodes`, so both runs are aligned at their ends.
    offsets = np.repeat(exit_counts.cumsum()[called] - returns.cumsum(), returns)
    builder.add_edges(Flow.CALL, exit_nodes[offsets + np.arange(len(offsets))], np.repeat(sites, returns))


def _add_data(builder: _Builder, listing: Listing, nodes: Table) -> None:
    """Each value that is used gets one node. They are numbered by first use, since addresses differ between runs."""
    values, types, users, positions, is_constant = listing.operands
    _, first_uses, value_of_use = np.unique(values, return_index=True, return_inverse=True)
    value_nodes = np.empty(len(first_uses), np.int64)
    by_first_use = first_uses.argsort()
    are_constants = is_constant[first_uses[by_first_use]] != 0

    variables = by_first_use[~are_constants]
    addresses, functions, blocks, _ = listing.instructions
    argument_addresses, argument_functions = listing.arguments
    definitions = _places(np.concatenate([addresses, argument_addresses]), values[first_uses[variables]])
    value_nodes[variables] = builder.add_nodes(
        Kind.VARIABLE,
        _FIRST_VARIABLE + _type_numbers(types[first_uses[variables]]),
        np.concatenate([functions, argument_functions])[definitions],
        np.concatenate([blocks, np.full(len(argument_addresses), -1)])[definitions],
    )
    are_results = definitions < len(addresses)
    builder.add_edges(Flow.DATA, nodes[definitions[are_results]], value_nodes[variables[are_results]])

    constants = by_first_use[are_constants]
    tokens = _FIRST_CONSTANT + _type_numbers(types[first_uses[constants]])
    value_nodes[constants] = builder.add_nodes(Kind.CONSTANT, tokens)
    builder.add_edges(Flow.DATA, value_nodes[value_of_use], nodes[users], positions)


def build_graph(listing: Listing) -> IrGraph:
    """Node 0 is the root, which stands for the world outside the module. The instructions follow it in order."""
    builder = _Builder()
    builder.add_nodes(Kind.INSTRUCTION, np.array([TOKENS.index(_ROOT)]))
    _, functions, blocks, opcodes = listing.instructions
    nodes = builder.add_nodes(Kind.INSTRUCTION, _OPCODE_TOKENS[opcodes], functions, blocks)
    exits = _add_control(builder, listing, nodes)
    _add_calls(builder, listing, nodes, exits)
    _add_data(builder, listing, nodes)
    return builder.finish()
