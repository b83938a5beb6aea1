"""Synthesises the user's own C function: searches for it, proves it, runs it and times it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from passlab.apps.synthesize.outputs import BANNER
from passlab.compilers.jobs import Job
from passlab.compilers.llvm22.installation import PINNED
from passlab.errors import InputError, PasslabError
from passlab.measure.run_time import Measurement
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.synthesis.costs import Cost, rank
from passlab.synthesis.definitions.reader import Definition, read_definition
from passlab.synthesis.native import run_and_time
from passlab.synthesis.printing import to_c_file, to_ir
from passlab.synthesis.search.findings import Findings, Proved
from passlab.synthesis.search.rounds import search
from passlab.system.cores import core_count

_MOST_SANDBOXES = 8
_PROMISE = "Proved equal to its definition on every input for which that is defined."
_SPARE_SECONDS = 300
_TIMED_FUNCTIONS = 5


@dataclass(frozen=True)
class Synthesis:
    """A function that is proved equal to its definition, and that gave the same results when both were run."""

    definition: Definition
    proved: Proved
    cost: Cost
    seconds: float
    cases: int
    """How many inputs the compiled code was run on."""
    picoseconds: Measurement
    baseline_picoseconds: Measurement
    unproved: int | None
    """The length of the shortest better candidate that passed every test, but that the solver did not settle."""

    @property
    def instructions(self) -> int:
        return len(self.proved.function.instructions)

    @property
    def beats_baseline(self) -> bool:
        """Whether it costs less than clang's code. A latency must be lower by more than its noise."""
        if self.cost == "instructions":
            return self.instructions < self.definition.baseline.instructions
        margin = max(0.02, 2 * (self.picoseconds.noise + self.baseline_picoseconds.noise))
        return self.picoseconds * (1 + margin) < self.baseline_picoseconds

    @property
    def ir(self) -> str:
        return f"; {BANNER}\n; {_PROMISE}\n{to_ir(self.proved.function, self.definition.signature)}"

    @property
    def c(self) -> str:
        return f"/* {BANNER}\n   {_PROMISE} */\n{to_c_file(self.proved.function, self.definition.signature)}"


def _search(definition: Definition, budget: float, seed: int, cost: Cost, notify: Callable[[Proved], None]) -> Findings:
    findings = None
    announced = None
    limits = Limits(deadline=budget + _SPARE_SECONDS, toolchains=())
    with LocalPool(core_count(_MOST_SANDBOXES), limits) as pool, suppress(KeyboardInterrupt):
        for findings in search(definition, pool, budget, seed, cost):
            if findings.proved and rank(findings.best, cost)[0] != announced:
                announced = rank(findings.best, cost)[0]
                notify(findings.proved[-1])
    if findings is None:
        raise KeyboardInterrupt
    return findings


def synthesize(
    source: Path,
    name: str,
    flags: Sequence[str] = (),
    budget: float = 60,
    seed: int = 0,
    cost: Cost = "instructions",
    notify: Callable[[Proved], None] = lambda proved: None,
) -> Synthesis:
    """Searches for at most `budget` seconds, or until Ctrl-C. `notify` is told of each better function."""
    PINNED.ensure()
    began = time.monotonic()
    with Sandbox(Limits(deadline=_SPARE_SECONDS, toolchains=())) as sandbox:
        [reading] = sandbox.run([Job(partial(read_definition, source, name, flags))])
        if reading.error:
            raise InputError(reading.error)
        definition = reading.unwrap()
        findings = _search(definition, budget, seed, cost, notify)
        if not findings.proved:
            raise PasslabError(f"no code for {name} was proved in time, so nothing was written: raise --budget")
        # The search only estimates latency, so its last few functions are timed, and the quickest is kept.
        finalists = findings.proved[-(_TIMED_FUNCTIONS if cost == "latency" else 1) :]
        functions = [proved.function for proved in finalists]
        [run] = sandbox.run([Job(partial(run_and_time, definition, functions, findings.cases.inputs, seed))])
    if run.error:
        raise PasslabError(f"the code for {name} failed when it was run, so nothing was written: {run.error}")
    timing = run.unwrap()
    picoseconds, proved = min(zip(timing.functions, finalists, strict=True), key=lambda pair: pair[0])
    best_cost = rank(findings.best, cost)[0]
    better = [len(function.instructions) for function in findings.undecided if rank(function, cost)[0] < best_cost]
    seconds = time.monotonic() - began
    return Synthesis(
        definition, proved, cost, seconds, timing.inputs, picoseconds, timing.baseline, min(better, default=None)
    )
