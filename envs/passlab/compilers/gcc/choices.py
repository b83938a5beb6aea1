"""GCC's actions. `builds.gcc` says what each kind means.

Nearly all of them turn off a pass that -Os runs, or move one of its thresholds. Left out on purpose is whatever
touches the ABI, floating point, the aliasing rules, frame pointers, unwind tables, tail calls, the order of
definitions or hardening, and the passes that no level runs and that have a record of wrong code: interprocedural
points-to analysis, store motion, and selective and modulo scheduling.

A pass can be skipped only if a documented -fno- option turns it off too, so that the later passes are known to cope.

Stored results number these choices, so a new one goes at the end of `ALL_CHOICES`.
"""

from passlab.builds.choices import SAVE_RESTORE

_TURNED_OFF = """
    auto-inc-dec bit-tests branch-count-reg caller-saves code-hoisting combine-stack-adjustments compare-elim
    cprop-registers crossjumping cse-follow-jumps dce dse early-inlining expensive-optimizations forward-propagate
    function-cse gcse guess-branch-probability if-conversion if-conversion2 inline-functions
    inline-functions-called-once inline-small-functions ipa-bit-cp ipa-cp ipa-modref ipa-pure-const ipa-ra
    ipa-reference ipa-sra ipa-vrp ira-hoist-pressure ira-share-spill-slots ivopts jump-tables lra-remat
    move-loop-invariants move-loop-stores partial-inlining peephole2 reorder-blocks rerun-cse-after-loop
    schedule-insns schedule-insns2 section-anchors shrink-wrap split-wide-types ssa-phiopt store-merging thread-jumps
    tree-bit-ccp tree-ccp tree-ch tree-coalesce-vars tree-copy-prop tree-dce tree-dominator-opts tree-dse
    tree-forwprop tree-fre tree-loop-distribute-patterns tree-loop-im tree-loop-ivcanon tree-loop-optimize
    tree-phiprop tree-pre tree-pta tree-reassoc tree-scev-cprop tree-sink tree-slsr tree-sra tree-switch-conversion
    tree-tail-merge tree-ter tree-vrp
"""
_TURNED_ON = """
    conserve-stack gcse-after-reload ira-loop-pressure ira-algorithm=priority ira-region=all ira-region=mixed
    live-range-shrinkage optimize-strlen rename-registers reorder-blocks-algorithm=simple split-wide-types-early
    tree-cselim tree-partial-pre web
"""
_PARAMS = """
    case-values-threshold=3 case-values-threshold=8 case-values-threshold=16 early-inlining-insns=0
    early-inlining-insns=14 gcse-cost-distance-ratio=0 gcse-unrestricted-cost=0 iv-consider-all-candidates-bound=0
    iv-max-considered-uses=3 large-function-growth=0 large-stack-frame=32 logical-op-non-short-circuit=0
    logical-op-non-short-circuit=1 max-completely-peel-times=0 max-cse-path-length=2 max-hoist-depth=2
    max-inline-functions-called-once-insns=60 max-inline-functions-called-once-insns=300
    max-inline-functions-called-once-loop-depth=0 max-inline-insns-size=3 max-inline-insns-size=8
    max-jump-thread-duplication-stmts=0 max-rtl-if-conversion-insns=1 max-rtl-if-conversion-unpredictable-cost=0
    max-stores-to-sink=0 max-tail-merge-comparisons=100 sink-frequency-threshold=0 sink-frequency-threshold=100
    sra-max-scalarization-size-Osize=64 switch-conversion-max-branch-ratio=2 uninlined-function-insns=0
    uninlined-function-insns=5 uninlined-function-insns=9
"""
_LATER = """
    flag:no-printf-return-value flag:no-sched-critical-path-heuristic flag:no-sched-last-insn-heuristic
    param:gcse-cost-distance-ratio=100 param:ira-max-conflict-table-size=0
    param:jump-table-max-growth-ratio-for-size=100 param:max-combine-insns=2
    param:max-inline-functions-called-once-insns=20 param:max-predicted-iterations=1 param:max-slsr-cand-scan=1
"""
_SKIPPED = """
    tree-forwprop2 tree-fre3 tree-threadfull1 tree-vrp1 tree-phiopt2 tree-ch2 tree-dom2 tree-reassoc1 tree-lim2
    tree-pre tree-sink1 tree-loop tree-sccp tree-ivopts tree-reassoc2 tree-slsr tree-dom3 tree-threadfull2 tree-vrp2
    tree-forwprop4 tree-sink2 tree-uncprop1 rtl-subreg1 rtl-fwprop1 rtl-cprop1 rtl-hoist rtl-ce1 rtl-loop2_invariant
    rtl-cprop3 rtl-cse2 rtl-fwprop2 rtl-ce2 rtl-ce3 rtl-cprop_hardreg rtl-bbro rtl-sched2
"""
# These changed no object in benchmarks/choices.py, so they keep their numbers and are not offered.
_IDLE = """
    flag:gcse-after-reload flag:no-inline-functions flag:no-ipa-bit-cp flag:no-ipa-reference flag:no-schedule-insns
    flag:tree-cselim flag:tree-partial-pre param:early-inlining-insns=0 param:early-inlining-insns=14
    param:large-function-growth=0 param:max-completely-peel-times=0 param:max-rtl-if-conversion-insns=1
    param:max-rtl-if-conversion-unpredictable-cost=0 param:max-stores-to-sink=0 param:max-tail-merge-comparisons=100
    param:sra-max-scalarization-size-Osize=64 param:switch-conversion-max-branch-ratio=2
"""
_TARGETS = {
    SAVE_RESTORE: "riscv",
    "machine:no-explicit-relocs": "riscv",
    "machine:tune=cortex-m3": "arm",
    "flag:schedule-insns": "arm",
    "machine:tune=nocona": "x86_64",
    "flag:tree-slp-vectorize": "x86_64",
}

CHOICES = (
    "level:z",
    *(f"flag:no-{name}" for name in _TURNED_OFF.split()),
    *(f"flag:{name}" for name in _TURNED_ON.split()),
    *(f"param:{setting}" for setting in _PARAMS.split()),
)
"""The default actions of a config. Stored sweeps are named by them, so they do not change."""
ALL_CHOICES = (*CHOICES, *_LATER.split(), *(f"skip:{name}" for name in _SKIPPED.split()), *_TARGETS)


def suits(choice: str, target: str) -> bool:
    return choice not in _IDLE.split() and target.startswith(_TARGETS.get(choice, ""))
