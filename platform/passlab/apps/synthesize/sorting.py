"""Learns a sorting network, proves it, runs it, and times it beside the usual sorts."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from passlab.agents.registry import AgentSpec
from passlab.agents.rl.base import RlAgent
from passlab.cluster.local import ray_session
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.llvm10.reader import compile_source
from passlab.envs.synthesis import networks
from passlab.envs.synthesis.base import Memory
from passlab.envs.synthesis.execution import try_sort
from passlab.envs.synthesis.networks import Swap
from passlab.envs.synthesis.tasks import SortingConfig
from passlab.errors import PasslabError
from passlab.measure.run_time import Measurement
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Sandbox

BANNER = "Written by passlab synthesize."
_AGENT = {"name": "ppo", "gamma": 1, "gae_lambda": 0.95, "value_weight": 0.5, "batch": 1024}
_EXTREMES = (-(2**31), -1, 0, 1, 2**31 - 1)
_TIMED_ROWS = 100_000  # too many for a branch predictor to learn
_RIVALS = {
    "qsort": "qsort(v, N, sizeof *v, [](const void *a, const void *b) "
    "{ return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b); });",
    "std::sort": "std::sort(v, v + N);",
    "insertion sort": "for (int i = 1; i < N; i++) { int x = v[i], j = i; "
    "for (; j > 0 && v[j - 1] > x; j--) v[j] = v[j - 1]; v[j] = x; }",
}
_RIVAL_SOURCE = """#include <algorithm>
#include <stdlib.h>
__attribute__((noinline)) static void sort(int *v) { BODY }
extern "C" void sort_all(int *v, long width, long count) { for (; count--; v += width) sort(v); }
"""


@dataclass(frozen=True)
class Sorter:
    inputs: int
    network: list[Swap]
    episodes: int
    seconds: float
    cases: int
    """How many arrays the compiled code was run on."""
    picoseconds: dict[str, Measurement]
    """For one random array, by this network and by each rival."""

    @property
    def ir(self) -> str:
        summary = f"Sorts {self.inputs} signed values in place with {len(self.network)} comparators."
        return f"; {BANNER}\n; {summary}\n{networks.to_ir(self.network, self.inputs)}"

    @property
    def header(self) -> str:
        return (
            f"/* {BANNER} */\n#pragma once\n#include <stdint.h>\n\n"
            f"/* Sorts {self.inputs} values in place, smallest first. */\n"
            f'#ifdef __cplusplus\nextern "C"\n#endif\nvoid sort(int32_t values[{self.inputs}]);\n'
        )


def _learn(inputs: int, seed: int, budget: float, pool: Pool, notify: Callable[[int, int], None]) -> Memory:
    """Trains until the budget is spent, or for long without a shorter network. It does not know the optimum."""
    task = SortingConfig(inputs=inputs, reward="short", curriculum=False, tests="zero-one", prune=True)
    agent = AgentSpec.parse(_AGENT).build(MeteredPool(pool), seed)
    assert isinstance(agent, RlAgent)
    memory: Memory = {}
    end, patience = time.monotonic() + budget, 200 * 3 ** (inputs - 3)
    shortest = found_at = 0
    try:
        while not shortest or (time.monotonic() < end and memory["episodes"] - found_at < patience):
            agent.practise(task, memory)
            if memory["patterns"] and len(memory["patterns"][0]) != shortest:
                shortest, found_at = len(memory["patterns"][0]), memory["episodes"]
                notify(shortest, found_at)
    except KeyboardInterrupt:
        if not shortest:
            raise
    agent.close()
    return memory


def _rival(body: str, inputs: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "rival.cpp")).write_text(_RIVAL_SOURCE.replace("BODY", body))
        return compile_source(source, [f"-DN={inputs}"], ["-O3"])


def synthesize(
    inputs: int, seed: int = 0, budget: float = 240, notify: Callable[[int, int], None] = lambda *_: None
) -> Sorter:
    """`notify` gets the comparators and the episodes so far, at each shorter network. Ctrl-C ends training."""
    began = time.monotonic()
    with Sandbox() as sandbox:
        with ray_session():
            memory = _learn(inputs, seed, budget, sandbox, notify)
        network = [(first, second) for first, second in memory["patterns"][0]]
        # Five values make ties certain from six inputs up, and common below.
        cases = np.concatenate([networks.all_permutations(inputs), networks.all_arrays(_EXTREMES, inputs)])
        modules = {"network": networks.runnable(network, inputs)}
        modules |= {name: _rival(body, inputs) for name, body in _RIVALS.items()}
        outcomes = sandbox.run([Job(partial(try_sort, module, cases, _TIMED_ROWS)) for module in modules.values()])
    runs = {name: outcome.unwrap() for name, outcome in zip(modules, outcomes, strict=True)}
    if not networks.sorts_everything(network, inputs) or any(correct != len(cases) for correct, _ in runs.values()):
        raise PasslabError(f"the network {network} failed its final check, so nothing was written")
    picoseconds = {name: latency for name, (_, latency) in runs.items() if latency}
    return Sorter(inputs, network, memory["episodes"], time.monotonic() - began, len(cases), picoseconds)
