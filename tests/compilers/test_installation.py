import subprocess
import sys

import pytest

from commands import environment, passlab, records
from passlab.system.installation import Installation

INSTALL = """
import os, sys, time
from passlab.system.installation import Installation

def build(folder):
    with open(folder.parent / "builds", "a") as log:
        log.write("x")
    (folder / sys.argv[1]).touch()
    if sys.argv[1] == "interrupted":
        os.kill(os.getpid(), 9)
    time.sleep(1)
    (folder / "last").touch()

assert (Installation("thing", "a thing", build).ensure() / "last").exists()
"""


def install(cache, marker):
    return subprocess.Popen([sys.executable, "-c", INSTALL, marker], env=environment(PASSLAB_CACHE=str(cache)))


def test_processes_that_start_together_install_once(tmp_path):
    assert [process.wait() for process in [install(tmp_path, "first") for _ in range(3)]] == [0, 0, 0]
    assert (tmp_path / "builds").read_text() == "x"


def test_an_interrupted_install_starts_again_clean(tmp_path):
    assert install(tmp_path, "interrupted").wait() == -9
    assert install(tmp_path, "second").wait() == 0
    assert {path.name for path in (tmp_path / "thing").iterdir()} == {".complete", "second", "last"}


def test_a_failed_build_is_not_taken_for_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSLAB_CACHE", str(tmp_path))
    installation = Installation("thing", "a thing", lambda folder: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        installation.ensure()
    assert not installation.installed


def test_doctor_installs_nothing_unasked_and_names_a_fix(tmp_path):
    def findings(status):
        done = passlab("doctor", "--json", PASSLAB_CACHE=str(tmp_path))
        return {finding["check"]: finding for finding in records(done, status)}

    assert findings(0)["clang sandbox"]["state"] == "absent"
    (tmp_path / "llvm-10.0.0").mkdir()
    (tmp_path / "llvm-10.0.0" / ".complete").touch()
    broken = findings(1)["clang sandbox"]
    assert broken["state"] == "broken"
    assert f"delete {tmp_path / 'llvm-10.0.0'}" in broken["detail"]


@pytest.mark.slow
def test_two_first_uses_at_once_install_a_working_toolchain(tmp_path):
    from commands import start

    processes = [start("doctor", "--install", PASSLAB_CACHE=str(tmp_path / "a cache")) for _ in range(2)]
    outputs = [process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert sum("Installing LLVM" in error for _, error in outputs) == 1
    assert all("optimised and ran a test program" in output for output, _ in outputs)
