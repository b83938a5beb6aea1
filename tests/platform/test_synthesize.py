import subprocess

import pytest

from commands import passlab, records, refusal
from passlab.compilers.llvm10 import installation
from passlab.tracking.store import connect

CALLER = """
#include "sort4.h"
int main(void) {
    int32_t v[] = {7, INT32_MIN, INT32_MAX, 7};
    sort(v);
    return !(v[0] == INT32_MIN && v[1] == 7 && v[2] == 7 && v[3] == INT32_MAX);
}
"""


def test_it_writes_an_optimal_branch_free_sort_that_c_can_call(tmp_path):
    [record] = records(passlab("synthesize", "--inputs", 4, "-o", tmp_path / "sort4.ll", "--json"))
    assert (record["comparators"], record["cases"]) == (5, 24 + 5**4)
    assert record["nanoseconds"].keys() == {"network", "qsort", "std::sort", "insertion sort"}
    text = (tmp_path / "sort4.ll").read_text()
    assert "define void @sort(i32* " in text
    assert " br " not in text
    (tmp_path / "main.c").write_text(CALLER)
    subprocess.run([*installation.link_command(), "-w", "-xc", "main.c", "-xir", "sort4.ll"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], check=False).returncode == 0


def test_bad_input_is_refused_and_the_users_header_is_kept(tmp_path):
    assert "from 3 to 8" in refusal(passlab("synthesize", "--inputs", 9, "-o", tmp_path / "sort.ll"))
    assert "end in .ll" in refusal(passlab("synthesize", "--inputs", 3, "-o", tmp_path / "sort.c"))
    (tmp_path / "sort.h").write_text("mine")
    assert "would be overwritten" in refusal(passlab("synthesize", "--inputs", 3, "-o", tmp_path / "sort.ll"))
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


@pytest.mark.slow
def test_six_inputs_reach_the_proven_optimum(tmp_path):
    [record] = records(passlab("synthesize", "--inputs", 6, "-o", tmp_path / "sort.ll", "--json"))
    assert record["comparators"] == 12
