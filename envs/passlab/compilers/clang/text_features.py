"""Counts the features of a current clang's module in its text, since the module is in another process."""

import re
from collections import Counter

from passlab.builds import ir
from passlab.compilers.features import OPCODES, Features
from passlab.compilers.options.counts import feature_vector

_CONSTANT = re.compile(r"\bi(\d+) (?:[a-z]+ )*(-?\d+|true|false)\b")
_NUMBER = re.compile(r"(?<![\w%.!#@$-])(-?\d+|true|false)(?![\w.])")
# Alignment, metadata, and the insides of constant vectors and expressions.
_NOT_OPERANDS = re.compile(r", (?:align \d+|!.*)|<i\d+ [^>]*>| \((?:[^()]|\([^()]*\))*\)")
_RETURNS_INTEGER = re.compile(r"[^@%]*\bi\d+ (\([^@%]*\) )?@")
_OPCODES = {name.lower(): name for name in OPCODES} | {"cmpxchg": "AtomicCmpXchg", "va_arg": "VAArg"}
_BINARY = frozenset(OPCODES[OPCODES.index("Add") : OPCODES.index("Xor") + 1])
_UNARY = {"FNeg", "Alloca", "Load", "VAArg", "ExtractValue", "Freeze"}
_UNARY |= set(OPCODES[OPCODES.index("Trunc") : OPCODES.index("AddrSpaceCast") + 1])


def _constants(opcode: str, operands: str) -> list[tuple[str, str]]:
    """The width and value of each integer constant. Some instructions give the type only once."""
    operands = _NOT_OPERANDS.sub("", operands)
    if opcode == "Alloca" and not re.search(r", i\d+ [%\d]\S*$", operands):
        return [("32", "1")]
    if opcode not in (*_BINARY, "ICmp", "PHI"):
        return _CONSTANT.findall(operands)
    width = re.match(r"[ a-z]* i(\d+) ", operands)
    return [(width[1], value) for value in _NUMBER.findall(operands)] if width else []


def _block_features(instructions: list[tuple[str, str]], predecessors: int, successors: int) -> dict[str, int]:
    phis = [operands.count("[ ") for opcode, operands in instructions if opcode == "PHI"]
    shape = predecessors, successors
    return {
        "TotalBlocks": 1,
        "NumEdges": successors,
        "onePred": predecessors == 1,
        "twoPred": predecessors == 2,
        "morePreds": predecessors > 2,
        "oneSuccessor": successors == 1,
        "twoSuccessor": successors == 2,
        "onePredOneSuc": shape == (1, 1),
        "onePredTwoSuc": shape == (1, 2),
        "twoPredOneSuc": shape == (2, 1),
        "twoEach": shape == (2, 2),
        "BeginPhi": bool(phis),
        "ArgsPhi": sum(phis),
        "BBNoPhi": not phis,
        "BB03Phi": 0 < len(phis) <= 3,
        "BBHiPhi": len(phis) > 3,
        "BBNumArgsLo": 0 < sum(phis) <= 5,
        "BBNumArgsHi": sum(phis) > 5,
        "BlockLow": len(instructions) < 15,
        "BlockMid": 15 <= len(instructions) <= 500,
    }


def count_features(text: str) -> Features:
    counts = Counter(TotalFuncs=ir.count_functions(text, declarations=True))
    opcodes = Counter[str]()
    for blocks in ir.blocks_by_function(text):
        successors = {label: ir.successors(block) for label, block in blocks.items()}
        predecessors = Counter(target for targets in successors.values() for target in targets)
        for label, block in blocks.items():
            instructions = [(_OPCODES.get(word, ""), operands) for word, operands in ir.instructions(block)]
            exits = len(successors[label])
            counts.update(_block_features(instructions, predecessors[label], exits))
            counts["CriticalCount"] += sum(exits > 1 and predecessors[target] > 1 for target in successors[label])
            for opcode, operands in instructions:
                opcodes[opcode] += 1
                constants = _constants(opcode, operands)
                counts.update(f"const{width}Bit" for width, _ in constants)
                counts["numConstZeroes"] += sum(value in ("0", "false") for _, value in constants)
                counts["numConstOnes"] += sum(value in ("1", "true") for _, value in constants)
                counts["binaryConstArg"] += opcode in _BINARY and operands.count("%") < 2
                counts["UncondBranches"] += opcode == "Br" and exits == 1
                counts["returnInt"] += opcode == "Call" and bool(_RETURNS_INTEGER.match(operands))
                counts["testUnary"] += opcode in _UNARY
    return feature_vector(counts, opcodes)
