"""Counts an agent's features in GCC's dump of GIMPLE, each statement as the LLVM instruction that is most like it."""

import re
from collections import Counter

from passlab.compilers.features import Features
from passlab.compilers.options.counts import feature_vector

_STATEMENT = re.compile(r"^  (?!<bb |else|# (?!\S+ = PHI)|(?:\w+ )+[\w.*\[\]]+;$)(\S.*)", re.MULTILINE)
_OPERATORS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "SDiv", "%": "SRem", "<<": "Shl", ">>": "LShr", "&": "And"}
_OPERATORS |= {"|": "Or", "^": "Xor"} | dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), "ICmp")
_MEMORY = r"(\*|MEM|[\w.]+(->|\[))"
# The first pattern that matches gives the opcode.
_FORMS = {
    r"# \S+ = PHI": "PHI",
    r"(if|goto) ": "Br",
    r"switch ": "Switch",
    r"return": "Ret",
    r"(\S+ = )?[\w.:]+ \(": "Call",
    _MEMORY: "Store",
    rf"\S+ = {_MEMORY}": "Load",
    r"\S+ = &": "GetElementPtr",
    r"\S+ = \(": "BitCast",
    r"\S+ = \S+ \? ": "Select",
}


def _opcode(statement: str) -> str:
    if opcode := next((opcode for form, opcode in _FORMS.items() if re.match(form, statement)), ""):
        return opcode
    binary = re.match(r"\S+ = \S+ (\S+) \S+;", statement)
    return _OPERATORS.get(binary[1], "") if binary else ""


def count_features(dump: str) -> Features:
    opcodes = Counter(map(_opcode, _STATEMENT.findall(dump)))
    counts = Counter(
        TotalFuncs=dump.count(";; Function "),
        TotalBlocks=dump.count("\n  <bb "),
        NumEdges=dump.count("goto <bb "),
    )
    return feature_vector(counts, opcodes)
