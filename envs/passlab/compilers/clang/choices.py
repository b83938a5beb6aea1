"""Clang's actions. `builds.clang` says what each kind means.

Each is a heuristic or a pass that keeps the program's meaning and ABI. Left out on purpose are the passes with known
miscompilations (NewGVN, GVN sinking, the attributor, the IR outliner), interprocedural register allocation, which a
linker's stubs can break, and whatever touches floating point, unwind tables, stack protection or tail calls.

Stored results number these choices, so a new one goes at the end of `ALL_CHOICES`. One that proves unsafe
stays here, and is listed in `builds.choices.RETIRED`.
"""

from passlab.builds.choices import SAVE_RESTORE

_OPT = """
    inline-threshold=-30 inline-threshold=0 inline-threshold=15 inline-threshold=30 inline-threshold=60
    inline-call-penalty=10 inline-call-penalty=45 inline-instr-cost=3 inline-deferral
    enable-merge-functions enable-gvn-hoist enable-pre=false enable-load-pre=false enable-load-in-loop-pre=false
    enable-split-backedge-in-load-pre enable-constraint-elimination=false enable-dse-partial-store-merging=false
    disable-licm-promotion licm-mssa-optimization-cap=0 enable-loop-header-duplication replexitval=never
    indvars-widen-indvars=false disable-lftr jump-threading-threshold=0 jump-threading-threshold=12
    phi-node-folding-threshold=0 phi-node-folding-threshold=1 phi-node-folding-threshold=5
    two-entry-phi-node-folding-threshold=0 two-entry-phi-node-folding-threshold=2 bonus-inst-threshold=0
    simplifycfg-branch-fold-threshold=0 speculate-one-expensive-inst=false simplifycfg-sink-common=false
    simplifycfg-hoist-common=false simplifycfg-max-small-block-size=0 simplifycfg-merge-cond-stores=false
    instcombine-code-sinking=false instcombine-negator-enabled=false slp-threshold=1000 slp-threshold=-2
    opt-disable=licm opt-disable=reassociate opt-disable=indvars opt-disable=loop-rotate opt-disable=jump-threading
    opt-disable=correlated-propagation opt-disable=gvn opt-disable=loop-idiom
"""
_PASSES = """
    default<Oz> function(gvn-hoist,instcombine<max-iterations=2;no-verify-fixpoint>) function(sink) function(gvn)
    function(simplifycfg<hoist-common-insts;sink-common-insts>) function(jump-threading,simplifycfg)
    function(nary-reassociate) function(slsr,dce) function(loop(loop-rotate),simplifycfg) function(lower-switch)
    function(early-cse<memssa>,dse) function(mldst-motion<split-footer-bb>) function(mergereturn)
    function(reg2mem,sroa,simplifycfg) function(load-store-vectorizer)
    function(separate-const-offset-from-gep,early-cse)
"""
_CODEGEN = """
    enable-machine-outliner machine-outliner-reruns=2 outliner-benefit-threshold=8
    disable-lsr lsr-insns-cost=false lsr-drop-solution disable-machine-licm hoist-const-loads=false
    disable-machine-sink disable-postra-machine-sink machine-sink-split=false sink-insts-to-avoid-spills
    disable-machine-cse disable-constant-hoisting consthoist-gep disable-cgp disable-complex-addr-modes
    disable-cgp-branch-opts disable-preheader-prot cgp-freq-ratio-to-skip-merge=1000
    disable-block-placement apply-ext-tsp-for-size disable-tail-duplicate disable-early-taildup tail-merge-size=1
    tail-merge-size=2 tail-merge-threshold=2000 enable-shrink-wrap=false enable-misched=false
    pre-RA-sched=list-burr pre-RA-sched=list-hybrid join-globalcopies=false terminal-rule=false
    split-spill-mode=size regalloc-csr-first-time-cost=8 greedy-reverse-local-assignment enable-local-reassign
    greedy-regclass-priority-trumps-globalness phi-elim-split-all-critical-edges disable-phi-elim-edge-splitting
    min-jump-table-entries=8 min-jump-table-entries=1000 optsize-jump-table-density=70 jump-is-expensive
    combiner-global-alias-analysis combiner-store-merging=false
"""
_BY_TARGET = {
    ("x86", "i386", "i686"): """no-x86-call-frame-opt fixup-byte-word-insts=false x86-cmov-converter=false
        disable-x86-lea-opt""",
    ("arm", "thumb"): "arm-promote-constant arm-global-merge=false disable-post-ra ifcvt-limit=0",
    ("riscv",): """riscv-enable-global-merge=false riscv-max-build-ints-cost=8 riscv-enable-sink-fold=false
        riscv-min-jump-table-entries=12""",
}
# These changed no object in benchmarks/choices.py, so they keep their numbers and are not offered.
_IDLE = """
    codegen:cgp-freq-ratio-to-skip-merge=1000 codegen:disable-cgp-branch-opts codegen:disable-complex-addr-modes
    codegen:enable-local-reassign codegen:greedy-regclass-priority-trumps-globalness codegen:hoist-const-loads=false
    codegen:riscv-max-build-ints-cost=8 codegen:tail-merge-threshold=2000 opt:disable-licm-promotion
    opt:enable-constraint-elimination=false opt:enable-dse-partial-store-merging=false
    opt:enable-loop-header-duplication opt:enable-split-backedge-in-load-pre opt:inline-deferral
    opt:simplifycfg-merge-cond-stores=false opt:speculate-one-expensive-inst=false
    pass:function(mldst-motion<split-footer-bb>)
"""


def _words(kind: str, text: str) -> list[str]:
    return [f"{kind}:{word}" for word in text.split()]


_TARGETS = {choice: targets for targets, text in _BY_TARGET.items() for choice in _words("codegen", text)}
CHOICES = (*_words("opt", _OPT), *_words("pass", _PASSES), *_words("codegen", _CODEGEN), *_TARGETS)
NO_OUTLINING = "codegen:enable-machine-outliner=never"
ALL_CHOICES = (*CHOICES, NO_OUTLINING, SAVE_RESTORE)
"""`CHOICES` are the default actions of a config, and stored sweeps are named by them, so later choices go only here."""


def suits(choice: str, target: str) -> bool:
    targets = "riscv" if choice == SAVE_RESTORE else _TARGETS.get(choice, "")
    return choice not in _IDLE.split() and target.startswith(targets)
