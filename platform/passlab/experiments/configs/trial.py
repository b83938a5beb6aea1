"""What a config may say about one trial. docs/configs.md is the guide."""

from typing import Annotated, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from passlab.agents import registry
from passlab.agents.registry import AgentSpec
from passlab.agents.synthesizer import Synthesizer
from passlab.compilers.setups import SetupConfig
from passlab.envs.synthesis.tasks import SynthesisTask, parse_task
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.settings import Settings


def _parse_agent(data: object, info: ValidationInfo) -> AgentSpec:
    return AgentSpec.parse(data, info.context or DEFAULT_TOOLCHAIN)


AgentField = Annotated[AgentSpec, PlainValidator(_parse_agent), PlainSerializer(AgentSpec.dump)]
Seed = Annotated[NonNegativeInt, Field(lt=2**31)]
DEFAULT_ITERATIONS = 20


class Budget(Settings):
    """Training ends at the first limit that it reaches. Only training counts towards them."""

    iterations: PositiveInt | None = None
    seconds: PositiveFloat | None = None
    cpu_seconds: PositiveFloat | None = None
    """In the trial and in the sandboxes together."""
    passes: PositiveInt | None = None
    """Passes that the trial would have had to run if it were alone. Taking one again from the same module is free."""


TaskField = Annotated[
    SynthesisTask | None,
    PlainValidator(lambda data: data and parse_task(data)),
    PlainSerializer(lambda task: task and task.model_dump()),
]


class Stage(Settings):
    programs: tuple[str, ...] = ()
    environment: TaskField = None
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
        return self.environment.title if self.environment else ", ".join(self.programs)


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
        if not all(stage.iterations for stage in earlier) or not (last.iterations or self._ends_anyway):
            raise ValueError("schedule: a stage would never end; give it iterations")
        if len({bool(stage.environment) for stage in self.stages}) > 1 or (last.environment and self.held_out):
            raise ValueError("a schedule of synthesis tasks takes no programs: remove them, and validation and test")
        for index, stage in enumerate(self.stages):
            name = self.agent_of(index).name
            if stage.environment and not issubclass(registry.find(name), Synthesizer):
                raise ValueError(f"{name} cannot write programs: use ppo, reinforce or actor-critic")
            if self.schedule and registry.find(name).ends:
                raise ValueError(f"{name} ends by itself, and takes `train` and no schedule")
            if stage.agent and not registry.find(name).learns:
                raise ValueError(f"schedule.{index}.agent: {name} does not learn, so it cannot take over a stage")
        return self

    @property
    def _ends_anyway(self) -> bool:
        return self.budget != Budget() or registry.find(self.agent.name).ends

    @property
    def stages(self) -> tuple[Stage, ...]:
        iterations = None if self._ends_anyway else DEFAULT_ITERATIONS
        return self.schedule or (Stage(programs=self.train or ("builtin-train",), iterations=iterations),)

    def agent_of(self, stage: int) -> AgentSpec:
        return next((earlier.agent for earlier in self.schedule[stage::-1] if earlier.agent), self.agent)

    @property
    def last_agent(self) -> AgentSpec:
        return self.agent_of(len(self.stages) - 1)

    @property
    def trained_on(self) -> tuple[str, ...]:
        return tuple(spec for stage in self.stages for spec in stage.programs)

    @property
    def held_out(self) -> tuple[str, ...]:
        return self.validation + self.test
