import codecs

import pytest

from commands import passlab, records, refusal
from passlab.compilers.passes import actions_of
from passlab.compilers.toolchains import find_toolchain
from passlab.errors import InputError
from passlab.experiments.scoring import leaderboard
from passlab.measure.replay import Proposal, confirm

HEADER = "benchmark,reward,walltime,commandline\n"
ROW = "benchmark://builtin-test/lru_cache,0.8786610878661087,1.5,opt -sroa input.bc -o output.bc\n"


def test_the_published_leaderboard_validates(reference):
    verdicts = records(passlab("validate", reference / "published.csv", "--json"))
    assert len(verdicts) == 44
    assert {verdict["checked"] for verdict in verdicts} <= {"ran", "verified"}


def test_each_row_is_judged_with_its_reason(tmp_path, confined):
    (tmp_path / "throws.cpp").write_text("void f() { throw 1; }\nint main() { try { f(); } catch (int) {} }")
    (tmp_path / "library.c").write_text("int f(int x) { return x; }")
    rows = [
        ROW,
        ROW.replace("0.878", "0.978"),
        "throws.cpp,,0,opt -lowerinvoke input.bc -o output.bc\n",
        "library.c,1,0,opt -sroa input.bc -o output.bc\n",
        ROW.replace("lru_cache", "lru_cash"),
    ]
    (tmp_path / "results.csv").write_text(HEADER + "".join(rows))
    verdicts = records(passlab("validate", "results.csv", "--json", cwd=tmp_path), status=1)
    assert [verdict["checked"] for verdict in verdicts] == ["ran", "failed", "failed", "verified", "failed"]
    assert "the replay gives 0.878661" in verdicts[1]["reason"]
    assert verdicts[2]["reason"] == "it dies of signal 6, where the original exits with status 0"
    assert "did you mean 'lru_cache'" in verdicts[4]["reason"]


def test_rewards_in_another_unit_get_a_hint(tmp_path):
    (tmp_path / "results.csv").write_text(HEADER + ROW)
    done = passlab("validate", tmp_path / "results.csv", "--reward", "size")
    assert (done.returncode, "give their --reward" in done.stderr) == (1, True)


def test_what_passlab_writes_validates(pool, small, c_program, tmp_path):
    programs = [small[0], c_program("int f(int x) { return x + 0; }", "a, é.c")]
    results = confirm(pool, programs, [Proposal(actions_of(["sroa", "gvn"])), Proposal(())], run=False)
    leaderboard.write(tmp_path / "results.csv", results, find_toolchain())
    verdicts = records(passlab("validate", tmp_path / "results.csv", "--json"))
    assert [verdict["reward"] for verdict in verdicts] == [result.reward for result in results]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + (HEADER + ROW).replace("\n", "\r\n").encode(),
        (HEADER + ROW).replace(",", ";").replace("0.8", "0,8").encode(),
        (HEADER + ROW).replace(",", "\t").encode(),
        f"My results\n\n{HEADER.title().replace(',', ', ')},,,\n{ROW}\n".encode(),
    ],
)
def test_a_csv_as_people_save_it(tmp_path, saved):
    (tmp_path / "results.csv").write_bytes(saved)
    [row] = leaderboard.read(tmp_path / "results.csv", find_toolchain())
    assert row[1:] == ("benchmark://builtin-test/lru_cache", "0.8786610878661087", (111,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROW, "no header row"),
        (HEADER, "no rows"),
        (HEADER + ROW.replace("-sroa", "-sora"), "line 2: unknown pass '-sora'"),
        (HEADER + ROW.replace("0.8786610878661087", "nan"), "not a number"),
        (HEADER + ROW.replace("0.8", "0,8"), "it has 5 cells"),
        (HEADER + ROW[:-30], "commandline"),
    ],
)
def test_a_broken_csv_is_refused(tmp_path, text, message):
    (tmp_path / "results.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        leaderboard.read(tmp_path / "results.csv", find_toolchain())


def test_a_missing_file_is_bad_input(tmp_path):
    assert "cannot read" in refusal(passlab("validate", tmp_path / "none.csv"))
