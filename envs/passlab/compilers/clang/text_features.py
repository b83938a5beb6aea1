"""The features of a current LLVM's module, counted from its text, since llvm/counting.py reads LLVM 10's memory."""

import re
from collections import Counter

import numpy as np

from passlab.compilers.features import AUTOPHASE_NAMES, OPCODES, Features

_BODY = re.compile(r"^define .*\n((?:.*\n)*?)}", re.MULTILINE)
_LABEL = re.compile(r'^([-\w.$]+|"[^"]*"):.*\n', re.MULTILINE)
_INSTRUCTION = re.compile(r"^  (?:%\S+ = )?(?:\w*tail )?([a-z_]+)\b(.*(?:\n(?:   |  \]).*)*)", re.MULTILINE)
_TARGET = re.compile(r'label %([-\w.$]+|"[^"]*")')
_CONSTANT = re.compile(r"\bi(\d+) (?:[a-z]+ )*(-?\d+|true|false)\b")
_NUMBER = re.compile(r"(?<![\w%.!#@$-])(-?\d+|true|false)(?![\w.])")
# Alignment, metadata, and the insides of constant vectors and expressions.
_NOT_OPERANDS = re.compile(r", (?:align \d+|!.*)|<i\d+ [^>]*>| \((?:[^()]|\([^()]*\))*\)")
_OPCODES = {name.lower(): name for name in OPCODES} | {"cmpxchg": "AtomicCmpXchg", "va_arg": "VAArg"}
_BINARY = frozenset(OPCODES[OPCODES.index("Add") : OPCODES.index("Xor") + 1])
_UNARY = {"FNeg", "Alloca", "Load", "VAArg", "ExtractValue", "Freeze"}
_UNARY |= set(OPCODES[OPCODES.index("Trunc") : OPCODES.index("AddrSpaceCast") + 1])
_MEMORY = ("Alloca", "Call", "GetElementPtr", "Load", "Store")
_SHAPES = {(1, 1): "onePredOneSuc", (1, 2): "onePredTwoSuc", (2, 1): "twoPredOneSuc", (2, 2): "twoEach"}


def _constants(opcode: str, operands: str) -> list[tuple[str, str]]:
    """The width and value of each integer constant. Some instructions give the type only once."""
    operands = _NOT_OPERANDS.sub("", operands)
    if opcode == "Alloca" and not re.search(r", i\d+ [%\d]\S*$", operands):
        return [("32", "1")]
    if opcode not in (*_BINARY, "ICmp", "PHI"):
        return _CONSTANT.findall(operands)
    width = re.match(r"[ a-z]* i(\d+) ", operands)
    return [(width[1], value) for value in _NUMBER.findall(operands)] if width else []


def count_features(ir: str) -> Features:
    counts, opcodes = Counter[str](), Counter[str]()
    for body in _BODY.findall(ir):
        first, *rest = _LABEL.split(body)
        blocks = {name: text for name, text in zip(["", *rest[::2]], [first, *rest[1::2]], strict=True) if text}
        successors = {name: _TARGET.findall(text) for name, text in blocks.items()}
        predecessors = Counter(target for targets in successors.values() for target in targets)
        for name, text in blocks.items():
            instructions = [(_OPCODES.get(word, ""), operands) for word, operands in _INSTRUCTION.findall(text)]
            ins, outs = predecessors[name], len(successors[name])
            phis = [operands.count("[ ") for opcode, operands in instructions if opcode == "PHI"]
            counts.update(
                [
                    {1: "onePred", 2: "twoPred"}.get(ins, "morePreds" * (ins > 2)),
                    {1: "oneSuccessor", 2: "twoSuccessor"}.get(outs, ""),
                    _SHAPES.get((ins, outs), ""),
                    "BBNoPhi" if not phis else "BB03Phi" if len(phis) <= 3 else "BBHiPhi",
                    "BBNumArgsHi" if sum(phis) > 5 else "BBNumArgsLo" * (sum(phis) > 0),
                    "BlockLow" if len(instructions) < 15 else "BlockMid" * (len(instructions) <= 500),
                ]
            )
            counts.update(TotalBlocks=1, NumEdges=outs, BeginPhi=bool(phis), ArgsPhi=sum(phis))
            counts["CriticalCount"] += sum(outs > 1 and predecessors[target] > 1 for target in successors[name])
            for opcode, operands in instructions:
                opcodes[opcode] += 1
                constants = _constants(opcode, operands)
                counts.update(f"const{width}Bit" for width, _ in constants)
                counts["numConstZeroes"] += sum(value in ("0", "false") for _, value in constants)
                counts["numConstOnes"] += sum(value in ("1", "true") for _, value in constants)
                counts["binaryConstArg"] += opcode in _BINARY and operands.count("%") < 2
                counts["UncondBranches"] += opcode == "Br" and outs == 1
                counts["returnInt"] += opcode == "Call" and bool(re.match(r"[^@%]*\bi\d+ (\([^@%]*\) )?@", operands))
                counts["testUnary"] += opcode in _UNARY
    counts.update({f"Num{opcode}Inst": count for opcode, count in opcodes.items()})
    counts.update(BranchCount=opcodes["Br"], TotalInsts=opcodes.total(), TotalMemInst=sum(opcodes[o] for o in _MEMORY))
    counts["TotalFuncs"] = len(re.findall(r"^(?:define|declare) ", ir, re.MULTILINE))
    names = (*AUTOPHASE_NAMES, "TotalInsts", "TotalBlocks", "TotalFuncs")
    return np.array([*(counts[name] for name in names), *(opcodes[opcode] for opcode in OPCODES)], np.int32)
