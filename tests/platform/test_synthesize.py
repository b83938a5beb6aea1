import subprocess

import pytest

from commands import passlab, records, refusal
from passlab.compilers.llvm10 import installation
from passlab.tracking.store import connect

SPEC = """#include <stdint.h>
static int8_t lowest(int8_t x) {
    for (int i = 0; i < 8; i++)
        if (x >> i & 1) return 1 << i;
    return 0;
}
long twice(long t1) { return t1 + t1; }
int load(int i) {
    static int table[4];
    return table[i];
}
"""


def run_with(folder, main, *files):
    (folder / "main.c").write_text(main)
    languages = [word for file in files for word in ("-xir" if file.endswith(".ll") else "-xc", file)]
    subprocess.run([*installation.link_command(), "-w", "-xc", "main.c", *languages], cwd=folder, check=True)
    return subprocess.run([folder / "a.out"], check=False).returncode


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "spec.c").write_text(SPEC)
    return tmp_path / "spec.c"


@pytest.mark.slow
def test_a_function_is_written_as_ir_and_as_c_and_the_definition_is_kept(spec, tmp_path):
    [record] = records(passlab("synthesize", spec, "--function", "lowest", "-o", tmp_path / "spec.ll", "--json"))
    assert (record["instructions"], record["proved"], record["beats_baseline"]) == (2, True, True)
    assert record["baseline"] > 2
    assert spec.read_text() == SPEC
    main = "signed char lowest(signed char);\nint main(void) { return !(lowest(12) == 4 && lowest(-128) == -128); }"
    assert run_with(tmp_path, main, "spec.ll") == 0
    assert run_with(tmp_path, main, "spec.synthesized.c") == 0


@pytest.mark.slow
def test_it_says_so_when_nothing_beats_clang(spec, tmp_path):
    done = passlab("synthesize", spec, "--function", "twice", "-o", tmp_path / "twice.ll", "--budget", 0)
    assert "Nothing that was proved beats clang -O3" in done.stderr
    assert "long twice(long t1) {" in (tmp_path / "twice.c").read_text()


@pytest.mark.slow
def test_it_writes_an_optimal_branch_free_sort_that_c_can_call(tmp_path):
    [record] = records(passlab("synthesize", "--inputs", 4, "-o", tmp_path / "sort4.ll", "--json"))
    assert (record["comparators"], record["cases"]) == (5, 24 + 5**4)
    assert record["nanoseconds"].keys() == {"network", "qsort", "std::sort", "insertion sort"}
    assert " br " not in (tmp_path / "sort4.ll").read_text()
    main = """#include "sort4.h"
    int main(void) {
        int32_t v[] = {7, INT32_MIN, INT32_MAX, 7};
        sort(v);
        return !(v[0] == INT32_MIN && v[1] == 7 && v[2] == 7 && v[3] == INT32_MAX);
    }"""
    assert run_with(tmp_path, main, "sort4.ll") == 0


def test_bad_input_is_refused_and_nothing_is_written_or_lost(spec, tmp_path):
    output = tmp_path / "sort.ll"
    assert "from 2 to 16" in refusal(passlab("synthesize", "--inputs", 17, "-o", output))
    assert "end in .ll" in refusal(passlab("synthesize", "--inputs", 3, "-o", tmp_path / "sort.c"))
    assert "--function NAME" in refusal(passlab("synthesize", spec, "-o", output))
    assert "spec.c:10: " in refusal(passlab("synthesize", spec, "--function", "load", "-o", output))
    (tmp_path / "sort.h").write_text("mine")
    assert "would be overwritten" in refusal(passlab("synthesize", "--inputs", 3, "-o", output))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["sort.h", "spec.c"]
    assert "cannot write programs" in refusal(passlab("run", "synthesis-tokens", "agent=lm-ma-es"))


@pytest.mark.slow
def test_the_papers_three_stages_run_in_order():
    shorter = [f"schedule.{stage}.iterations={count}" for stage, count in enumerate((10, 120, 10))]
    [trial] = records(passlab("run", "synthesis-paper", *shorter, "--json"))
    assert (trial["agent"], trial["score"], trial["metrics"]["stage"]) == ("actor-critic", 1, 2)
    assert trial["metrics"]["synthesis/latency_ns"] > 0
    client = connect()
    assert {"synthesis.png", "stages.png"} <= {info.path for info in client.list_artifacts(trial["parent_run_id"])}
    assert "stage-1/weights.safetensors" in {info.path for info in client.list_artifacts(trial["run_id"], "stage-1")}
