"""Turns a search's best sequence into a module that has been checked. This runs inside sandboxes."""

from typing import NamedTuple

from passlab.agents.search.island import SECONDS_PER_INSTRUCTION
from passlab.agents.search.minimiser import minimise
from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.modules import PassError, open_module
from passlab.compilers.pass_graph import StateGraph
from passlab.measure.replay import mend
from passlab.measure.scores import Result
from passlab.measure.size import object_size

MINIMISING_SECONDS = 10.0


class Compiled(NamedTuple):
    bitcode: bytes
    cost: int
    instructions: int
    object_bytes: int | None
    """None if LLVM cannot generate code for it."""


def _compiled(bitcode: bytes, cost: int, instructions: int, graph: StateGraph) -> Compiled:
    graph.beat()
    try:
        return Compiled(bitcode, cost, instructions, object_size(bitcode))
    except PassError:
        return Compiled(bitcode, cost, instructions, None)


def build_answer(sequence: tuple[int, ...], graph: StateGraph) -> tuple[Result, Compiled, bool]:
    """The result, which lacks -Oz's cost; its module; and whether no pass can be dropped."""
    # Trying without a pass takes about half a replay, so a huge module would only lose the time.
    hopeless = len(sequence) * graph.program.instructions * SECONDS_PER_INSTRUCTION > MINIMISING_SECONDS / 2
    passes, minimal = (bytes(sequence), False) if hopeless else minimise(bytes(sequence), MINIMISING_SECONDS, graph)
    result, module = mend(passes, True, graph)
    built = _compiled(module.bitcode(), result.cost, int(module.features()[INSTRUCTIONS]), graph)
    return result, built, minimal and len(result.sequence) == len(passes)


def build_oz(graph: StateGraph) -> Compiled:
    bitcode = graph.baseline_bitcode()
    instructions = int(open_module("clang", bitcode).features()[INSTRUCTIONS])
    cost = instructions if graph.by_count else int(graph.measure(bitcode))
    return _compiled(bitcode, cost, instructions, graph)
