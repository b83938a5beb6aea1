"""What the search lowers: a function's instructions, or an estimate of its latency."""

from typing import Literal

from passlab.synthesis.functions import Function
from passlab.synthesis.operations import DIVISIONS

Cost = Literal["instructions", "latency"]
_CYCLES = {"mul": 3, "trunc": 0, **dict.fromkeys(DIVISIONS, 14)}
"""Typical latencies of x86-64 processors. Every other operation takes one cycle."""
_INSTRUCTIONS_A_CYCLE = 3


def estimated_cycles(function: Function) -> float:
    """The longest chain of dependent instructions, plus the time to issue them all."""
    ready: list[int] = []
    for node in function.nodes:
        delay = _CYCLES.get(node.operation, 1)
        ready.append(max((ready[operand] + delay for operand in node.operands), default=0))
    return ready[-1] + len(function.instructions) / _INSTRUCTIONS_A_CYCLE


def rank(function: Function, cost: Cost) -> tuple[float, float]:
    """Lower is better. The measure that is not the cost breaks ties."""
    instructions = len(function.instructions)
    cycles = estimated_cycles(function)
    return (instructions, cycles) if cost == "instructions" else (cycles, instructions)
