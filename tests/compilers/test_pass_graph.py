"""Whatever the graph skips, it gives what a replay from scratch gives."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tasks
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.loading import load_programs
from passlab.compilers.passes import PASSES, REDUCING_PASSES, actions_of
from passlab.sandbox.sandbox import Sandbox

# -mergereturn reports no change when it has made one.
actions = st.sampled_from(actions_of([*REDUCING_PASSES, "-mergereturn", "-reg2mem"])) | st.integers(0, len(PASSES) - 1)


@st.composite
def families(draw):
    """Sequences that share prefixes and meet again, as a search's do."""
    parent = draw(st.lists(actions, min_size=10, max_size=30))
    edits = draw(st.lists(st.tuples(st.integers(0, 30), st.lists(actions, max_size=3)), min_size=3, max_size=6))
    return [parent, *(parent[:at] + new + parent[at + 1 :] for at, new in edits)]


@given(index=st.integers(0, 3), family=families())
def test_skipping_equals_replay(pool, small, index, family):
    [outcome] = pool.run([Job(partial(tasks.skipped_and_replayed, family), small[index], Setup(exact=True))])
    for skipped, replayed, shortened in outcome.unwrap():
        assert skipped == replayed == shortened


@given(index=st.integers(0, 3), family=families())
def test_snapshots_and_eviction_change_nothing(pool, small, index, family):
    task = partial(tasks.with_small_caches, partial(tasks.skipped_and_replayed, family))
    triples, held = pool.run([Job(task, small[index], Setup(max_growth=49, exact=True))])[0].unwrap()
    assert held <= 60_000
    for skipped, replayed, shortened in triples:
        assert skipped == replayed == shortened


def test_known_edges_run_no_pass(small):
    def passes_run(*names):
        return sandbox.run([Job(partial(tasks.trace, actions_of(names)), small[0], Setup(exact=True))])[0].passes

    with Sandbox() as sandbox:
        assert passes_run("sroa", "ipconstprop", "ipconstprop", "instcombine", "barrier") == 3
        assert passes_run("sroa", "instcombine") == 0
        assert passes_run("ipconstprop", "sroa", "ipconstprop", "instcombine") == 1


def test_the_passes_and_functions_that_are_skipped_would_not_have_changed(pool, built_in, c_program):
    source = "#include <string.h>\n#include <math.h>\nstruct P { int a, b; };\n"
    source += "long f(struct P *p, struct P *q) { return p->a == q->a && p->b == q->b ? sqrt(p->a) : 0x123456789abc; }"
    programs = [c_program(source), *built_in[::4]]
    outcomes = pool.run([Job(partial(tasks.shortcuts_that_differ, 0), program) for program in programs])
    assert [outcome.unwrap() for outcome in outcomes] == [[]] * len(programs)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("loweratomic", "define i32 @f(i32* %p) { %x = load atomic i32, i32* %p acquire, align 4 ret i32 %x }"),
        ("loweratomic", "define void @f(i32* %p) { store atomic i32 1, i32* %p release, align 4 ret void }"),
        ("loweratomic", "define void @f() { fence seq_cst ret void }"),
        (
            "lower-constant-intrinsics",
            "declare i1 @llvm.is.constant.i8(i8) define i1 @f() { %c = call i1 @llvm.is.constant.i8(i8 1) ret i1 %c }",
        ),
        (
            "rewrite-statepoints-for-gc",
            'declare void @g() define void @f() gc "statepoint-example" { call void @g() ret void }',
        ),
        ("inline", "define linkonce_odr void @f() { ret void }"),
        ("inline", "define void @g() { ret void } define void @f() { call void @g() ret void }"),
        ("mergefunc", "define internal void @g() { ret void } define internal void @f() { ret void }"),
        (
            "canonicalize-aliases",
            "@a = alias void (), void ()* @b @b = alias void (), void ()* @f define void @f() { ret void }",
        ),
        ("elim-avail-extern", "@v = available_externally constant i8 1 define void @f() { ret void }"),
        ("elim-avail-extern", "define available_externally void @f() { ret void }"),
        ("strip-dead-prototypes", "@v = external global i8 define void @f() { ret void }"),
        ("strip-dead-prototypes", "declare void @g() define void @f() { ret void }"),
        ("constmerge", "@v = private constant i8 1 define void @f() { ret void }"),
    ],
)
def test_a_pass_runs_where_the_rare_thing_that_it_needs_is_present(pool, c_program, name, text):
    job = Job(partial(tasks.changes_module, actions_of([name])), c_program(text, "a.ll"), Setup(exact=True))
    assert pool.run([job])[0].unwrap()


