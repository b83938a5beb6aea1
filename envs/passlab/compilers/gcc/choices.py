"""GCC's actions. `builds.gcc` says what each kind means.

Nearly all of them turn off a pass that -Os runs, or move one of its thresholds. Left out on purpose is whatever
touches the ABI, floating point, the aliasing rules, frame pointers, unwind tables, tail calls, the order of
definitions or hardening, and the passes that no level runs and that have a record of wrong code: interprocedural
points-to analysis, store motion, and selective and modulo scheduling.

Stored results number these choices, so a new one goes at the end.
"""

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

CHOICES = (
    "level:z",
    *(f"flag:no-{name}" for name in _TURNED_OFF.split()),
    *(f"flag:{name}" for name in _TURNED_ON.split()),
    *(f"param:{setting}" for setting in _PARAMS.split()),
)
