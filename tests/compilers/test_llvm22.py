import csv
import random
import subprocess
from functools import partial

import gymnasium
import numpy as np
import pytest

import llvm22_tasks as tasks
import passlab.envs  # noqa: F401
from commands import passlab as run_passlab
from commands import records, refusal
from passlab.agents import storage
from passlab.builds.acceptance import symbol_fault
from passlab.builds.elf import read_image
from passlab.compilers.features import named
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.llvm22 import pipelines
from passlab.compilers.llvm22.installation import tool
from passlab.compilers.llvm22.pipelines import ACTIONS
from passlab.compilers.loading import load_programs
from passlab.compilers.setups import SetupConfig
from passlab.errors import InputError
from passlab.experiments.configs.files import read_config
from passlab.experiments.policies import find_policy
from passlab.measure.replay import confirm, replay
from passlab.measure.scores import score
from passlab.sandbox.metered_pool import MeteredPool

TOOLCHAIN = "llvm-22"
SIZE = Setup(reward="size")
NAME = "builtin-test/lru_cache"
# Every kind of count: a switch, phis, an invoke, wide constants, a block's address and unary operators.
VARIED_IR = b"""
@table = global i8* blockaddress(@f, %join)
declare i32 @g(i32)
declare i32 @personality(...)
define i32 @f(i32 %x, i128 %wide, float %real) personality i32 (...)* @personality {
entry:
  %slot = alloca i64
  store i64 1, i64* %slot
  %one = add i128 %wide, 1
  %almost_one = add i128 %one, 18446744073709551617
  %almost_zero = xor i128 %almost_one, 18446744073709551616
  %negated = fneg float %real
  %frozen = freeze i32 %x
  switch i32 %x, label %join [i32 0, label %calls i32 1, label %join i32 7, label %throws]
calls:
  %called = call i32 @g(i32 0)
  %small = icmp slt i32 %called, 1
  br i1 %small, label %join, label %throws
throws:
  %invoked = invoke i32 @g(i32 2) to label %join unwind label %handler
handler:
  %caught = landingpad {i8*, i32} cleanup
  %code = extractvalue {i8*, i32} %caught, 1
  resume {i8*, i32} %caught
join:
  %result = phi i32 [0, %entry], [0, %entry], [%called, %calls], [%invoked, %throws]
  %narrow = trunc i128 %almost_zero to i32
  %sum = add i32 %result, %narrow
  ret i32 %sum
}
"""
FIRMWARE = """
extern "C" int poll(int);
struct Driver { Driver() { poll(1); } } driver;
float filter(float x, int n) {
    for (int i = 0; i < n; i++)
        switch (poll(i)) {
            case 1: x *= 3; break;
            case 2: x += poll(7); break;
            case 4: x /= 7; break;
            case 5: return 0;
        }
    return x;
}
"""
SHORT_LOOP = """
target triple = "x86_64-unknown-linux-gnu"
declare void @g(i64)
define void @f() {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  call void @g(i64 %i)
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, 12
  br i1 %done, label %exit, label %loop
exit:
  ret void
}
"""


@pytest.fixture(scope="module")
def program(pool):
    return load_programs([NAME], pool, toolchain=TOOLCHAIN)[0]


@pytest.fixture
def load(tmp_path, pool):
    def load_file(name, content, flags=()):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_programs([tmp_path / name], pool, flags, TOOLCHAIN)[0]

    return load_file


def call(pool, task, *job):
    return pool.run([Job(task, *job)])[0].unwrap()


def output_of(name, *arguments, stdin=b""):
    return subprocess.run([tool(name), *arguments], input=stdin, capture_output=True, check=True).stdout


def body(text):
    """A module's text without the lines that name its file."""
    return text[text.index("target datalayout") :]


def stock_opt(pipeline, module):
    return body(output_of("opt", "-S", f"-passes={pipeline}", stdin=module).decode())


def test_both_llvms_count_the_same_features(pool):
    on_10, on_22 = call(pool, partial(tasks.features_on_both_llvms, VARIED_IR))
    assert on_22 == on_10
    counts = named(np.array(on_22))
    expected = {"TotalInsts": 19, "numConstOnes": 5, "numConstZeroes": 4, "NumEdges": 8, "morePreds": 1, "testUnary": 5}
    assert {name: counts[name] for name in expected} == expected


