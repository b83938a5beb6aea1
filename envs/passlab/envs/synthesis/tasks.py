"""The settings of the synthesis environments. They import nothing heavy, so that configs check quickly."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from passlab.errors import InputError
from passlab.plugins import Plugins
from passlab.settings import Settings, added_option


class SynthesisTask(Settings):
    """The base of every task. A plugin subclasses it, and sets `environment` to its `SynthesisEnv`."""

    environment: ClassVar[Any]
    """The environment's class, or its `module:Class` if that is slow to import."""

    name: str
    epsilon: float = added_option(0.0, ge=0, lt=1)
    """The chance, at first, of an action drawn evenly from those allowed. It decays, leaving the agent's `floor`."""
    epsilon_half_life: float = added_option(200.0, gt=0)
    """The number of episodes in which `epsilon` halves."""

    @classmethod
    def environment_class(cls) -> Any:
        return resolve_name(cls.environment) if isinstance(cls.environment, str) else cls.environment

    @property
    def title(self) -> str:
        return self.name

    def for_assessment(self) -> Self:
        """The same task without the help that training gets."""
        return self.model_copy(update={"epsilon": 0.0})


class TokenConfig(SynthesisTask):
    """Stage 1: write a function of two integers, token by token."""

    environment = "passlab.envs.synthesis.tokens:TokenEnv"

    name: Literal["ir-tokens"] = "ir-tokens"
    reward: Literal["valid", "varied"] = "varied"
    """The paper's 1 for whatever LLVM accepts, or more for a function of the arguments that is new."""
    grammar: bool = True
    """Whether to mask the tokens that fit no statement, and undefined values. Types and labels are left to learn."""
    max_steps: int = Field(40, ge=4)
    return_latest: bool = added_option(False)
    """Whether the grammar lets `ret` take only the latest instruction's value, so that a constant is no way out."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.reward})"


class SortingConfig(SynthesisTask):
    """Stages 2 and 3: write a sort as a list of conditional swaps."""

    environment = "passlab.envs.synthesis.sorting:SortingEnv"

    name: Literal["sorting"] = "sorting"
    inputs: int = Field(3, ge=2, le=8)
    reward: Literal["correct", "fast", "short"] = "correct"
    """Stage 2's, stage 3's, or only the length of a correct program."""
    curriculum: bool = True
    """Whether to start with one test case, and double them whenever 85% of recent episodes pass."""
    tests: Literal["permutations", "zero-one"] = "permutations"
    prune: bool = False
    """Whether to mask swaps that would change no test case, and `done` until they are all sorted."""
    pattern_bias: float = added_option(0.0, ge=0, lt=1)
    """The chance of an action that continues one of the shortest correct programs so far, if any does."""

    @model_validator(mode="after")
    def _check_chances(self) -> Self:
        if self.epsilon + self.pattern_bias >= 1:
            raise ValueError("epsilon and pattern_bias must add up to less than 1")
        return self

    @property
    def max_steps(self) -> int:
        return self.inputs * (self.inputs - 1) + 2

    @property
    def title(self) -> str:
        return f"{self.name} ({self.reward})"

    def for_assessment(self) -> Self:
        return super().for_assessment().model_copy(update={"curriculum": False, "pattern_bias": 0.0})


class FunctionConfig(SynthesisTask):
    """Write straight-line code that is proved equal to a C function, an instruction at a time."""

    environment = "passlab.envs.synthesis.functions:FunctionEnv"

    name: Literal["function"] = "function"
    file: str
    function: str
    max_instructions: int = Field(4, ge=1, le=16)

    @field_validator("file")
    @classmethod
    def _make_absolute(cls, file: str) -> str:
        """Trials do not run in the folder where the config was read."""
        return str(Path(file).expanduser().absolute())

    @property
    def title(self) -> str:
        return f"{self.name} ({self.function})"


TASKS = Plugins(
    "task",
    {
        "ir-tokens": f"{__name__}:TokenConfig",
        "sorting": f"{__name__}:SortingConfig",
        "function": f"{__name__}:FunctionConfig",
    },
)


def parse_task(data: object) -> SynthesisTask:
    """The task that a config names, by its name alone or by a mapping with its options."""
    options = data if isinstance(data, Mapping) else {"name": data}
    name = str(options.get("name"))
    task_class = TASKS.load(name)
    if not (isinstance(task_class, type) and issubclass(task_class, SynthesisTask)):
        raise InputError(f"the task '{name}' must be a subclass of {__name__}.SynthesisTask")
    return task_class.parse(options)
