"""Synthesises a sorting or median network: searches for it, proves it, runs it, and times it beside the usual code."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from passlab.apps.synthesize.outputs import BANNER
from passlab.compilers.jobs import Job
from passlab.compilers.llvm10.reader import compile_source
from passlab.errors import PasslabError
from passlab.measure.run_time import Measurement
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.synthesis.networks.execution import runnable, try_sort
from passlab.synthesis.networks.networks import Arrays, Network, all_arrays, all_permutations
from passlab.synthesis.networks.search import search
from passlab.system.cores import core_count

_MOST_PERMUTED = 8
_EXTREMES = (-(2**31), -1, 0, 1, 2**31 - 1)
_TIMED_VALUES = 400_000  # This is too many for a branch predictor to learn.
_SORTS = {
    "qsort": "qsort(v, N, sizeof *v, [](const void *a, const void *b) "
    "{ return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b); });",
    "std::sort": "std::sort(v, v + N);",
    "insertion sort": "for (int i = 1; i < N; i++) { int x = v[i], j = i; "
    "for (; j > 0 && v[j - 1] > x; j--) v[j] = v[j - 1]; v[j] = x; }",
}
_MEDIANS = {"std::nth_element": "std::nth_element(v, v + (N - 1) / 2, v + N);"}
_RIVAL_SOURCE = """#include <algorithm>
#include <stdlib.h>
__attribute__((noinline)) static void sort(int *v) { BODY }
extern "C" void sort_all(int *v, long width, long count) { for (; count--; v += width) sort(v); }
"""


@dataclass(frozen=True)
class Sorter:
    """A network that is proved correct, and that was right on every array when it was run."""

    network: Network
    attempts: int
    seconds: float
    cases: int
    """How many arrays the compiled code was run on."""
    picoseconds: dict[str, Measurement]
    """The time for one random array, by this network and by each rival."""

    @property
    def _purpose(self) -> str:
        inputs = self.network.inputs
        if self.network.median:
            return f"Returns the {'median' if inputs % 2 else 'lower median'} of {inputs} signed values"
        return f"Sorts {inputs} signed values in place, smallest first"

    @property
    def ir(self) -> str:
        return f"; {BANNER}\n; {self._purpose}, with {len(self.network.swaps)} comparators.\n{self.network.to_ir()}"

    @property
    def header(self) -> str:
        start = "int32_t median(const " if self.network.median else "void sort("
        return (
            f"/* {BANNER} */\n#pragma once\n#include <stdint.h>\n\n/* {self._purpose}. */\n"
            f'#ifdef __cplusplus\nextern "C"\n#endif\n{start}int32_t values[{self.network.inputs}]);\n'
        )


def _rival(body: str, inputs: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "rival.cpp")
        source.write_text(_RIVAL_SOURCE.replace("BODY", body))
        return compile_source(source, [f"-DN={inputs}"], ["-O3"])


def _cases(inputs: int, seed: int) -> Arrays:
    """Arrays in every order, and arrays of a few extreme values, which have ties. Longer arrays are sampled."""
    if inputs <= _MOST_PERMUTED:
        return np.concatenate([all_permutations(inputs), all_arrays(_EXTREMES, inputs)])
    random = np.random.default_rng(seed)
    orders = random.permuted(np.tile(np.arange(inputs), (50_000, 1)), axis=1)
    return np.concatenate([all_arrays((0, 1), inputs), orders, random.choice(_EXTREMES, orders.shape)], dtype=np.int32)


def synthesize(
    inputs: int,
    seed: int = 0,
    budget: float = 240,
    notify: Callable[[Network], None] = lambda network: None,
    median: bool = False,
) -> Sorter:
    """Searches for at most `budget` seconds, or until Ctrl-C. `notify` is told of each shorter network."""
    began = time.monotonic()
    with Sandbox() as sandbox:
        network = None
        attempts = 0
        with LocalPool(core_count(), Limits(toolchains=())) as pool, suppress(KeyboardInterrupt):
            for shortest, attempts in search(inputs, median, pool, budget, seed):  # noqa: B007
                if shortest != network:
                    network = shortest
                    notify(network)
        if network is None:
            raise KeyboardInterrupt
        cases = _cases(inputs, seed)
        modules = {"network": runnable(network)}
        modules |= {name: _rival(body, inputs) for name, body in (_MEDIANS if median else _SORTS).items()}
        timed_rows = _TIMED_VALUES // inputs
        jobs = [Job(partial(try_sort, module, cases, network.places, timed_rows)) for module in modules.values()]
        runs = {name: outcome.unwrap() for name, outcome in zip(modules, sandbox.run(jobs), strict=True)}
    if not network.is_correct() or any(correct != len(cases) for correct, _ in runs.values()):
        raise PasslabError(f"the network {network.swaps} failed its final check, so nothing was written")
    picoseconds = {name: latency for name, (_, latency) in runs.items() if latency}
    return Sorter(network, attempts, time.monotonic() - began, len(cases), picoseconds)
