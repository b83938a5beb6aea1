"""The passes of LLVM 22 that are listed as actions, with their nesting, and those that may not be actions.

Stored weights refer to the passes by their places here, so a new one goes at the end of `PIPELINES`.
"""

_MODULE = """
    default<Oz> default<Os> default<O3> scc-oz-module-inliner module-inline always-inline called-value-propagation
    constmerge deadargelim elim-avail-extern globaldce globalopt hotcoldsplit inferattrs ipsccp ipsccp<no-func-spec>
    iroutliner mergefunc partial-inliner rpo-function-attrs strip-dead-prototypes
    """
_CGSCC = "argpromotion function-attrs inline"
_FUNCTION = """
    function-simplification<Oz> adce aggressive-instcombine alignment-from-assumptions bdce break-crit-edges
    callsite-splitting consthoist constraint-elimination correlated-propagation dce dfa-jump-threading div-rem-pairs
    drop-unnecessary-assumes dse early-cse early-cse<memssa> float2int gvn gvn<no-pre> gvn<no-pre;no-load-pre>
    gvn<split-backedge-load-pre> gvn-hoist infer-alignment instcombine instsimplify irce jump-threading lcssa
    libcalls-shrinkwrap load-store-vectorizer loop-distribute loop-fusion loop-load-elim loop-simplify loop-sink
    loop-unroll<O2> loop-unroll<O3;partial;runtime> loop-vectorize loop-versioning lower-constant-intrinsics
    lower-expect lower-switch mem2reg memcpyopt mergeicmps mergereturn mldst-motion mldst-motion<split-footer-bb>
    nary-reassociate partially-inline-libcalls reassociate reg2mem scalarizer sccp separate-const-offset-from-gep
    simplifycfg
    simplifycfg<no-keep-loops;switch-range-to-icmp>
    simplifycfg<no-keep-loops;hoist-common-insts;sink-common-insts>
    simplifycfg<forward-switch-cond;switch-to-arithmetic;switch-to-lookup;hoist-common-insts;sink-common-insts>
    simplifycfg<no-speculate-blocks;no-simplify-cond-branch>
    simplifycfg<bonus-inst-threshold=0;sink-common-insts>
    simplifycfg<bonus-inst-threshold=8;speculate-unpredictables>
    sink slp-vectorizer slsr speculative-execution sroa sroa<preserve-cfg> tailcallelim vector-combine
    """
_LOOP = """
    indvars loop-deletion loop-flatten loop-idiom loop-instsimplify loop-interchange loop-reduce loop-rotate
    loop-rotate<no-header-duplication> loop-simplifycfg loop-unroll-and-jam loop-unroll-full loop-versioning-licm
    """
_LOOP_WITH_MEMORY_SSA = "licm licm<no-allowspeculation> lnicm simple-loop-unswitch simple-loop-unswitch<nontrivial>"

PIPELINES = {
    name: nesting.format(name)
    for names, nesting in (
        (_MODULE, "{}"),
        (_CGSCC, "cgscc({})"),
        (_FUNCTION, "function({})"),
        (_LOOP, "function(loop({}))"),
        (_LOOP_WITH_MEMORY_SSA, "function(loop-mssa({}))"),
    )
    for name in names.split()
}
"""Each pass as an element of a module's pipeline."""
# By itself, instcombine aborts unless a second round would change nothing.
PIPELINES["instcombine"] = "function(instcombine<no-verify-fixpoint>)"
DROPS_EXCEPTIONS = "lower-invoke"
"""Agents only take this pass when the user has promised that nothing throws."""
PIPELINES[DROPS_EXCEPTIONS] = f"function({DROPS_EXCEPTIONS})"

_USEFUL = """
    aggressive-instcombine correlated-propagation dse early-cse early-cse<memssa> function-attrs globalopt gvn
    gvn<no-pre> gvn-hoist indvars inline instcombine ipsccp<no-func-spec> iroutliner jump-threading licm
    load-store-vectorizer loop-rotate mem2reg memcpyopt mergefunc reassociate
    simplifycfg<no-keep-loops;hoist-common-insts;sink-common-insts>
    simplifycfg<forward-switch-cond;switch-to-arithmetic;switch-to-lookup;hoist-common-insts;sink-common-insts>
    simplifycfg<bonus-inst-threshold=0;sink-common-insts>
    slp-vectorizer speculative-execution sroa vector-combine
    """
USEFUL = tuple(_USEFUL.split())
"""The passes that most often remove instructions from the training set, or clear the way for others to."""
RISKY = ("inline", "licm", "load-store-vectorizer", "loop-rotate")
CLEAN_UP = (
    "sroa",
    "early-cse<memssa>",
    "instcombine",
    "simplifycfg<no-keep-loops;hoist-common-insts;sink-common-insts>",
)
SLOW = (
    *((name, 40) for name in ("default<Oz>", "default<Os>", "default<O3>")),
    *((name, 20) for name in ("scc-oz-module-inliner", "function-simplification<Oz>")),
    *((name, 2) for name in ("iroutliner", "slp-vectorizer")),
)

REFUSED = {
    "changes what a program does": (
        r"lower-invoke|lower-atomic|internalize|metarenamer|extract-blocks|forceattrs|lowertypetests|wholeprogramdevirt"
        r"|strip|strip-nondebug|expand-variadics|hipstdpar-.*"
    ),
    "miscompiles some programs in LLVM 22": r"newgvn|attributor.*",
    "gives another module from one run to the next": r"gvn-sink",
    "instruments the program": r"\w+san(-module)?|san\w+-module|instrprof|.*-instr-gen|insert-gcov-profiling",
    "does not optimise": r"(view|dot|trigger|print)(-.*)?",
}
"""For each reason, a regular expression of the passes that it rules out."""
