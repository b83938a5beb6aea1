"""Lays counts that were taken from a compiler's text out as the vector that agents observe."""

from collections import Counter

import numpy as np

from passlab.compilers.features import AUTOPHASE_NAMES, OPCODES, Features

_MEMORY = ("Alloca", "Call", "GetElementPtr", "Load", "Store")


def feature_vector(counts: Counter[str], opcodes: Counter[str]) -> Features:
    """`counts` has the features by name, but for those that follow from the number of each opcode."""
    counts = counts + Counter({f"Num{opcode}Inst": count for opcode, count in opcodes.items()})
    counts["BranchCount"] = opcodes["Br"]
    counts["TotalInsts"] = opcodes.total()
    counts["TotalMemInst"] = sum(opcodes[opcode] for opcode in _MEMORY)
    names = (*AUTOPHASE_NAMES, "TotalInsts", "TotalBlocks", "TotalFuncs")
    return np.array([*(counts[name] for name in names), *(opcodes[opcode] for opcode in OPCODES)], np.int32)
