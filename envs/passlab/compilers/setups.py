"""The user's choice of toolchain, sandbox and reward."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from passlab.compilers import rewards
from passlab.compilers.jobs import IN_PROCESS, Setup
from passlab.compilers.toolchains import Toolchain, find_toolchain
from passlab.programs.program import DEFAULT_TOOLCHAIN
from passlab.settings import Settings


class SetupConfig(Settings):
    # Left out of a dump by default, since a stored sweep's trials are named by their dumps.
    toolchain: str = Field(DEFAULT_TOOLCHAIN, exclude_if=lambda name: name == DEFAULT_TOOLCHAIN)
    """A toolchain's name, or the name or path of your own compiler."""
    sandbox: str = IN_PROCESS
    reward: Annotated[str, AfterValidator(rewards.REWARDS.check)] = rewards.INSTRUCTION_COUNT
    """By default, the toolchain's own."""
    max_growth: float = Field(Setup().max_growth, gt=1)
    """A pass fails if it makes the module this many times its first size (taken as at least 200)."""
    no_exceptions: bool = False
    """Your word that nothing throws, which lets a result drop exception handlers."""

    @model_validator(mode="before")
    @classmethod
    def _fit_toolchain(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        name = str(data.get("toolchain", DEFAULT_TOOLCHAIN))
        toolchain = find_toolchain(name, str(data.get("sandbox", IN_PROCESS)))
        reward = data.get("reward") or toolchain.default_reward
        if reward != toolchain.default_reward and not toolchain.has_other_rewards:
            raise ValueError(f"toolchain={name} has only reward={toolchain.default_reward}")
        return {**data, "reward": reward}

    @classmethod
    def parse(cls, data: object, where: str = "", context: Any = None) -> Self:
        """The configs inside this one, such as an agent's, get the toolchain's name as their context."""
        toolchain = data.get("toolchain") if isinstance(data, Mapping) else None
        return super().parse(data, where, toolchain)

    def find_toolchain(self) -> Toolchain:
        return find_toolchain(self.toolchain, self.sandbox)

    @property
    def setup(self) -> Setup:
        return Setup(self.sandbox, self.reward, self.max_growth, self.no_exceptions)

    def prepare(self) -> Setup:
        """Installs what the sandbox needs on this machine, which would otherwise count against a deadline."""
        self.find_toolchain().install()
        return self.setup
