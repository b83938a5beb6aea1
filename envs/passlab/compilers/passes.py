"""LLVM 10's passes, numbered as in CompilerGym."""

from passlab.compilers.actions import ActionTable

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
# These change what a program means: they drop exception handlers and make atomic operations plain.
_UNSAFE_PASSES = ("-lowerinvoke", "-loweratomic")
SAFE_PASSES = tuple(name for name in PASSES if name not in _UNSAFE_PASSES)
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

ACTIONS = ActionTable(
    PASSES,
    REDUCING_PASSES,
    RISKY_PASSES,
    _UNSAFE_PASSES,
    "-lowerinvoke",
    prefix="-",
    clean_up=("-sroa", "-early-cse-memssa", "-instcombine", "-simplifycfg"),
    # The inliner's threshold is too high for size. It takes only the smallest functions while they are still bloated.
    prelude=("-reg2mem", "-inline"),
    often_refused=("-newgvn",),
)
action_of = ACTIONS.number
actions_of = ACTIONS.numbers_of
names_of = ACTIONS.names_of
