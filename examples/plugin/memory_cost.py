"""A cost in which a load or a store counts as four instructions."""

from passlab.compilers.features import named
from passlab.compilers.modules import open_module


def memory_cost(bitcode, program):
    counts = named(open_module("clang", bitcode).features())
    return counts["TotalInstsCount"] + 3 * (counts["LoadCount"] + counts["StoreCount"])