def test_both_llvms_generate_code_in_one_process(pool):
    compiled, code = call(pool, partial(tasks.generate_code_with_both_llvms, b"define i32 @f() { ret i32 7 }"))
    assert compiled
    assert read_image(code).exported == {"f"}


@pytest.mark.parametrize("seed", range(3))
def test_stock_opt_reproduces_a_walk_through_every_pass(pool, program, seed):
    rng = random.Random(seed)
    names = [name for name in ACTIONS.names if name != "loop-unroll<O3;partial;runtime>" or seed == 0]
    names += ["sroa,instcombine", "licm<no-allowspeculation>,loop(indvars)", "instcombine", "instcombine"]
    rng.shuffle(names)
    task = partial(tasks.walked_and_replayed, ACTIONS.numbers_of(names))
    sequence, walked, replayed, text = call(pool, task, program)
    assert 20 < len(sequence) < len(names)
    assert walked == replayed
    assert stock_opt(pipelines.join(ACTIONS.names_of(sequence)), program.ir) == body(text)


@pytest.mark.slow
def test_the_passes_that_are_skipped_would_not_have_changed(pool):
    programs = load_programs(["sources-train:60"], pool, toolchain=TOOLCHAIN)
    jobs = [Job(partial(tasks.skipped_passes_that_act, n), p) for n, p in enumerate(programs) if p.instructions < 300]
    counts, acting = zip(*(outcome.unwrap() for outcome in pool.run(jobs)), strict=True)
    assert sum(counts) > 1000
    assert not any(acting)


def test_a_module_has_a_snapshot_even_after_a_standard_pipeline(pool):
    [program] = load_programs(["builtin-test/keccak_sponge"], pool, toolchain=TOOLCHAIN)
    sequence = ACTIONS.numbers_of(["inferattrs", "sroa", "default<Oz>", "reg2mem", "default<O3>"])
    assert call(pool, partial(tasks.snapshots_after_each_pass, sequence), program) == [True] * 5


@pytest.mark.parametrize("names", [[], ["sroa"], ["default<Oz>", "licm", "module(function(gvn,dse))", "instcombine"]])
def test_a_pipeline_splits_into_the_actions_that_made_it(names):
    assert pipelines.split(pipelines.join(names)) == names


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("instcombne", "unknown pass 'instcombne': did you mean 'instcombine'"),
        ("function(sroa,gnv)", "unknown pass 'gnv'"),
        ("function(sroa", "malformed: its brackets do not match"),
        ("sroa,,gvn", "malformed"),
        ("", "malformed"),
        ("gvn<fast>", "malformed: invalid GVN pass parameter 'fast'"),
        ("function(globalopt)", "globalopt needs another nesting"),
        ("function(loop(licm))", "licm needs another nesting"),
        ("sroa,lower-invoke", "'lower-invoke' cannot be an action, since it changes what a program does"),
        ("function(newgvn)", "'newgvn' cannot be an action, since it miscompiles"),
        ("dot-cfg", "cannot be an action"),
    ],
)
def test_a_bad_action_gets_one_line_with_its_cause(action, message):
    with pytest.raises(InputError, match=message) as raised:
        ACTIONS.number(action)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--target=aarch64-linux-gnu",
        "--target=thumbv7em-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard",
        "--target=riscv32-unknown-elf -march=rv32imafc -mabi=ilp32f",
    ],
)
def test_the_baseline_is_what_clang_oz_gives(pool, load, tmp_path, flags):
    program = load("firmware.cpp", FIRMWARE, flags.split())
    from_clang = output_of("clang", *flags.split(), "-Oz", "-c", tmp_path / "firmware.cpp", "-o", "-")
    assert call(pool, tasks.baselines, program, SIZE)[0] == read_image(from_clang).size
    written = call(pool, tasks.baseline_object, program, SIZE)
    assert read_image(written).size == read_image(from_clang).size
    assert not symbol_fault(read_image(from_clang), read_image(written))
    assert b".init_array" in written
    abi_flags = slice(48, 52) if written[4] == 2 else slice(36, 40)
    assert written[abi_flags] == from_clang[abi_flags]


