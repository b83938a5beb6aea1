"""The functions of a module in outline: their instructions by kind, and the calls that they make."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from passlab.builds import ir

KINDS = (
    *("load", "store", "call", "invoke", "branch", "switch", "phi", "select", "compare", "address", "alloca"),
    *("float", "multiply", "bits", "cast", "intrinsic", "landingpad", "loop", "global"),
)
"""What is counted. The last two are not instructions: they count loops, and mentions of global variables."""

_OPCODES = {
    "branch": "br",
    "compare": "icmp",
    "address": "getelementptr",
    "float": "fadd fsub fmul fdiv fneg fcmp",
    "multiply": "mul udiv sdiv urem srem",
    "bits": "and or xor shl lshr ashr",
    "cast": "zext sext trunc ptrtoint inttoptr",
}
_KIND_OF = {opcode: kind for kind, opcodes in _OPCODES.items() for opcode in opcodes.split()}
_CALL = re.compile(r"[^@%]*@([-\w.$]+)\((.*)\)")
_FREE_INTRINSICS = ("llvm.lifetime", "llvm.assume", "llvm.experimental.noalias", "llvm.dbg")
_ALLOCA = re.compile(r"^  (%\S+) = alloca", re.MULTILINE)
_ATTRIBUTE_GROUP = re.compile(r"^attributes (#\d+) = (.*)", re.MULTILINE)
_PARENTHESES = re.compile(r"\([^()]*\)")


class Call(NamedTuple):
    caller: str
    callee: str
    arguments: int
    constants: int
    """How many of the arguments are constants."""
    locals: int
    """How many of the arguments are addresses of the caller's variables."""
    may_unwind: bool
    """Whether the caller has something to clean up if the callee throws."""
    is_last: bool
    """Whether the caller returns straight afterwards."""


class Function(NamedTuple):
    header: str
    """Its first line, with its attributes spelled out."""
    instructions: int
    counts: Counter[str]
    calls: list[Call]


def _outline_function(name: str, header: str, body: str) -> Function:
    variables = set(_ALLOCA.findall(body))
    counts: Counter[str] = Counter()
    calls = []
    instructions = ir.instructions(body)
    for place, (opcode, operands) in enumerate(instructions):
        call = _CALL.match(operands) if opcode in ("call", "invoke") else None
        if call is None:
            counts[_KIND_OF.get(opcode, opcode)] += 1
        elif not call[1].startswith("llvm."):
            counts[opcode] += 1
            # An argument's value is its last word. Only attributes and constant expressions have parentheses.
            values = [word.rpartition(" ")[2] for word in _PARENTHESES.sub("", call[2]).split(",") if word]
            constants = sum(not value.startswith("%") for value in values)
            addresses = sum(value in variables for value in values)
            is_last = opcode == "call" and instructions[place + 1][0] == "ret"
            calls.append(Call(name, call[1], len(values), constants, addresses, opcode == "invoke", is_last))
        elif not call[1].startswith(_FREE_INTRINSICS):
            counts["intrinsic"] += 1
    total = counts.total() - counts["ret"]
    counts["loop"] = body.count("!llvm.loop")
    counts["global"] = body.count(" ptr @")
    return Function(header, total, counts, calls)


class Outline:
    def __init__(self, text: str) -> None:
        groups = dict(_ATTRIBUTE_GROUP.findall(text))
        self.functions: dict[str, Function] = {}
        """Those that the module defines, except any whose name needs quotes."""
        for name, header, body in ir.functions(text):
            if not name.startswith('"'):
                attributes = " ".join(groups.get(group, "") for group in re.findall(r"#\d+", header))
                self.functions[name] = _outline_function(name, f"{header} {attributes}", body)
        self.calls_to: dict[str, list[Call]] = defaultdict(list)
        """The calls of each function by the others."""
        for function in self.functions.values():
            for call in function.calls:
                if call.callee in self.functions and call.callee != call.caller:
                    self.calls_to[call.callee].append(call)
