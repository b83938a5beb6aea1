"""The settings of the synthesis environments. They import nothing heavy, so that configs check quickly."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from passlab.errors import unknown
from passlab.settings import Settings


class TokenConfig(Settings):
    """Stage 1: write a function of two integers, token by token."""

    name: Literal["ir-tokens"] = "ir-tokens"
    reward: Literal["valid", "varied"] = "varied"
    """The paper's 1 for whatever LLVM accepts, or more for a function of the arguments that is new."""
    grammar: bool = True
    """Whether to mask the tokens that fit no statement, and undefined values. Types and labels are left to learn."""
    max_steps: int = Field(40, ge=4)


class SortingConfig(Settings):
    """Stages 2 and 3: write a sort as a list of conditional swaps."""

    name: Literal["sorting"] = "sorting"
    inputs: int = Field(3, ge=2, le=8)
    reward: Literal["correct", "fast", "short"] = "correct"
    """Stage 2's, stage 3's, or only the length of a correct program."""
    curriculum: bool = True
    """Whether to start with one test case, and double them whenever 85% of recent episodes pass."""
    tests: Literal["permutations", "zero-one"] = "permutations"
    prune: bool = False
    """Whether to mask swaps that would change no test case, and `done` until they are all sorted."""

    @property
    def max_steps(self) -> int:
        return self.inputs * (self.inputs - 1) + 2


SynthesisTask = TokenConfig | SortingConfig
_TASKS: dict[str, type[SynthesisTask]] = {"ir-tokens": TokenConfig, "sorting": SortingConfig}


def parse_task(data: object) -> SynthesisTask:
    options = data if isinstance(data, Mapping) else {"name": data}
    if (name := str(options.get("name"))) not in _TASKS:
        raise unknown("environment", name, _TASKS)
    return _TASKS[name].parse(options)
