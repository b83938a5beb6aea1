"""Parses one function of clang's textual IR, and refuses whatever is not integer code on local variables."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from passlab.synthesis import intrinsics
from passlab.synthesis.operations import ARITHMETIC, CASTS

OVERFLOW_INTRINSICS = tuple(f"{sign}{name}.with.overflow" for sign in "su" for name in ("add", "sub", "mul"))
_INTRINSICS = (*intrinsics.EXPANSIONS, *OVERFLOW_INTRINSICS, "scmp", "ucmp", "assume")
_CONTROL = ("br", "switch", "ret", "unreachable")
_OPCODES = (*ARITHMETIC, *CASTS, *_CONTROL, "icmp", "select", "phi", "freeze", "extractvalue", "load", "store")
_FLOATING_POINT = {"half", "bfloat", "float", "double", "x86_fp80", "fp128"}
_ANNOTATION = re.compile(r", ![\w.]+ !\d+|, align \d+| #\d+|range\([^)]*\)|\b(?:tail|musttail|notail) ")
_OPERAND = re.compile(r"%.+|-?\d+|true|false|poison|undef")
_MEMORY = "it uses memory (a pointer, an array, a struct, or a global or volatile variable)"


class UnsupportedError(Exception):
    """The function does something that synthesis cannot follow."""

    def __init__(self, reason: str, location: str = "") -> None:
        super().__init__(reason)
        self.location = location
        """The number of the metadata node that has its line in the source, or "" if there is none."""


class Operand(NamedTuple):
    text: str
    """A register such as `%3`, or a constant as LLVM spells it."""
    width: int


@dataclass
class Instruction:
    opcode: str
    """LLVM's opcode. For a call it is the intrinsic's name, without `llvm.` and its types."""
    register: str
    location: str
    operands: list[Operand] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)
    """The width of each integer type that the instruction names, in order."""
    words: list[str] = field(default_factory=list)
    """Its flags, or its predicate."""


@dataclass
class Listing:
    parameters: list[Operand]
    variables: dict[str, int]
    """The width of each local integer variable, by the register that has its address."""
    blocks: dict[str, list[Instruction]]
    """The entry block comes first."""


def function_lines(module: str, name: str) -> list[str] | None:
    """The function's header, and then each label and instruction on one line. None if the module lacks it."""
    found = re.search(rf"^define [^@\n]*@{re.escape(name)}\(.*?\n}}$", module, re.MULTILINE | re.DOTALL)
    if not found:
        return None
    joined = re.sub(r"\n +(?=i\d+ -?\w+, label|\])", " ", found[0])  # A switch has a line for each case.
    lines = (line.partition(";")[0].strip() for line in joined.splitlines()[:-1])
    return [line for line in lines if line and not line.startswith("#dbg_")]


def location_of(line: str) -> str:
    found = re.search(r"!dbg !(\d+)", line)
    return found[1] if found else ""


def _intrinsic(text: str, location: str) -> str:
    called = re.search(r"@([\w.$]+)\(", text)
    if not called:
        raise UnsupportedError("it has inline assembly or an indirect call", location)
    name = re.sub(r"^llvm\.|(\.i\d+)+$", "", called[1])
    if called[1].startswith("llvm.") and name in _INTRINSICS:
        return name
    if name.startswith(("memcpy", "memset", "memmove", "stacksave")):
        raise UnsupportedError(_MEMORY, location)
    if name == "__assert_fail":
        raise UnsupportedError("it calls assert: state a precondition with __builtin_assume instead", location)
    raise UnsupportedError(f"it calls {name}: write out what that does, or make it a macro", location)


def _instruction(line: str, variables: dict[str, int]) -> Instruction:
    location = location_of(line)
    register, _, text = _ANNOTATION.sub("", line).rpartition(" = ")
    opcode, *tokens = re.findall(r"[%@]?[-\w.$]+", text)
    if _FLOATING_POINT.intersection(tokens):
        raise UnsupportedError("it uses floating point", location)
    if opcode == "call":
        opcode = _intrinsic(text, location)
    elif opcode in ("load", "store"):
        access = re.fullmatch(r"(?:load i(\d+)|store i(\d+) \S+), ptr (%\d+)", text)
        if not access or variables.get(access[3]) != int(access[1] or access[2]):
            raise UnsupportedError(_MEMORY, location)
    elif "ptr" in tokens:
        raise UnsupportedError(_MEMORY, location)
    elif opcode not in _OPCODES:
        raise UnsupportedError(f"it needs LLVM's {opcode} instruction", location)
    if "<" in text:
        raise UnsupportedError("it uses vectors", location)

    instruction = Instruction(opcode, register, location)
    for previous, token in zip(["", *tokens], tokens, strict=False):
        is_predecessor = opcode == "phi" and len(instruction.operands) > len(instruction.labels)
        if re.fullmatch(r"i\d+", token):
            instruction.widths.append(int(token[1:]))
        elif previous == "label" or is_predecessor:
            instruction.labels.append(token)
        elif _OPERAND.fullmatch(token):
            instruction.operands.append(Operand(token, instruction.widths[-1]))
        else:
            instruction.words.append(token)
    if opcode in intrinsics.EXPANSIONS and instruction.widths[0] not in intrinsics.WIDTHS:
        raise UnsupportedError(f"it applies {opcode} to {instruction.widths[0]} bits", location)
    return instruction


def parse_listing(lines: list[str]) -> Listing:
    """Parses the result of `function_lines`. Raises UnsupportedError at the first instruction that it cannot take."""
    header, *body = lines
    found = re.findall(r"\bi(\d+)[a-z ]* (%\d+)", _ANNOTATION.sub("", header))
    listing = Listing([Operand(register, int(width)) for width, register in found], {}, {})
    block = listing.blocks[f"%{len(found)}"] = []  # LLVM numbers the entry block after the parameters.
    for line in body:
        if line.endswith(":"):
            block = listing.blocks[f"%{line[:-1]}"] = []
        elif variable := re.fullmatch(r"(%\d+) = alloca i(\d+), align \d+", line):
            listing.variables[variable[1]] = int(variable[2])
        elif " = alloca " not in line:  # Any other variable is refused where it is used, which has a line.
            block.append(_instruction(line, listing.variables))
    return listing
