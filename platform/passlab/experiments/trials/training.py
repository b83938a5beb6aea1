"""One trial: an agent that is trained, evaluated and checkpointed. Nothing here needs Tune."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from math import inf
from pathlib import Path
from typing import NamedTuple

from passlab.agents import storage
from passlab.agents.agent import Inheritance, Step
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.lazy_programs import LazyPrograms, faults_of, loaded_of
from passlab.errors import InputError
from passlab.experiments.configs.trial import TrialConfig
from passlab.experiments.trials.corpus import Corpus, programs_of
from passlab.experiments.trials.exercises import Exercise, Metrics, Modelling, PhaseOrdering, Synthesis, training_sample
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system import clock

ARTIFACTS = "artifacts"
STATE = "training.safetensors"

History = list[tuple[int, Metrics]]


def read_tables(artifacts: Path) -> tuple[bytes, ...]:
    """The Parquet files that a pipeline's step has made."""
    return tuple(path.read_bytes() for path in sorted(artifacts.glob("*.parquet")))


class Progress(NamedTuple):
    history: History
    """Each iteration since the last report. The last one has the evaluation too."""
    done: bool


class Training:
    def __init__(self, config: TrialConfig, pool: Pool, corpus: Corpus, inheritance: Inheritance | None = None) -> None:
        self.config = config
        self._corpus = corpus
        self._stage_programs = [programs_of(corpus, stage.programs, pool) for stage in config.stages]
        self._inheritance = inheritance or Inheritance()
        self._pool = MeteredPool(pool, config.setup)
        self._ends = list(accumulate(stage.iterations or inf for stage in config.stages))
        self._spent = {"iterations": 0.0, "seconds": 0.0, "cpu_seconds": 0.0, "passes": 0.0}
        self._files: dict[str, bytes] = {}  # the latest checkpoint's artifacts
        self._spec = config.agent_of(0)
        self.agent = self._spec.build(self._pool, config.seed)
        self._begun: object = None
        pool.run([Job(int)] * pool.size)  # so that the wait for sandboxes to start is not part of the first iteration
        self._enter(0 if self.agent.learns else len(config.stages) - 1)

    @property
    def set_aside(self) -> dict[str, str]:
        """The programs that kept killing their sandboxes, and how."""
        return dict(self._pool.set_aside.values())

    @property
    def skipped(self) -> dict[str, str]:
        """The names of the bad files that have been drawn from large folders, and what is wrong with each."""
        return faults_of(self._stage_programs)

    @property
    def iteration(self) -> int:
        return int(self._spent["iterations"])

    @property
    def done(self) -> bool:
        if not self.agent.learns:
            return self.iteration > 0
        limits = self.config.budget.model_dump(exclude_none=True).items()
        spent = self.iteration > 0 and any(self._spent[name] >= limit for name, limit in limits)
        return spent or self.iteration >= self._ends[-1] or self.agent.finished

    def _enter(self, index: int) -> None:
        config = self.config
        self._stage = index
        stage = config.stages[index]
        if (spec := config.agent_of(index)) is not self._spec:
            self.agent.close()
            self._spec = spec
            self.agent = spec.build(self._pool, config.seed)
        self._exercise: Exercise
        if stage.environment:
            self._exercise = Synthesis(stage.environment)
            return
        programs = self._stage_programs[index]
        sample = training_sample(programs)
        if isinstance(programs, LazyPrograms) and not self.agent.draws_programs(spec.config):
            programs = programs.load_all()
        splits = {"validation": config.validation, "test": config.test}
        held_out = {split: programs_of(self._corpus, specs, self._pool) for split, specs in splits.items() if specs}
        if isinstance(self.agent, Step):
            self._exercise = Modelling(programs)
        else:
            self._exercise = PhaseOrdering(programs, {"train": sample, **held_out})
        if self._begun is not self.agent:
            self.agent.begin(self._inheritance, {"train": programs, **held_out})
            self._begun = self.agent

    @contextmanager
    def _spending(self) -> Iterator[None]:
        def meters() -> Metrics:
            own = clock.working_time()
            return own | {"cpu_seconds": own["cpu_seconds"] + self._pool.cpu_seconds, "passes": self._pool.passes}

        before = meters()
        self._spent["iterations"] += 1
        yield
        for name, value in meters().items():
            self._spent[name] += value - before[name]

    def _costs(self) -> Metrics:
        costs = {name: self._spent[name] for name in ("seconds", "cpu_seconds", "passes")}
        aside = {"set_aside": len(self.set_aside)} if self.set_aside else {}
        return {"iteration": self.iteration, "stage": self._stage, **costs, **aside}

    def advance(self) -> Progress:
        """Trains until the next evaluation is due, and evaluates. An agent that does not learn is done at once."""
        history: History = []
        if not self.agent.learns and isinstance(self._exercise, PhaseOrdering):
            with self._spending():
                scores = self._exercise.evaluate(self.agent, thorough=True)
            # Without what the checks cost.
            results = [result for split in self._exercise.results.values() for result in split]
            self._spent["cpu_seconds"] = sum(result.cpu_seconds for result in results)
            self._spent["passes"] = sum(result.passes_run for result in results)
            return Progress([(self.iteration, scores | self._costs())], True)
        while not self.done:
            if self.iteration == self._ends[self._stage]:
                folder = f"stage-{self._stage + 1}/"
                self._files = {(name if "/" in name else folder + name): data for name, data in self._files.items()}
                self._enter(self._stage + 1)
            with self._spending():
                metrics = self._exercise.train(self.agent)
            history.append((self.iteration, {name: float(value) for name, value in metrics.items()} | self._costs()))
            if self.iteration % self.config.evaluate_every == 0 or self.iteration in self._ends:
                break
        history = history or [(self.iteration, self._costs())]
        history[-1][1].update(self._exercise.evaluate(self.agent, self.done or self.iteration in self._ends))
        return Progress(history, self.done)

    def _read_files(self, artifacts: Path) -> None:
        paths = (path for path in artifacts.rglob("*") if path.is_file())
        self._files = {str(path.relative_to(artifacts)): path.read_bytes() for path in paths}

    def save(self, folder: Path) -> None:
        """Writes a checkpoint. Its ARTIFACTS folder is what the run keeps, with earlier stages in subfolders."""
        artifacts = folder / ARTIFACTS
        artifacts.mkdir(exist_ok=True)
        for name in (name for name in self._files if "/" in name):
            (artifacts / name).parent.mkdir(exist_ok=True)
            (artifacts / name).write_bytes(self._files[name])
        storage.save_agent(artifacts / storage.WEIGHTS, self._spec, self.agent)
        facts = {"spent": self._spent, "stage": self._stage, "memory": self._exercise.memory}
        storage.save(folder / STATE, self.agent.training_state(), facts)
        self._exercise.write(artifacts)
        if isinstance(self.agent, Step):
            for number, table in enumerate(self.agent.tables):
                (artifacts / f"samples-{number:04}.parquet").write_bytes(table)
        if self.done:
            self.agent.write_artifacts(artifacts, [loaded_of(programs) for programs in self._stage_programs])
        self._read_files(artifacts)

    def load(self, folder: Path, donor: Path | None = None) -> None:
        """With a `donor`, the agent is that checkpoint's, and only what the trial has spent is its own."""
        facts = storage.load(folder / STATE)[1]
        folder = donor or folder
        state, theirs = storage.load(folder / STATE)
        if self.config.agent_of(theirs["stage"]) is not self.config.agent_of(facts["stage"]):
            raise InputError("PBT cannot copy between the stages of a schedule that changes the agent")
        self._enter(facts["stage"])
        if self.agent.learns and not (isinstance(self.agent, Step) or self.agent.keeps_weights() or state):
            raise InputError(f"{self._spec.name} cannot go on from a checkpoint, since it does not define `weights`")
        self._spent = facts["spent"]
        self._exercise.memory = facts["memory"]
        self.agent.load_weights(storage.load(folder / ARTIFACTS / storage.WEIGHTS)[0])
        if isinstance(self.agent, Step):
            self.agent.tables = list(read_tables(folder / ARTIFACTS))
        self.agent.load_training_state(state)
        self._read_files(folder / ARTIFACTS)
