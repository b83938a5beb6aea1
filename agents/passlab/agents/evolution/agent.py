"""Evolves a policy, after Heckel's "Neuroevolutionary Compiler Control for Code Optimization"."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from passlab.agents.agent import Agent, Arrays
from passlab.agents.evolution import policy
from passlab.agents.evolution.policy import Parameters, PolicyConfig
from passlab.compilers.jobs import Job, Rows
from passlab.compilers.rewards import RUN_TIME
from passlab.errors import PasslabError
from passlab.measure import scores
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system.clock import starting_up

_GUESS_SECONDS = 3e-5
"""For each instruction, until a program's episodes have been timed."""
_TAPER = ((0.55, 1 / 3), (0.78, 1 / 9), (1.0, 1 / 20))
"""Up to each share of a population, a job may be this share of a sandbox's work. The last ones fill the gaps."""
_LEAST_JOB_SECONDS = 0.05
_JOB_BYTES = 4 << 20
_MOST_NUMBERS = 10**9
_SPECTRUM = "spectrum/"


class EvolutionConfig(PolicyConfig):
    population: int = Field(24, ge=2)
    sigma: float = Field(0.1, gt=0)
    """The first step size."""
    batch: int | None = Field(4, ge=1)
    """Programs drawn for each generation; all of them if null."""
    fitness: Literal["ratio", "reward"] = "ratio"
    """The mean over programs of: the log of R's term, or CompilerGym's reward."""
    deploy: Literal["mean", "best"] = "mean"
    """The policy is the distribution's mean, or the last generation's best individual."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.population * self.parameter_count > _MOST_NUMBERS:
            raise ValueError(
                f"{self.population:,} individuals of {self.parameter_count:,} weights pass the limit of "
                f"{_MOST_NUMBERS:,} in all: lower population or hidden"
            )
        return self


def _parts(count: int, fair: float, least: float, most: int) -> Iterator[slice]:
    """Cuts one program's individuals into jobs, where a sandbox has time for `fair` of them."""
    start = 0
    while start < count:
        share = next(share for end, share in _TAPER if start < end * count)
        stop = min(count, start + min(most, math.ceil(max(share * fair, least))))
        yield slice(start, stop)
        start = stop


class Evolution(Agent[EvolutionConfig]):
    Config = EvolutionConfig
    learns = True
    adjustable = ("batch", "top_k", "max_steps", "patience", "cautious_steps")

    def __init__(self, config: EvolutionConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self._parameters: Parameters = np.zeros(config.parameter_count, np.float32)
        self._spectra: Arrays = {}
        self._seconds: dict[str, float] = {}  # of each program's latest episodes

    @cached_property
    def _strategy(self) -> Any:
        with starting_up():
            from passlab.agents.evolution.strategy import Strategy

            make = partial(Strategy, self.config.population, self.config.parameter_count, self.config.sigma, self.seed)
            rehearsal = make()  # which has JAX compile the strategy's steps
            rehearsal.tell(np.zeros(len(rehearsal.ask())))
        return make()

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        config, strategy = self.config, self._strategy
        if config.batch and config.batch < len(programs):
            rng = np.random.default_rng((self.seed, strategy.generation))
            programs = [programs[index] for index in rng.choice(len(programs), config.batch, replace=False)]
        population = strategy.ask()
        fitness = self.evaluate(population, programs)
        strategy.tell(fitness)
        self._parameters = strategy.mean if config.deploy == "mean" else population[fitness.argmax()]
        return {"fitness/best": fitness.max(), "fitness/mean": fitness.mean(), "sigma": strategy.sigma}

    def evaluate(self, population: Parameters, programs: Sequence[Program]) -> NDArray[np.float64]:
        """Each individual's fitness, in which -Oz scores 1. It does not depend on how the work is shared."""
        seconds = [self._seconds.get(p.digest, _GUESS_SECONDS * p.instructions) for p in programs]
        fair = sum(seconds) * len(population) / self.pool.size
        most = max(1, _JOB_BYTES // population[0].nbytes)
        rows, jobs = [], []
        for row, (program, each) in enumerate(zip(programs, seconds, strict=True)):
            for members in _parts(len(population), fair / each, _LEAST_JOB_SECONDS / each, most):
                part: Any = Rows(population, members.start, members.stop)
                work = each * (members.stop - members.start) / _GUESS_SECONDS / program.instructions
                jobs.append(Job(partial(policy.roll_out, self.config, part), program, work=work))
                rows.append((row, members))
        noisy = self.pool.setup.reward == RUN_TIME
        term = partial(scores.ratio if self.config.fitness == "ratio" else scores.reward, noisy=noisy)
        terms = np.full((len(programs), len(population)), np.nan)
        spectra: Arrays = {}
        spent = np.zeros(len(programs))
        for (row, members), outcome in zip(rows, self.pool.run(jobs), strict=True):
            spent[row] += outcome.cpu_seconds
            if done := outcome.value:
                terms[row, members] = [term(done.unoptimized, done.oz, cost) for cost in done.costs]
                spectra[programs[row].digest] = done.spectrum + spectra.get(programs[row].digest, 0)
        self._spectra |= spectra
        self._seconds |= {p.digest: max(s, 1e-3) / len(population) for p, s in zip(programs, spent, strict=True)}
        terms = terms[~np.isnan(terms).any(axis=1)]  # a program that cannot be measured favours nobody
        if not len(terms):
            raise PasslabError(f"no program could be evaluated: {programs[-1].name}: {outcome.error}")
        fitness: NDArray[np.float64] = (
            np.exp(np.log(terms).mean(axis=0)) if self.config.fitness == "ratio" else terms.mean(axis=0)
        )
        return fitness

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        return self.propose(partial(policy.solve, self.config, self._parameters), programs)

    def weights(self) -> Arrays:
        return {f"layer{n}": layer for n, layer in enumerate(policy.layers_of(self.config, self._parameters))}

    def load_weights(self, weights: Arrays) -> None:
        self._parameters = np.concatenate([weights[f"layer{n}"].ravel() for n in range(len(weights))])

    def training_state(self) -> Arrays:
        state: Arrays = self._strategy.arrays()
        return state | {_SPECTRUM + digest: spectrum for digest, spectrum in self._spectra.items()}

    def load_training_state(self, state: Arrays) -> None:
        self._strategy.load(state)
        spectra = {name.removeprefix(_SPECTRUM): each for name, each in state.items() if name.startswith(_SPECTRUM)}
        # Version 0.3 numbered a current clang's choices after LLVM 10's passes.
        self._spectra = {digest: each[-len(self.config.table) :] for digest, each in spectra.items()}

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.evolution.analysis import write_analysis

        seen = {p.digest: p for stage in stages for p in stage if p.digest in self._spectra}
        write_analysis(folder, self.pool, list(seen.values()), self._spectra, self.config.table.names)