def test_the_papers_baseline_is_weaker_since_it_lacks_minsize(pool, load):
    program = load("loop.ll", SHORT_LOOP)
    assert call(pool, tasks.baselines, program) == (7, {"default<Oz>": 13})


def test_a_mach_o_object_is_measured(pool, load, tmp_path):
    program = load("firmware.cpp", FIRMWARE, ["--target=arm64-apple-macos13"])
    table = output_of("llvm-size", "--format=darwin", "-", stdin=call(pool, tasks.baseline_object, program, SIZE))
    sections = [line.rpartition(": ") for line in table.decode().splitlines() if "Section" in line]
    stored = sum(int(size) for name, _, size in sections if "__common" not in name and "__bss" not in name)
    assert call(pool, tasks.baselines, program, SIZE)[0] == stored > 100


def test_both_baselines_are_generated_for_the_programs_own_target(pool, load):
    for_ios = SHORT_LOOP.replace("unknown-linux-gnu", "apple-ios11.2.0")
    program = load("ios.ll", for_ios.replace("@f()", "@f() minsize optsize uwtable"))
    true_oz, others = call(pool, tasks.baselines, program, SIZE)
    assert true_oz == others["default<Oz>"]


def test_the_first_module_is_marked_for_what_the_reward_wants(pool, load, program):
    loop = load("loop.ll", SHORT_LOOP)
    assert "minsize" not in call(pool, tasks.first_module, loop)[1]
    assert "minsize" in call(pool, tasks.first_module, loop, SIZE)[1]
    assert "Attrs: minsize nounwind optsize uwtable\ndefine" in call(pool, tasks.first_module, program)[1]
    assert "Attrs: nounwind uwtable\ndefine" in call(pool, tasks.first_module, program, Setup(reward="runtime"))[1]


def test_text_that_only_llvm_10_can_parse_is_read(load):
    old = "%T = type { i32 }\ndefine void @f(%T* sret %out) {\n  ret void\n}\n"
    assert load("old.ll", old).instructions == 1


def newer_bitcode():
    """Bitcode that names LLVM 31 as its producer, and is unreadable after that."""
    bitcode = output_of("llvm-as", "-o", "-", stdin=SHORT_LOOP.encode())
    bits = "".join(f"{byte:08b}"[::-1] for byte in bitcode)

    def char6(text):
        alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"
        return "".join(f"{alphabet.index(character):06b}"[::-1] for character in text)

    bits = bits.replace(char6("LLVM22"), char6("LLVM31"))
    renamed = bytes(int(bits[start : start + 8][::-1], 2) for start in range(0, len(bits), 8))
    return renamed[:400] + bytes(40) + renamed[440:]


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("new.ll", 'define void @f() later {\nret void\n}\n!0 = !{!"clang version 24.1.0"}', [], "from LLVM 24"),
        ("new.bc", newer_bitcode, [], "from LLVM 31, which is newer"),
        ("wrong.ll", "define void @f() {\n  ret i32 1\n}", [], "not valid LLVM 22 IR"),
        ("cut.bc", b"BC\xc0\xde\x35\x14\x00\x00", [], "truncated or corrupt"),
        ("wide.ll", SHORT_LOOP.encode("utf-16"), [], "UTF-16"),
        (
            "wasm.ll",
            SHORT_LOOP.replace("x86_64-unknown-linux-gnu", "wasm32-unknown-wasi"),
            [],
            "wasm32.* not supported",
        ),
        ("avr.c", "int f(void) { return 1; }", ["--target=avr"], "avr.* not supported"),
        ("z80.c", "int f(void) { return 1; }", ["--target=z80"], "z80.* not supported"),
        ("o0.c", "int f(void) { return 1; }", ["-O0"], "every function is marked optnone"),
        ("empty.c", "", [], "the module is empty"),
        ("header.c", '#include "missing.h"', [], "add its folder with -I"),
    ],
)
def test_a_bad_program_gets_one_line_with_its_cause(load, name, content, flags, message):
    with pytest.raises(InputError, match=message) as raised:
        load(name, content() if callable(content) else content, flags)
    assert "\n" not in str(raised.value)


