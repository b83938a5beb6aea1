"""The job that compiles the proved functions and their definition to machine code, compares them, and times them.

The proof rests on passlab's reading of the definition, and on its printing of the result. This checks both.
"""

import ctypes
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passlab.errors import PasslabError
from passlab.measure.run_time import RUNS, WARM_UPS, Measurement
from passlab.synthesis.cases import defined_inputs
from passlab.synthesis.definitions.reader import ENTRY, Definition
from passlab.synthesis.definitions.signatures import Signature
from passlab.synthesis.functions import Function, Inputs
from passlab.synthesis.printing import to_c_file, to_ir
from passlab.synthesis.tools import run_pinned

_MOST_INPUTS = 1 << 16  # This is too many for a branch predictor to learn.
_MOST_OPERATIONS = 1 << 26
# Each call's arguments depend on the call before, through a `zero` that the compiler cannot see. So it times latency.
# The multiplications make that chain slower than the call itself, which would otherwise hide a few instructions.
_CALLER = """
#include <stdbool.h>
#include <stdint.h>
static void call_all({result} (*function)({types}), uint64_t *row, uint64_t *results, long count, uint64_t zero) {{
    uint64_t last = 0;
    for (; count--; row += {columns}) {{
        uint64_t link = (last * zero >> 1) * zero;
        *results++ = last = (uint64_t)function({arguments});
    }}
}}
void *{entry} = call_all;
"""


class Timing(NamedTuple):
    """Picoseconds from a call to its result, which includes a fixed cost of about ten cycles."""

    functions: list[Measurement]
    baseline: Measurement
    inputs: int
    """How many inputs each function was compared with the definition on."""


class _Loader:
    """Loads object files into this process, which needs no linker. Each exports its function's address as ENTRY."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.load_library_permanently("libgcc_s.so.1")  # It has the division of 128-bit integers.
        self._llvm = llvm
        self._engines: list[Any] = []

    def _load(self, arguments: list[str], text: str) -> int:
        llvm = self._llvm
        machine = llvm.Target.from_default_triple().create_target_machine()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(run_pinned("clang", ["-c", "-w", *arguments], text)))
        engine.finalize_object()
        self._engines.append(engine)
        return ctypes.c_uint64.from_address(engine.get_global_value_address(ENTRY)).value

    def load_c(self, source: str, *flags: str) -> int:
        return self._load(["-xc", "-O2", *flags], source)

    def load_ir(self, module: str) -> int:
        """Generates code as -O3 does, but runs no pass on the IR first."""
        return self._load(["-xir", "-O3", "-Xclang", "-disable-llvm-passes"], module)

    def load_users_module(self, module: str) -> int:
        """Leaves out everything that the function does not need, such as a `main` that calls other files."""
        passes = ["-S", "-strip-debug", "-passes=internalize,globaldce", f"-internalize-public-api-list={ENTRY}"]
        return self.load_ir(run_pinned("opt", passes, module).decode(errors="replace"))


def _caller_source(signature: Signature) -> str:
    types = [type.name for type in signature.parameters]
    arguments = ", ".join(f"({name})(row[{index}] | link)" for index, name in enumerate(types))
    return _CALLER.format(
        result=signature.result.name, types=", ".join(types), columns=len(types), arguments=arguments, entry=ENTRY
    )


def run_and_time(definition: Definition, functions: Sequence[Function], searched: Inputs, seed: int) -> Timing:
    """Raises PasslabError unless each function's IR and C give the definition's results, on old and new inputs."""
    signature = definition.signature
    specification = definition.specification
    count = min(_MOST_INPUTS, _MOST_OPERATIONS // len(specification.result.nodes))
    inputs = np.concatenate([searched, defined_inputs(specification, count, np.random.default_rng((seed, 1)))])
    loader = _Loader()
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 5)
    call_all = prototype(loader.load_c(_caller_source(signature)))

    def results_of(address: int) -> NDArray[np.uint64]:
        results = np.zeros(len(inputs), np.uint64)
        call_all(address, inputs.ctypes.data, results.ctypes.data, len(inputs), 0)
        return results

    expected = results_of(loader.load_users_module(definition.module))
    timed = []
    for function in functions:
        from_ir = loader.load_ir(f"{to_ir(function, signature)}@{ENTRY} = global ptr @{signature.name}\n")
        source = f"{to_c_file(function, signature)}void *{ENTRY} = {signature.name};\n"
        from_c = loader.load_c(source, "-fno-builtin", "-fsanitize=undefined", "-fsanitize-trap=all")
        for language, address in (("IR", from_ir), ("C", from_c)):
            wrong = np.flatnonzero(results_of(address) != expected)
            if len(wrong):
                raise PasslabError(f"its {language} differs from the definition on {inputs[wrong[0]].tolist()}")
        timed.append(from_ir)
    timed.append(loader.load_users_module(definition.baseline.module))

    samples: list[list[float]] = [[] for _ in timed]
    for _ in range(WARM_UPS + RUNS):  # The functions take turns, so that a busy spell slows them all alike.
        for address, times in zip(timed, samples, strict=True):
            began = time.thread_time_ns()
            results_of(address)
            times.append(1000 * (time.thread_time_ns() - began) / len(inputs))
    *measurements, baseline = (Measurement.of(times[WARM_UPS:]) for times in samples)
    return Timing(measurements, baseline, len(inputs))
