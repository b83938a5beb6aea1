"""The actions: LLVM 10's passes, numbered as in CompilerGym, and after them the current toolchain's choices."""

from collections.abc import Iterable

from passlab.compilers.clang.choices import CHOICES
from passlab.errors import InputError, unknown

PASSES = tuple(
    """
    -add-discriminators -adce -aggressive-instcombine -alignment-from-assumptions -always-inline
    -argpromotion -attributor -barrier -bdce -break-crit-edges -simplifycfg -callsite-splitting
    -called-value-propagation -canonicalize-aliases -consthoist -constmerge -constprop -coro-cleanup
    -coro-early -coro-elide -coro-split -correlated-propagation -cross-dso-cfi -deadargelim -dce -die
    -dse -reg2mem -div-rem-pairs -early-cse-memssa -early-cse -elim-avail-extern -ee-instrument
    -flattencfg -float2int -forceattrs -inline -insert-gcov-profiling -gvn-hoist -gvn -globaldce
    -globalopt -globalsplit -guard-widening -hotcoldsplit -ipconstprop -ipsccp -indvars -irce
    -infer-address-spaces -inferattrs -inject-tli-mappings -instsimplify -instcombine -instnamer
    -jump-threading -lcssa -licm -libcalls-shrinkwrap -load-store-vectorizer -loop-data-prefetch
    -loop-deletion -loop-distribute -loop-fusion -loop-guard-widening -loop-idiom -loop-instsimplify
    -loop-interchange -loop-load-elim -loop-predication -loop-reroll -loop-rotate -loop-simplifycfg
    -loop-simplify -loop-sink -loop-reduce -loop-unroll-and-jam -loop-unroll -loop-unswitch
    -loop-vectorize -loop-versioning-licm -loop-versioning -loweratomic -lower-constant-intrinsics
    -lower-expect -lower-guard-intrinsic -lowerinvoke -lower-matrix-intrinsics -lowerswitch
    -lower-widenable-condition -memcpyopt -mergefunc -mergeicmps -mldst-motion -sancov
    -name-anon-globals -nary-reassociate -newgvn -pgo-memop-opt -partial-inliner
    -partially-inline-libcalls -post-inline-ee-instrument -functionattrs -mem2reg -prune-eh -reassociate
    -redundant-dbg-inst-elim -rpo-functionattrs -rewrite-statepoints-for-gc -sccp -slp-vectorizer -sroa
    -scalarizer -separate-const-offset-from-gep -simple-loop-unswitch -sink -speculative-execution -slsr
    -strip-dead-prototypes -strip-debug-declare -strip-nondebug -strip -tailcallelim -mergereturn
    """.split()  # noqa: SIM905
)
ACTIONS = PASSES + CHOICES
"""A sequence holds a byte for each. Only the passes' numbers are fixed: choices are stored by name."""
_ACTIONS = {name: action for action, name in enumerate(ACTIONS)}
# These change what a program means: they drop exception handlers and make atomic operations plain.
LOWER_INVOKE = _ACTIONS["-lowerinvoke"]
UNSAFE = frozenset((LOWER_INVOKE, _ACTIONS["-loweratomic"]))
SAFE_PASSES = tuple(name for action, name in enumerate(PASSES) if action not in UNSAFE)
# The passes that most often remove instructions from the training set, or clear the way for others to.
REDUCING_PASSES = tuple(
    """
    -aggressive-instcombine -correlated-propagation -deadargelim -dse -early-cse -early-cse-memssa
    -elim-avail-extern -functionattrs -globalopt -gvn -gvn-hoist -indvars -inline -instcombine -ipsccp
    -jump-threading -licm -load-store-vectorizer -loop-rotate -lower-expect -mem2reg -memcpyopt -mergefunc
    -mldst-motion -nary-reassociate -newgvn -reassociate -simplifycfg -slp-vectorizer -speculative-execution
    -sroa
    """.split()  # noqa: SIM905
)
# Those of them that shrink some programs a lot, but grow more programs than they shrink.
RISKY_PASSES = ("-inline", "-licm", "-load-store-vectorizer", "-loop-rotate")


def action_of(name: str | int) -> int:
    """The action number of a pass given by number, or by name with or without its dash."""
    if isinstance(name, int):
        if not 0 <= name < len(PASSES):
            raise InputError(f"unknown pass {name}: passes are numbered 0 to {len(PASSES) - 1}")
        return name
    flag = name if ":" in name else "-" + name.lstrip("-")
    if flag not in _ACTIONS:
        raise unknown("pass", flag, CHOICES if ":" in name else PASSES)
    return _ACTIONS[flag]


def actions_of(names: Iterable[str | int]) -> tuple[int, ...]:
    return tuple(map(action_of, names))


def names_of(sequence: Iterable[int]) -> list[str]:
    return [ACTIONS[action] for action in sequence]
