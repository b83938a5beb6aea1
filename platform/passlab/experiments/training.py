"""One trial: an agent that is trained, evaluated and checkpointed. Nothing here needs Ray."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from passlab.agents import storage
from passlab.compilers.jobs import MeteredPool, Pool
from passlab.compilers.replay import confirm
from passlab.compilers.scores import Result, score
from passlab.experiments import leaderboard
from passlab.experiments.config import TrialConfig
from passlab.programs.program import Program

ARTIFACTS = "artifacts"
_STATE = "training.safetensors"
_TRAIN_SAMPLE = 100

Corpus = Mapping[str, Sequence[Program]]
"""The programs that each of a config's specs stands for."""
Metrics = dict[str, float]
History = list[tuple[int, Metrics]]


def programs_of(corpus: Corpus, specs: Sequence[str]) -> list[Program]:
    return list({program.uri: program for spec in specs for program in corpus[spec]}.values())


class Progress(NamedTuple):
    history: History
    """Each iteration since the last report. The last one has the evaluation too."""
    done: bool


class Training:
    def __init__(self, config: TrialConfig, pool: Pool, corpus: Corpus) -> None:
        self.config, self._corpus = config, corpus
        self._pool = MeteredPool(pool, config.setup)
        self.agent = config.agent.build(self._pool, config.seed)
        self._stages = [programs_of(corpus, specs) for specs, _ in config.stages]
        self._stage_ends = list(accumulate(length or float("inf") for _, length in config.stages))
        self._spent: Counter[str] = Counter(iterations=0, seconds=0, cpu_seconds=0, passes=0)
        self._results: dict[str, list[Result]] = {}

    @property
    def iteration(self) -> int:
        return self._spent["iterations"]

    @property
    def done(self) -> bool:
        if not self.agent.learns:
            return self.iteration > 0
        limits = self.config.budget.model_dump(exclude_none=True).items()
        return self.iteration >= self._stage_ends[-1] or any(
            self._spent[name] >= limit for name, limit in limits
        )

    @property
    def _stage(self) -> int:
        """The stage of the latest iteration."""
        return sum(end < self.iteration for end in self._stage_ends[:-1])

    @contextmanager
    def _spending(self) -> Iterator[None]:
        def meters() -> dict[str, float]:
            cpu_seconds = time.process_time() + self._pool.cpu_seconds
            return {"seconds": time.monotonic(), "cpu_seconds": cpu_seconds, "passes": self._pool.passes}

        before = meters()
        yield
        self._spent.update({name: value - before[name] for name, value in meters().items()})  # type: ignore[misc]

    def _costs(self) -> Metrics:
        costs = {name: self._spent[name] for name in ("seconds", "cpu_seconds", "passes")}
        return {"iteration": self.iteration, "stage": self._stage, **costs}

    def advance(self) -> Progress:
        """Trains until the next evaluation is due, and evaluates. An agent that does not learn is done at once."""
        history: History = []
        if not self.agent.learns:
            self._spent["iterations"] = 1
            scores = self._evaluate()
            results = [result for split in self._results.values() for result in split]
            self._spent["cpu_seconds"] = sum(result.cpu_seconds for result in results)  # type: ignore[assignment]
            self._spent["passes"] = sum(result.passes_run for result in results)
            return Progress([(1, scores | self._costs())], True)
        while not self.done:
            self._spent["iterations"] += 1
            with self._spending():
                metrics = self.agent.train(self._stages[self._stage])
            history.append(
                (self.iteration, {name: float(value) for name, value in metrics.items()} | self._costs())
            )
            if self.iteration % self.config.evaluate_every == 0 or self.iteration in self._stage_ends:
                break
        history = history or [(self.iteration, self._costs())]
        history[-1][1].update(self._evaluate())
        return Progress(history, self.done)

    def _evaluate(self) -> Metrics:
        """Every result is replayed from scratch. At the end, the programs that can run are run too."""
        stage = self._stages[self._stage if self.agent.learns else -1]
        splits = {
            "train": sorted(stage, key=lambda p: p.digest)[:_TRAIN_SAMPLE]
            if len(stage) > _TRAIN_SAMPLE
            else stage,
            "validation": programs_of(self._corpus, self.config.validation),
            "test": programs_of(self._corpus, self.config.test),
        }
        self._results = {
            split: confirm(self._pool, programs, self.agent.solve(programs), run=self.done)
            for split, programs in splits.items()
            if programs
        }
        return {
            f"{s}/{name}": value
            for s, results in self._results.items()
            for name, value in score(results).items()
        }

    def save(self, folder: Path) -> None:
        """Writes a checkpoint, whose ARTIFACTS folder is what the run keeps."""
        artifacts = folder / ARTIFACTS
        artifacts.mkdir(exist_ok=True)
        storage.save_agent(artifacts / storage.WEIGHTS, self.config.agent, self.agent)
        storage.save(folder / _STATE, self.agent.training_state(), {"spent": self._spent})
        for split, results in self._results.items():
            leaderboard.write(artifacts / f"{split}.csv", results)
            records = [asdict(result) | {"sequence": result.passes} for result in results]
            (artifacts / f"{split}.json").write_text(json.dumps(records, indent=1))
        if self.done:
            self.agent.write_artifacts(artifacts, self._stages)

    def load(self, folder: Path) -> None:
        self.agent.load_weights(storage.load(folder / ARTIFACTS / storage.WEIGHTS)[0])
        state, facts = storage.load(folder / _STATE)
        self.agent.load_training_state(state)
        self._spent = Counter(facts["spent"])