@pytest.mark.slow
def test_no_shortcut_changes_a_result_on_the_training_set(pool):
    programs = [program for program in load_programs(["sources-train:150"], pool) if program.instructions < 1500]
    jobs = [Job(partial(tasks.shortcuts_that_differ, seed), program) for seed, program in enumerate(programs)]
    assert [outcome.unwrap() for outcome in pool.run(jobs)] == [[]] * len(programs)


@pytest.mark.slow
def test_no_shortcut_changes_a_result_on_the_corpus(pool, reference):
    suites = ["blas-v0", "cbench-v1", "chstone-v0", "mibench-v1", "npb-v0", "opencv-v0", "tensorflow-v0"]
    programs = load_programs([f"{name}:5" for name in suites], pool)
    outcomes = pool.run([Job(partial(tasks.shortcuts_that_differ, 1), program) for program in programs])
    assert [outcome.unwrap() for outcome in outcomes] == [[]] * len(programs)


def test_a_pass_is_not_inert_where_its_intrinsic_is_used(pool, c_program):
    text = "declare i1 @llvm.experimental.widenable.condition()\ndefine i1 @f() {\n"
    text += "  %c = call i1 @llvm.experimental.widenable.condition()\n  ret i1 %c\n}"
    job = Job(partial(tasks.trace, actions_of(["lower-widenable-condition"])), c_program(text, "a.ll"))
    assert pool.run([job])[0].unwrap()[1] == [1]


def test_a_snapshot_keeps_dead_constants_and_aliases(pool, c_program):
    text = "@v = global [2 x i32] zeroinitializer @a = alias i32 (), i32 ()* @f define i32 @f() {"
    text += "%x = load i32, i32* getelementptr ([2 x i32], [2 x i32]* @v, i64 0, i64 1) ret i32 0 }"
    [outcome] = pool.run([Job(partial(tasks.has_snapshot, actions_of(["dce"])), c_program(text, "a.ll"))])
    assert outcome.unwrap()


def test_growth_is_limited(pool, c_program):
    program = c_program("int f(int *a) { int s = 0;" + "if (a[s]) s += a[1];" * 60 + "return s; }")
    bloat = actions_of(["sroa", "instcombine", "gvn", "break-crit-edges", "reg2mem"])
    [outcome] = pool.run([Job(partial(tasks.trace, bloat), program, Setup(max_growth=1.001))])
    assert "-reg2mem grew the module" in outcome.error


MODULE = """
@g = internal global [2 x i8] c"ab"
declare i32 @h(i32)
define i32 @f(i32 %a, i32* %p, double %d) #0 {
entry:
  %x = add nsw i32 %a, 1
  %y = mul i32 %a, %x
  %l = load i32, i32* %p, align 4, !range !0
  %c = icmp slt i32 %y, %l
  %e = fadd double %d, 1.5
  %r = call i32 @h(i32 signext %x)
  %s = insertvalue {i32, i32} undef, i32 %r, 0
  call void asm "nop", ""()
  br i1 %c, label %one, label %two
one:
  br label %two
two:
  %v = phi i32 [%x, %entry], [%y, %one]
  ret i32 %v
}
attributes #0 = { nounwind "key"="value" }
!0 = !{i32 0, i32 9}
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("add nsw", "add"),
        ("%a, 1", "%a, 2"),
        ("slt", "sgt"),
        ("align 4", "align 2"),
        ("i32 9", "i32 8"),
        (", !range !0", ""),
        ("1.5", "2.5"),
        ("signext", "zeroext"),
        ("%r, 0", "%r, 1"),
        ('"nop"', '"hlt"'),
        ("asm", "asm sideeffect"),
        ("nounwind", "noinline"),
        ('"value"', '"other"'),
        ('c"ab"', 'c"ac"'),
        ("internal global", "internal constant"),
        ("internal", "weak"),
        ("@h", "@abs"),
        ("[%x, %entry], [%y, %one]", "[%x, %one], [%y, %entry]"),
        ("ret i32 %v", "ret i32 %v\n  uselistorder i32 %a, {1, 0}"),
    ],
)
def test_the_fingerprint_sees(pool, old, new):
    [outcome] = pool.run(
        [Job(partial(tasks.fingerprints, MODULE, MODULE.replace("%y", "%z"), MODULE.replace(old, new)))]
    )
    original, renamed, changed = outcome.unwrap()
    assert original == renamed != changed
