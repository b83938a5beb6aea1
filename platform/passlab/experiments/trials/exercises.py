"""The kinds of task for one stage of a trial, each with train and evaluate: phase ordering, modelling, synthesis."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from passlab.agents.agent import Agent, Splits, Step
from passlab.agents.synthesizer import Synthesizer
from passlab.compilers.lazy_programs import SAMPLE, LazyPrograms
from passlab.compilers.toolchains import find_toolchain
from passlab.envs.synthesis.tasks import SynthesisTask
from passlab.experiments.scoring import leaderboard
from passlab.measure.replay import confirm
from passlab.measure.scores import Result, score
from passlab.programs.program import Program

Metrics = dict[str, float]
SUCCESS = "synthesis/success"


class Exercise(Protocol):
    memory: dict[str, Any]
    """The exercise's own state, which is saved in the trial's checkpoint."""

    def train(self, agent: Any) -> Mapping[str, float]: ...

    def evaluate(self, agent: Any, thorough: bool) -> Metrics: ...

    def write(self, folder: Path) -> None:
        """Writes what the latest evaluation found."""


def training_sample(programs: Sequence[Program]) -> Sequence[Program]:
    """The programs on which the training score is measured."""
    if isinstance(programs, LazyPrograms):
        return programs.sample()
    if len(programs) > SAMPLE:
        return sorted(programs, key=lambda program: program.digest)[:SAMPLE]
    return programs


class PhaseOrdering:
    def __init__(self, programs: Sequence[Program], scored: Splits) -> None:
        self.memory: dict[str, Any] = {}
        self.results: dict[str, list[Result]] = {}
        self._programs = programs
        self._splits = {split: members for split, members in scored.items() if members}

    def train(self, agent: Agent[Any]) -> Mapping[str, float]:
        return agent.train(self._programs)

    def evaluate(self, agent: Agent[Any], thorough: bool) -> Metrics:
        """Every result is replayed from scratch. If `thorough`, the programs that can run are run too."""
        self.results = {
            split: confirm(agent.pool, programs, agent.solve(programs), run=thorough)
            for split, programs in self._splits.items()
        }
        return {f"{s}/{name}": value for s, results in self.results.items() for name, value in score(results).items()}

    def write(self, folder: Path) -> None:
        for split, results in self.results.items():
            leaderboard.write(folder / f"{split}.csv", results, find_toolchain(self._splits[split][0].toolchain))


class Modelling:
    """For a `Step`, which makes data or a model for later pipeline steps. It assesses itself and writes its files."""

    def __init__(self, programs: Sequence[Program]) -> None:
        self.memory: dict[str, Any] = {}
        self._programs = programs

    def train(self, agent: Step[Any]) -> Mapping[str, float]:
        return agent.train(self._programs)

    def evaluate(self, agent: Step[Any], thorough: bool) -> Metrics:
        return dict(agent.assess(thorough))

    def write(self, folder: Path) -> None:
        pass


class Synthesis:
    def __init__(self, task: SynthesisTask) -> None:
        self.memory: dict[str, Any] = {}
        self._task = task
        self._examples: list[str] = []

    def train(self, agent: Synthesizer) -> Mapping[str, float]:
        metrics = agent.practise(self._task, self.memory)
        return {
            **metrics,
            **{name: self.memory[name] for name in ("episodes", "cases") if name in self.memory},
        }

    def evaluate(self, agent: Synthesizer, thorough: bool) -> Metrics:
        metrics, self._examples = agent.assess(self._task, thorough)
        return {f"synthesis/{name}": value for name, value in metrics.items()}

    def write(self, folder: Path) -> None:
        (folder / "programs.txt").write_text("\n".join(self._examples))
