"""Evolves a policy, after Heckel's "Neuroevolutionary Compiler Control for Code Optimization"."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from passlab.agents.agent import Agent, Arrays, Inheritance, Splits
from passlab.agents.evolution import correction, policy
from passlab.agents.evolution.names import DEFAULT_STRATEGY, find_strategy
from passlab.agents.evolution.policy import Parameters, PolicyConfig
from passlab.agents.evolution.workload import Workload
from passlab.agents.macros import policy as macro_policy
from passlab.compilers.jobs import Job, Rows
from passlab.compilers.rewards import RUN_TIME
from passlab.errors import PasslabError
from passlab.measure import scores
from passlab.measure.replay import Proposal
from passlab.programs.program import Program
from passlab.sandbox.metered_pool import MeteredPool
from passlab.system.clock import starting_up

if TYPE_CHECKING:
    from passlab.agents.evolution.strategy import Strategy

_MOST_NUMBERS = 10**9
_SPECTRUM = "spectrum/"


def _saving(unoptimized: int, oz: int, cost: int, noisy: bool) -> float:
    return 2 - cost / max(oz, 1)


_FITNESS_TERMS = {"ratio": scores.ratio, "reward": scores.reward, "saving": _saving}
"""What one program adds to the fitness. -Oz scores 1 in each."""


class EvolutionConfig(PolicyConfig):
    population: int = Field(24, ge=2)
    sigma: float = Field(0.1, gt=0)
    """The first step size."""
    batch: int | None = Field(4, ge=1)
    """Programs drawn for each generation; all of them if null."""
    fitness: Literal["ratio", "reward", "saving"] = "ratio"
    """Over the programs: the geometric mean of R's terms, the mean of CompilerGym's reward, or that of M's terms."""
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

    def new_strategy(self, seed: int, dimensions: int) -> Strategy:
        from passlab.agents.evolution.strategy import Strategy

        return Strategy(self.population, dimensions, self.sigma, seed)


class AnyStrategyConfig(EvolutionConfig):
    strategy: Annotated[str, AfterValidator(find_strategy)] = DEFAULT_STRATEGY
    """The name of one of evosax's distribution-based strategies."""
    options: dict[str, bool | int | float] = Field(default_factory=dict)
    """Arguments of the strategy's class, fields of its `Params`, or the `learning_rate` of Adam as its optimiser."""

    def new_strategy(self, seed: int, dimensions: int) -> Strategy:
        from passlab.agents.evolution.strategy import Strategy

        return Strategy(self.population, dimensions, self.sigma, seed, self.strategy, self.options)

    def check_resources(self) -> None:
        self.new_strategy(seed=0, dimensions=self.parameter_count)


