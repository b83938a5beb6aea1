"""The second step: measures the spectrum and the labels of every program."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from passlab.agents.agent import Arrays, Inheritance, Splits, Step
from passlab.agents.embeddings import spectra
from passlab.agents.embeddings.labels import label
from passlab.agents.embeddings.spectra import PROBES
from passlab.agents.search.knowledge import unpack
from passlab.agents.selection import of_size
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job
from passlab.compilers.modules import PassError
from passlab.compilers.passes import REDUCING_PASSES, actions_of
from passlab.compilers.setups import SetupConfig
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

COUNTS, LABELS, INST2VEC = "counts", "labels", "inst2vec"
"""In the weights, each after its split and a slash."""
_PROGRAMS_AT_A_TIME = 250
_INST2VEC_WIDTH = 200


class SpectraConfig(Settings):
    programs: PositiveInt = 3500
    """The most programs to use for training, and for validation."""
    instructions: tuple[int, int] = (30, 1500)
    """The sizes of program to train and validate on. Every test program is used."""
    variants: int = Field(1, ge=0)
    """Partly optimised copies of each of those programs. Without them, -sroa is nearly always the best pass."""
    inst2vec: bool = False
    """Whether to get each program's mean inst2vec vector too, from CompilerGym, which is slow."""


def vary(seed: str, graph: Graph[Any]) -> tuple[bytes, int] | None:
    """The module after a few random passes, if they change it. This runs inside sandboxes."""
    rng, state = random.Random(seed), graph.start
    passes = [rng.choice(["-sroa", "-mem2reg"])] if rng.random() < 0.8 else []
    passes += rng.sample([*REDUCING_PASSES, "-break-crit-edges", "-lowerswitch", "-loop-simplify"], rng.randrange(6))
    with suppress(PassError):
        state = graph.walk(actions_of(passes))
    if not state.instructions or state.instructions == graph.start.instructions:
        return None
    return graph.artifact(state), state.instructions


def mean_inst2vec(graph: Graph[Any]) -> object:
    return np.mean(graph.observe(graph.start, "inst2vec"), axis=0)


class SpectraStep(Step[SpectraConfig]):
    Config = SpectraConfig
    builds_on = ("probes",)

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        config, self._probes = self.config, inheritance.of("probes")[PROBES]
        self._plan: list[tuple[str, list[Program]]] = []
        for split, programs in splits.items():
            if split != "test":
                programs = of_size(programs, config.instructions, split)[: config.programs]
            starts = range(0, len(programs), _PROGRAMS_AT_A_TIME)
            self._plan += [(split, list(programs[start : start + _PROGRAMS_AT_A_TIME])) for start in starts]
        self._arrays: Arrays = {}
        self._done = 0

    @property
    def finished(self) -> bool:
        return self._done == len(self._plan)

    def _variants(self, programs: Sequence[Program]) -> list[Program]:
        originals = list(programs) * self.config.variants
        jobs = [Job(partial(vary, f"{self.seed} {self._done} {n}"), program) for n, program in enumerate(originals)]
        made = zip(originals, self.pool.run(jobs), strict=True)
        return [replace(program, ir=o.value[0], instructions=o.value[1]) for program, o in made if o.value]

    def _inst2vec(self, programs: Sequence[Program]) -> NDArray[np.float32]:
        """NaN for a program that CompilerGym cannot load."""
        setup = SetupConfig(sandbox="compilergym").prepare()._replace(skip=False)
        outcomes = MeteredPool(self.pool.pool, setup).run([Job(mean_inst2vec, program) for program in programs])
        return np.array([np.full(_INST2VEC_WIDTH, np.nan) if o.error else o.value for o in outcomes], np.float32)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        split, programs = self._plan[self._done]
        programs = programs + (self._variants(programs) if split != "test" else [])
        counts = spectra.measure(unpack(self._probes), programs, self.pool).counts
        outcomes = self.pool.run([Job(label, program) for program in programs])
        kept = [
            row for row, outcome in enumerate(outcomes) if not outcome.error and counts[row, 0, 0] != spectra.FAILED
        ]
        new = {COUNTS: counts[kept], LABELS: np.array([outcomes[row].value for row in kept])}
        if self.config.inst2vec:
            new[INST2VEC] = self._inst2vec([programs[row] for row in kept])
        for name, array in new.items() if kept else ():
            key = f"{split}/{name}"
            self._arrays[key] = np.concatenate([self._arrays[key], array]) if key in self._arrays else array
        self._done += 1
        failed = (counts[kept, 1:, 0] == spectra.FAILED).sum()
        return {"programs": len(kept), "failed_programs": len(programs) - len(kept), "failed_probes": failed}

    def weights(self) -> Arrays:
        return self._arrays | {PROBES: self._probes}

    def load_weights(self, weights: Arrays) -> None:
        self._arrays = dict(weights)

    def training_state(self) -> Arrays:
        return {"done": np.array(self._done)}

    def load_training_state(self, state: Arrays) -> None:
        self._done = int(state["done"])

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.embeddings.figures import plot_spectrum

        plot_spectrum(folder / "spectrum.png", spectra.Spectra(self._arrays[f"train/{COUNTS}"]))
