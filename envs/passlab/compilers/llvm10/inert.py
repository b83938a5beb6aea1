"""Passes that cannot change a program, so that there is no need to ask LLVM."""

from cachetools import LRUCache, cached

from passlab.compilers.passes import actions_of
from passlab.programs.program import Program

# These need a target machine, a command-line option, debug info or a module flag, and a module here has none.
# -instnamer only names local values.
_ALWAYS = """-add-discriminators -attributor -barrier -consthoist -cross-dso-cfi -forceattrs -infer-address-spaces
    -inject-tli-mappings -instnamer -mergeicmps -partially-inline-libcalls -redundant-dbg-inst-elim -sancov"""
# These only act on intrinsics or metadata that no pass introduces.
_UNLESS_DECLARED = {
    b"llvm.coro.": "-coro-cleanup -coro-early -coro-elide -coro-split",
    b"llvm.dbg.": "-strip-debug-declare",
    b"llvm.experimental.": "-guard-widening -lower-guard-intrinsic -lower-widenable-condition",
    b"llvm.expect.": "-lower-expect",
    b"llvm.loop.distribute": "-loop-distribute",
    b"llvm.matrix.": "-lower-matrix-intrinsics",
    b"llvm.type.": "-globalsplit",
    b"VP": "-pgo-memop-opt",  # the tag of a value profile
}


@cached(LRUCache(10_000), key=lambda program: program.digest)
def inert_passes(program: Program) -> frozenset[int]:
    # Bitcode holds the names of functions, and the strings in metadata, as plain bytes.
    idle = [passes for prefix, passes in _UNLESS_DECLARED.items() if prefix not in program.ir]
    return frozenset(actions_of(" ".join([_ALWAYS, *idle]).split()))