class Evolution(Agent[EvolutionConfig]):
    """Evolves a perceptron's weights with LM-MA-ES."""

    Config: ClassVar[type[EvolutionConfig]] = EvolutionConfig
    learns = True
    adjustable = ("batch", "top_k", "max_steps", "patience", "cautious_steps")

    def __init__(self, config: EvolutionConfig, pool: MeteredPool, seed: int) -> None:
        super().__init__(config, pool, seed)
        self._workload = Workload()
        self._parameters: Parameters = np.zeros(config.parameter_count, np.float32)
        self._spectra: Arrays = {}
        """By a program's digest, how often each action was chosen in its latest generation."""
        self._start: Arrays = {}
        """With macros, the weights of the policy that the parameters correct."""

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        if self.config.macros:
            self._start = inheritance.of(macro_policy.IMITATION)
            self._parameters = correction.no_correction(self._start)

    @cached_property
    def _strategy(self) -> Strategy:
        with starting_up():
            rehearsal = self.config.new_strategy(self.seed, len(self._parameters))
            rehearsal.tell(np.zeros(len(rehearsal.ask())))  # This has JAX compile the strategy's steps.
        return self.config.new_strategy(self.seed, len(self._parameters))

    @classmethod
    def draws_programs(cls, config: EvolutionConfig) -> bool:
        return config.batch is not None

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        config = self.config
        strategy = self._strategy
        if config.batch and config.batch < len(programs):
            rng = np.random.default_rng((self.seed, strategy.generation))
            programs = [programs[index] for index in rng.choice(len(programs), config.batch, replace=False)]
        population = strategy.ask()
        fitness = self.evaluate(population, programs)
        strategy.tell(fitness)
        if not np.isfinite(strategy.mean).all():
            raise PasslabError("the strategy has diverged to NaN: change its sigma, population or options")
        self._parameters = strategy.mean if config.deploy == "mean" else population[fitness.argmax()]
        return {"fitness/best": fitness.max(), "fitness/mean": fitness.mean(), "sigma": strategy.sigma}

    def evaluate(self, population: Parameters, programs: Sequence[Program]) -> NDArray[np.float64]:
        """Each individual's fitness, in which -Oz scores 1. It does not depend on how the work is shared."""
        parts = self._workload.split(programs, len(population), population[0].nbytes, self.pool.size)
        roll_out = partial(correction.roll_out, self._start) if self._start else partial(policy.roll_out, self.config)
        jobs = []
        for row, members, work in parts:
            individuals: Any = Rows(population, members.start, members.stop)
            jobs.append(Job(partial(roll_out, individuals), programs[row], work=work))
        noisy = self.pool.setup.reward == RUN_TIME
        term = partial(_FITNESS_TERMS[self.config.fitness], noisy=noisy)
        terms = np.full((len(programs), len(population)), np.nan)
        spectra: Arrays = {}
        error = ""
        seconds = [0.0] * len(programs)
        for (row, members, _), outcome in zip(parts, self.pool.run(jobs), strict=True):
            seconds[row] += outcome.cpu_seconds
            if done := outcome.value:
                terms[row, members] = [term(done.unoptimized, done.oz, cost) for cost in done.costs]
                spectra[programs[row].digest] = done.spectrum + spectra.get(programs[row].digest, 0)
            else:
                error = f"{programs[row].name}: {outcome.error}"
        self._spectra |= spectra
        for program, spent in zip(programs, seconds, strict=True):
            self._workload.record(program, spent / len(population))
        terms = terms[~np.isnan(terms).any(axis=1)]  # a program that cannot be measured favours nobody
        if not len(terms):
            raise PasslabError(f"no program could be evaluated: {error}")
        fitness: NDArray[np.float64] = (
            np.exp(np.log(terms).mean(axis=0)) if self.config.fitness == "ratio" else terms.mean(axis=0)
        )
        return fitness

    def solve(self, programs: Sequence[Program]) -> list[Proposal]:
        if self._start:
            return self.propose(partial(macro_policy.solve, self.weights()), programs)
        return self.propose(partial(policy.solve, self.config, self._parameters), programs)

    def weights(self) -> Arrays:
        if self._start:
            return correction.corrected(self._start, self._parameters)
        return {f"layer{n}": layer for n, layer in enumerate(policy.layers_of(self.config, self._parameters))}

    def load_weights(self, weights: Arrays) -> None:
        if self.config.macros:
            self._start = weights
            self._parameters = weights[macro_policy.CORRECTION].ravel()
        else:
            self._parameters = np.concatenate([weights[f"layer{n}"].ravel() for n in range(len(weights))])

    def training_state(self) -> Arrays:
        return self._strategy.arrays() | {_SPECTRUM + digest: spectrum for digest, spectrum in self._spectra.items()}

    def load_training_state(self, state: Arrays) -> None:
        self._strategy.load(state)
        spectra = {name.removeprefix(_SPECTRUM): each for name, each in state.items() if name.startswith(_SPECTRUM)}
        # Version 0.3 numbered a current clang's choices after LLVM 10's passes.
        self._spectra = {digest: each[-len(self.config.table) :] for digest, each in spectra.items()}

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.evolution.analysis import write_analysis

        seen = {p.digest: p for stage in stages for p in stage if p.digest in self._spectra}
        write_analysis(folder, self.pool, list(seen.values()), self._spectra, self.config.table.names)


class AnyEvolution(Evolution):
    """Evolves the same perceptron with any of evosax's distribution-based strategies."""

    Config = AnyStrategyConfig
