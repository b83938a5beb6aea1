"""Links a module and runs it, under limits, in a scratch folder with no network."""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from passlab.compilers.coverage import REACHED
from passlab.compilers.modules import PassError
from passlab.compilers.toolchains import find_toolchain
from passlab.compilers.tools import run_tool
from passlab.programs.program import Program
from passlab.system import confinement

MEMORY_BYTES = 2 << 30
OUTPUT_BYTES = 16 << 20
SCRATCH_BYTES = 256 << 20
_SYSTEM_LIBRARIES = ("/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_PAGE_BYTES = 4096
_COVERAGE_DESCRIPTOR = 200
# Before main, this maps the supervisor's file over the array, so the marks survive however the program ends.
_COVERAGE_RUNTIME = """
    .bss
    .balign {page}
    .globl {array}
{array}: .zero {size}
    .text
map_marks:
    mov $9, %eax            # mmap(
    lea {array}(%rip), %rdi
    mov ${size}, %esi
    mov $3, %edx            #   PROT_READ | PROT_WRITE,
    mov $0x11, %r10d        #   MAP_SHARED | MAP_FIXED,
    mov ${descriptor}, %r8d
    xor %r9d, %r9d          #   offset 0)
    syscall
    ret
    .section .preinit_array, "aw"
    .quad map_marks
    .section .note.GNU-stack, ""
"""


class Behaviour(NamedTuple):
    """What two builds of a program must agree on."""

    status: int
    """The exit status, or minus the signal that ended it."""
    output: str
    """A hash of standard output and standard error."""
    files: str
    """A hash of the files in its folder afterwards."""

    def difference(self, expected: Behaviour) -> str:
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
    blocks_reached: list[int]
    """Empty unless the program was instrumented."""


def _link(artifact: bytes, program: Program, folder: Path, coverage_bytes: int) -> None:
    toolchain = find_toolchain(program.toolchain)
    invocation = program.invocation
    (folder / "module.o").write_bytes(toolchain.object_code(artifact, program))
    inputs = ["module.o"]
    if coverage_bytes:
        facts = {"array": REACHED, "size": coverage_bytes, "page": _PAGE_BYTES, "descriptor": _COVERAGE_DESCRIPTOR}
        (folder / "coverage.s").write_text(_COVERAGE_RUNTIME.format(**facts))
        inputs.append("coverage.s")
    for name, content in invocation.library_files:
        (folder / name).write_bytes(content)
    libraries = [f"./{name}" for name, _ in invocation.library_files]
    libraries += [f"-l{name}" for name in invocation.library_names]
    # After the sysroot's folders, so that the C library is always the pinned one.
    search = [f"-Wl,-L{path}" for path in _SYSTEM_LIBRARIES]
    options = ["-pthread", "-Wl,--allow-shlib-undefined,-rpath,/build", "-o", "program"]
    try:
        run_tool([*toolchain.link_command(), *inputs, *libraries, *search, *options], folder=folder)
    except PassError as error:
        raise PassError(f"it does not link: {str(error).rpartition('): ')[2]}") from None


def execute(artifact: bytes, program: Program, times: int = 1, blocks: int = 0) -> list[Execution]:
    """Links a build of the program and runs it, each time in a fresh folder. An instrumented build has `blocks`.

    Raises PassError if it cannot be built, or passes its limit of time or output.
    """
    invocation = program.invocation
    coverage_bytes = math.ceil(blocks / _PAGE_BYTES) * _PAGE_BYTES
    with tempfile.TemporaryDirectory(prefix="passlab-") as name:
        folder = Path(name)
        _link(artifact, program, folder, coverage_bytes)
        (folder / "stdin").write_bytes(invocation.stdin)
        (folder / "inputs").mkdir()
        for path, content in invocation.inputs:
            (folder / "inputs" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / "inputs" / path).write_bytes(content)
        room = SCRATCH_BYTES + sum(len(content) for _, content in invocation.inputs)
        python = os.path.realpath(vars(sys)["_base_executable"])  # and not a virtual environment's copy
        prefix = os.path.realpath(sys.base_prefix)  # which is where the real interpreter looks for its library
        command = confinement.confined([prefix, python, _SUPERVISOR], room)
        command += ["--ro-bind", name, "/build"]
        command += ["--remount-ro", "/", "--remount-ro", "/dev", "--", python, "-IS", str(_SUPERVISOR)]
        request = {
            "arguments": invocation.arguments,
            "times": times,
            "seconds": invocation.seconds,
            "memory_bytes": MEMORY_BYTES,
            "output_bytes": OUTPUT_BYTES,
            "coverage_bytes": coverage_bytes,
            "coverage_descriptor": _COVERAGE_DESCRIPTOR,
        }
        done = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, check=False)
    if done.returncode:
        raise PassError(done.stderr.strip().rpartition("\n")[2] or f"it ended its supervisor ({done.returncode})")
    return [Execution(Behaviour(*fields), seconds, reached) for *fields, seconds, reached in json.loads(done.stdout)]
