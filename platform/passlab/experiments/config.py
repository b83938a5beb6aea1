"""What a sweep's YAML file may say. docs/configs.md is the guide."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from passlab.agents import registry
from passlab.agents.registry import AgentSpec
from passlab.compilers.sandbox import Limits
from passlab.compilers.setups import SetupConfig
from passlab.envs.synthesis.tasks import SynthesisTask, parse_task
from passlab.errors import InputError, unknown
from passlab.experiments import spaces
from passlab.programs.invocations import InvocationConfig
from passlab.settings import Settings

AgentField = Annotated[AgentSpec, PlainValidator(AgentSpec.parse), PlainSerializer(AgentSpec.dump)]
Seed = Annotated[NonNegativeInt, Field(lt=2**31)]
DEFAULT_ITERATIONS = 20


class Budget(Settings):
    """Training ends at the first limit that it reaches. Only training counts towards them."""

    iterations: PositiveInt | None = None
    seconds: PositiveFloat | None = None
    cpu_seconds: PositiveFloat | None = None
    """In the trial and in the sandboxes together."""
    passes: PositiveInt | None = None
    """Passes that LLVM really ran."""


class Stage(Settings):
    programs: tuple[str, ...] = ()
    environment: Annotated[SynthesisTask | None, PlainValidator(lambda data: data and parse_task(data))] = None
    """A synthesis task, instead of programs to optimise."""
    iterations: PositiveInt | None
    """If null, only the budget ends the stage."""
    agent: AgentField | None = None
    """A new agent to go on with, instead of the one so far."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.programs) == bool(self.environment):
            raise ValueError("a stage needs either programs or an environment")
        return self

    @property
    def title(self) -> str:
        return f"{self.environment.name} ({self.environment.reward})" if self.environment else ", ".join(self.programs)


class TrialConfig(SetupConfig):
    """Any value here may be a search space."""

    agent: AgentField = Field("lm-ma-es", validate_default=True)
    seed: Seed = 0
    train: tuple[str, ...] = ()
    """Programs to train on; builtin-train if there is no schedule either."""
    schedule: tuple[Stage, ...] = ()
    """Sets of programs to train on in turn, with what the agent has learnt carried across."""
    validation: tuple[str, ...] = ()
    """Held-out programs by which Tune compares trials. Without them it goes by the training score."""
    test: tuple[str, ...] = ()
    """Held-out programs that are only reported."""
    budget: Budget = Budget()
    evaluate_every: PositiveInt = 5
    """Iterations between one evaluation and checkpoint and the next."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.train and self.schedule:
            raise ValueError("give train or schedule, not both")
        *earlier, last = self.stages
        if not all(stage.iterations for stage in earlier) or not (last.iterations or self.budget != Budget()):
            raise ValueError("schedule: a stage would never end; give it iterations")
        if len({bool(stage.environment) for stage in self.stages}) > 1 or (last.environment and self.held_out):
            raise ValueError("a schedule of synthesis tasks takes no programs: remove them, and validation and test")
        for index, stage in enumerate(self.stages):
            name = self.agent_of(index).name
            if stage.environment and not hasattr(registry.find(name), "practise"):
                raise ValueError(f"{name} cannot write programs: use ppo, reinforce or actor-critic")
            if stage.agent and not registry.find(name).learns:
                raise ValueError(f"schedule.{index}.agent: {name} does not learn, so it cannot take over a stage")
        return self

    @property
    def stages(self) -> tuple[Stage, ...]:
        iterations = DEFAULT_ITERATIONS if self.budget == Budget() else None
        return self.schedule or (Stage(programs=self.train or ("builtin-train",), iterations=iterations),)

    def agent_of(self, stage: int) -> AgentSpec:
        return next((earlier.agent for earlier in self.schedule[stage::-1] if earlier.agent), self.agent)

    @property
    def trained_on(self) -> tuple[str, ...]:
        return tuple(spec for stage in self.stages for spec in stage.programs)

    @property
    def held_out(self) -> tuple[str, ...]:
        return self.validation + self.test


class PoolConfig(Settings):
    sandboxes: PositiveInt | None = None
    """On each node; by default, one for each core."""
    deadline: PositiveFloat = Limits.deadline
    """Seconds that one pass may take."""
    memory_mb: int = Field(Limits.memory_mb, ge=512)
    """For each sandbox."""

    @property
    def limits(self) -> Limits:
        return Limits(self.deadline, self.memory_mb)


class TuneConfig(Settings):
    samples: PositiveInt = 1
    """Draws from the random spaces. Each is run for every grid point and seed."""
    search: Literal["random", "optuna"] = "random"
    scheduler: Literal["fifo", "asha"] = "fifo"
    grace: PositiveInt = 5
    """ASHA stops no trial before this many iterations."""
    reduction: float = Field(3, gt=1)
    """ASHA keeps one trial in this many at each rung."""
    metric: Literal["R", "M", "oz_ratio"] = "R"
    concurrent: PositiveInt | None = None
    """Trials at a time; by default, one for each core."""


class SweepSettings(Settings):
    """What all of a sweep's trials share."""

    seeds: tuple[Seed, ...] = ()
    """Every trial is run once with each."""
    flags: tuple[str, ...] = ()
    """For clang, on C and C++ files, such as -Iinclude and -DNDEBUG."""
    invocations: dict[str, InvocationConfig] = Field(default_factory=dict)
    """How to run the programs whose names match each pattern."""
    pool: PoolConfig = PoolConfig()
    tune: TuneConfig = TuneConfig()


@dataclass(frozen=True)
class SweepConfig:
    settings: SweepSettings
    space: dict[str, Any]
    """A TrialConfig that still holds its search spaces."""
    examples: list[TrialConfig]
    """Trials that between them have every option of the space."""

    @classmethod
    def parse(cls, data: dict[str, Any]) -> "SweepConfig":
        shared, known = SweepSettings.model_fields, [*SweepSettings.model_fields, *TrialConfig.model_fields]
        for key in data:
            if key not in known:
                raise unknown("key", str(key), known)
        settings = SweepSettings.parse({key: value for key, value in data.items() if key in shared})
        space = {key: value for key, value in data.items() if key not in shared}
        if "seed" in space and settings.seeds:
            raise InputError("give seed or seeds, not both: seeds=[3] runs one seed")
        config = cls(settings, space, [TrialConfig.parse(example) for example in spaces.examples(space)])
        if settings.tune.search == "optuna":
            _check_for_optuna(space)
        return config

    def dump(self) -> dict[str, Any]:
        return self.space | self.settings.model_dump(mode="json")


def _check_for_optuna(space: dict[str, Any]) -> None:
    found = list(spaces.find(space))
    if not found:
        raise InputError("tune.search: Optuna needs something to search, such as `sigma: {loguniform: [0.01, 1]}`")
    for key, name, nested in found:
        if nested or name in (spaces.GRID, "randn", "qrandn", "qloguniform", "qlograndint"):
            what = "a space inside a choice" if nested else name
            raise InputError(f"{key}: Optuna cannot search {what}; use choice or a range, or tune.search=random")