def test_a_c_plus_plus_program_is_run_with_its_constructors_and_exceptions(pool, load, confined):
    code = """
    extern "C" int puts(const char *);
    int started = puts("first") >= 0;
    int main() { try { throw started; } catch (int caught) { return caught - 1; } }
    """
    result = call(pool, partial(replay, ACTIONS.numbers_of(["sroa", "globalopt"]), True), load("throws.cpp", code))
    assert (result.checked, result.note) == ("ran", "")


def test_exception_handlers_only_go_when_the_user_has_promised_that_nothing_throws(pool, load):
    program = load("throws.ll", VARIED_IR)
    task = partial(tasks.walked_and_replayed, ACTIONS.numbers_of(["lower-invoke"]))
    assert "invoke " in call(pool, task, program)[-1]
    assert "invoke " not in call(pool, task, program, Setup(no_exceptions=True))[-1]


@pytest.mark.parametrize("preset", ["mining-llvm-22", "mining-llvm-22-size", "shipped-lm-ma-es-llvm-22"])
def test_the_shipped_weights_come_from_their_presets(preset):
    [trial] = read_config(preset).examples
    _, facts = storage.load(storage.shipped(trial.agent.name, TOOLCHAIN, trial.reward))
    assert (facts["agent"], facts["reward"]) == (trial.agent.dump(), trial.reward)


@pytest.mark.slow
def test_the_shipped_portfolio_beats_the_true_oz_on_held_out_programs(pool):
    programs = load_programs(["builtin-test/keccak_sponge", NAME], pool, toolchain=TOOLCHAIN)
    metered = MeteredPool(pool)
    miner = find_policy("miner", SetupConfig(toolchain=TOOLCHAIN)).build(metered, seed=0)
    assert miner.knowledge.follows.shape[1] == len(ACTIONS)
    assert score(confirm(metered, programs, miner.solve(programs), run=False))["M"] > 0


def test_the_environment_takes_passes_and_pipelines_as_actions():
    options = {"programs": NAME, "toolchain": TOOLCHAIN, "actions": ["sroa", "instcombine,simplifycfg"]}
    with gymnasium.make("passlab/PhaseOrdering-v0", **options) as env:
        observation, _ = env.reset(seed=0)
        rewards = [env.step(action)[1] for action in (0, 0, 1)]
    assert observation.shape == (56,)
    assert rewards[0] > 0
    assert rewards[1] == 0
    assert rewards[2] > 0


@pytest.mark.slow
@pytest.mark.parametrize("reward", ["instructions", "size"])
def test_optimize_writes_a_pipeline_that_stock_opt_reproduces(tmp_path, reward):
    source = tmp_path / "firmware.cpp"
    source.write_text(FIRMWARE)
    arguments = ["--toolchain", TOOLCHAIN, "--reward", reward, "--budget", 1, "-o", tmp_path, "--json"]
    [answer] = records(run_passlab("optimize", source, *arguments))
    written = {path.name.partition(".optimized.")[2]: path.read_bytes() for path in tmp_path.iterdir()}
    assert written["pipeline"].decode() == answer["pipeline"] + "\n"
    reproduced = output_of("opt", f"-passes={answer['pipeline']}", stdin=written["start.bc"])
    assert stock_opt("verify", reproduced) == stock_opt("verify", written["bc"])
    assert read_image(written["o"]).size == answer["object_bytes"]
    assert answer["cost"] <= answer["oz"]


@pytest.mark.slow
def test_validate_replays_what_evaluate_wrote(tmp_path):
    done = run_passlab("evaluate", "lm-ma-es", NAME, "--toolchain", TOOLCHAIN, "--no-baselines", "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Against default<Oz>" in done.stdout
    results = tmp_path / "results.csv"
    [row] = csv.DictReader(results.read_text().splitlines())
    [verdict] = records(run_passlab("validate", results, "--toolchain", TOOLCHAIN, "--json"))
    assert verdict["checked"] != "failed"
    assert verdict["reward"] == pytest.approx(float(row["reward"]))
    assert verdict["reward"] > 0.95
    assert "--toolchain" in refusal(run_passlab("validate", results))
