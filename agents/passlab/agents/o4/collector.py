"""The first step: collects samples through the pool."""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import Field, PositiveInt

from passlab.agents.agent import Arrays, Inheritance, Splits, Step
from passlab.agents.o4.records import Record, measure
from passlab.agents.selection import of_size
from passlab.compilers.episodes import Actions
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job
from passlab.compilers.passes import PASSES, REDUCING_PASSES
from passlab.programs.program import Program

_EPISODES_PER_TABLE = 200
_HELD_OUT = "test"
# Mostly constant tables, which would fill the files and which no pass looks at.
_BYTES_PER_INSTRUCTION = 100


class SamplesConfig(Actions):
    episodes: PositiveInt = 1500
    """On the training programs, each in turn."""
    held_out_episodes: PositiveInt = 1
    """On each validation and test program."""
    steps: PositiveInt = 45
    modules: PositiveInt = 3
    """How many of an episode's modules are measured."""
    passes: PositiveInt | None = None
    """How many passes are measured on each; all of `actions` if null."""
    focus: float = Field(8.0, gt=0)
    """How much likelier a random training episode is to take a pass that often helps. Test episodes are uniform."""
    later: bool = True
    """Whether to measure, outside the test split, what each pass gains once a clean-up has followed it."""
    instructions: tuple[int, int] = (40, 1500)
    """The sizes of program to learn from. Every test program is used."""


def sample(config: SamplesConfig, policy: Arrays | None, split: str, seed: str, graph: Graph[Any]) -> list[Record]:
    rng, testing = random.Random(seed), split == _HELD_OUT
    if policy:
        from passlab.agents.o4.rollout import Rollout

        states = Rollout(policy).play(graph, config.steps, rng=rng)
    else:
        weights = [config.focus if PASSES[a] in REDUCING_PASSES and not testing else 1 for a in config.choices]
        states = [graph.start, *graph.trail(rng.choices(config.choices, weights, k=config.steps - 1))]
    if not config.passes:  # measuring every pass again on an unchanged module would tell nothing new
        states = list({state.node.key: state for state in states}.values())
    chosen = sorted(rng.sample(range(len(states)), min(config.modules, len(states))))
    count = min(config.passes or len(PASSES), len(config.choices))
    later = config.later and not testing
    return [measure(states[n], sorted(rng.sample(config.choices, count)), later, graph) for n in chosen]


class Collector(Step[SamplesConfig]):
    """Episodes follow the pipeline's policy if it has one yet, and are random otherwise."""

    Config = SamplesConfig

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        config, self._policy = self.config, inheritance.weights.get("o4")
        self._kind = "policy" if self._policy else "random"
        self._plan: list[tuple[str, Program]] = []
        for split, programs in splits.items():
            if split == _HELD_OUT:
                order = sorted(programs, key=lambda program: program.digest)
            else:
                lean = (p for p in programs if len(p.ir) < _BYTES_PER_INSTRUCTION * (p.instructions + 500))
                order = of_size(lean, config.instructions, split)
            random.Random(f"{self.seed} {len(inheritance.tables)}").shuffle(order)
            count = config.episodes if split == "train" else config.held_out_episodes * len(order)
            if split != _HELD_OUT or not self._policy:
                self._plan += [(split, order[n % len(order)]) for n in range(count)]

    @property
    def finished(self) -> bool:
        return len(self.tables) * _EPISODES_PER_TABLE >= len(self._plan)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        from passlab.agents.o4.samples import to_parquet

        start = len(self.tables) * _EPISODES_PER_TABLE
        part = self._plan[start : start + _EPISODES_PER_TABLE]
        jobs = [
            Job(partial(sample, self.config, self._policy, split, f"{self.seed} {self._kind} {n}"), program)
            for n, (split, program) in enumerate(part, start)
        ]
        rows, failed = [], 0
        for (split, program), outcome in zip(part, self.pool.run(jobs), strict=True):
            rows += [
                row | {"program": program.name, "split": split, "episode": self._kind} for row in outcome.value or ()
            ]
            failed += bool(outcome.error)
        self.tables.append(to_parquet(rows))
        return {"modules": len(rows), "samples": sum(len(row["passes"]) for row in rows), "failed_episodes": failed}

    def load_training_state(self, state: Arrays) -> None:
        """A checkpoint of version 0.3 has the tables here, as arrays, until its step has finished."""
        if state:
            self.tables = [state[str(n)].tobytes() for n in range(len(state))]
