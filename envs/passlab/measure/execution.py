"""Links a module and runs it, under limits, in a scratch folder with no network."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from passlab.compilers.llvm10 import installation
from passlab.compilers.modules import PassError
from passlab.measure.size import machine_code, run_tool
from passlab.programs.program import Invocation
from passlab.system import confinement

MEMORY_BYTES = 2 << 30
OUTPUT_BYTES = 16 << 20
SCRATCH_BYTES = 256 << 20
_SYSTEM_LIBRARIES = ("/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
_SUPERVISOR = Path(__file__).with_name("supervisor.py")


class Behaviour(NamedTuple):
    """What two builds of a program must agree on."""

    status: int
    """The exit status, or minus the signal that ended it."""
    output: str
    """A hash of standard output and standard error."""
    files: str
    """A hash of the files in its folder afterwards."""

    def difference(self, expected: "Behaviour") -> str:
        if self.status != expected.status:
            return f"it {self.ending}, where the original {expected.ending}"
        if self.output != expected.output:
            return "its output differs from the original's"
        return "" if self.files == expected.files else "the files that it writes differ from the original's"

    @property
    def ending(self) -> str:
        return f"exits with status {self.status}" if self.status >= 0 else f"dies of signal {-self.status}"


class Execution(NamedTuple):
    behaviour: Behaviour
    cpu_seconds: float


def _link(bitcode: bytes, invocation: Invocation, folder: Path) -> None:
    (folder / "module.o").write_bytes(machine_code(bitcode))
    for name, content in invocation.library_files:
        (folder / name).write_bytes(content)
    libraries = [f"./{name}" for name, _ in invocation.library_files]
    libraries += [f"-l{name}" for name in invocation.library_names]
    # After the sysroot's folders, so that the C library is always the pinned one.
    search = [f"-Wl,-L{path}" for path in _SYSTEM_LIBRARIES]
    options = ["-pthread", "-Wl,--allow-shlib-undefined,-rpath,/build", "-o", "program"]
    try:
        run_tool([*installation.link_command(), "module.o", *libraries, *search, *options], folder=folder)
    except PassError as error:
        raise PassError(f"it does not link: {str(error).rpartition('): ')[2]}") from None


def execute(bitcode: bytes, invocation: Invocation, times: int = 1) -> list[Execution]:
    """Builds the module and runs it, each time in a fresh folder.

    Raises PassError if it cannot be built, or passes its limit of time or output.
    """
    with tempfile.TemporaryDirectory(prefix="passlab-") as name:
        folder = Path(name)
        _link(bitcode, invocation, folder)
        (folder / "stdin").write_bytes(invocation.stdin)
        (folder / "inputs").mkdir()
        for path, content in invocation.inputs:
            (folder / "inputs" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "inputs" / path).write_bytes(content)
        room = SCRATCH_BYTES + sum(len(content) for _, content in invocation.inputs)
        python = os.path.realpath(vars(sys)["_base_executable"])  # and not a virtual environment's copy
        command = confinement.confined([sys.base_prefix, python, _SUPERVISOR], room)
        command += ["--ro-bind", name, "/build"]
        command += ["--remount-ro", "/", "--remount-ro", "/dev", "--", python, "-IS", str(_SUPERVISOR)]
        request = [invocation.arguments, times, invocation.seconds, MEMORY_BYTES, OUTPUT_BYTES]
        done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, check=False)
    if done.returncode:
        raise PassError(done.stderr.strip().rpartition("\n")[2] or f"it ended its supervisor ({done.returncode})")
    return [Execution(Behaviour(*fields), seconds) for *fields, seconds in json.loads(done.stdout)]
