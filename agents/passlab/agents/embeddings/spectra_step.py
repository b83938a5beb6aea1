"""The step `spectra`: measures the spectrum and the labels of every program."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from passlab.agents.agent import Arrays, Inheritance, Splits, Step
from passlab.agents.embeddings import spectra
from passlab.agents.embeddings.labels import measure_labels
from passlab.agents.embeddings.spectra import FAILED, PROBES
from passlab.agents.search.knowledge import unpack
from passlab.agents.selection import of_size
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job
from passlab.compilers.passes import REDUCING_PASSES, actions_of
from passlab.compilers.setups import SetupConfig
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.settings import Settings

# The step's weights have these arrays for each split, under keys such as `train/counts`.
COUNTS = "counts"
LABELS = "labels"
INST2VEC = "inst2vec"

_PROGRAMS_PER_ITERATION = 250
_INST2VEC_WIDTH = 200
_VARYING_PASSES = (*REDUCING_PASSES, "-break-crit-edges", "-lowerswitch", "-loop-simplify")


class SpectraConfig(Settings):
    programs: PositiveInt = 3500
    """The most programs to use for training, and for validation."""
    instructions: tuple[int, int] = (30, 1500)
    """The sizes of program to train and validate on. Every test program is used."""
    variants: int = Field(1, ge=0)
    """Partly optimised copies of each of those programs. Without them, -sroa is nearly always the best pass."""
    inst2vec: bool = False
    """Whether to get each program's mean inst2vec vector too, from CompilerGym, which is slow."""


def _make_variant(seed: str, graph: Graph[Any]) -> Program | None:
    """The program after a few random passes, if they change its size. This runs inside sandboxes."""
    rng = random.Random(seed)
    passes = [rng.choice(["-sroa", "-mem2reg"])] if rng.random() < 0.8 else []
    passes += rng.sample(_VARYING_PASSES, rng.randrange(6))
    state = graph.walk(actions_of(passes))
    if state.instructions in (0, graph.start.instructions):
        return None
    return replace(graph.program, ir=graph.artifact(state), instructions=state.instructions)


def _mean_inst2vec(graph: Graph[Any]) -> object:
    return np.mean(graph.observe(graph.start, "inst2vec"), axis=0)


class SpectraStep(Step[SpectraConfig]):
    Config = SpectraConfig
    builds_on = ("probes",)

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        self._weights: Arrays = {PROBES: inheritance.of("probes")[PROBES]}
        self._batches: list[tuple[str, list[Program]]] = []
        self._batches_done = 0
        for split, programs in splits.items():
            if split != "test":
                programs = of_size(programs, self.config.instructions, split)[: self.config.programs]
            for start in range(0, len(programs), _PROGRAMS_PER_ITERATION):
                self._batches.append((split, list(programs[start : start + _PROGRAMS_PER_ITERATION])))

    @property
    def finished(self) -> bool:
        return self._batches_done == len(self._batches)

    def _variants(self, programs: list[Program]) -> list[Program]:
        jobs = [
            Job(partial(_make_variant, f"{self.seed} {self._batches_done} {number}"), program)
            for number, program in enumerate(programs * self.config.variants)
        ]
        return [outcome.value for outcome in self.pool.run(jobs) if outcome.value]

    def _inst2vec(self, programs: Sequence[Program]) -> NDArray[np.float32]:
        """A row for each program. It is NaN for a program that CompilerGym cannot load."""
        setup = SetupConfig(sandbox="compilergym").prepare()._replace(skip=False)
        outcomes = MeteredPool(self.pool.pool, setup).run([Job(_mean_inst2vec, program) for program in programs])
        missing = np.full(_INST2VEC_WIDTH, np.nan)
        return np.array([missing if outcome.error else outcome.value for outcome in outcomes], np.float32)

    def _append(self, key: str, rows: NDArray[Any]) -> None:
        if len(rows):
            self._weights[key] = np.concatenate([self._weights.get(key, rows[:0]), rows])

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        split, programs = self._batches[self._batches_done]
        if split != "test":
            programs = programs + self._variants(programs)
        counts = spectra.measure(unpack(self._weights[PROBES]), programs, self.pool).counts
        labels = self.pool.run([Job(measure_labels, program) for program in programs])
        kept = [row for row, outcome in enumerate(labels) if not outcome.error and counts[row, 0, 0] != FAILED]
        self._append(f"{split}/{COUNTS}", counts[kept])
        self._append(f"{split}/{LABELS}", np.array([labels[row].value for row in kept]))
        if self.config.inst2vec:
            self._append(f"{split}/{INST2VEC}", self._inst2vec([programs[row] for row in kept]))
        self._batches_done += 1
        return {
            "programs": len(kept),
            "failed_programs": len(programs) - len(kept),
            "failed_probes": (counts[kept, 1:, 0] == FAILED).sum(),
        }

    def weights(self) -> Arrays:
        return dict(self._weights)

    def load_weights(self, weights: Arrays) -> None:
        self._weights = dict(weights)

    def training_state(self) -> Arrays:
        return {"done": np.array(self._batches_done)}

    def load_training_state(self, state: Arrays) -> None:
        self._batches_done = int(state["done"])

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.embeddings.figures import plot_spectra

        plot_spectra(folder / "spectrum.png", spectra.Spectra(self._weights[f"train/{COUNTS}"]))
