"""The user's choice of toolchain, sandbox and reward."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from passlab.compilers import rewards
from passlab.compilers.clang.installation import find_clang, path_of
from passlab.compilers.compilergym.installation import COMPILER_GYM, require_confinement
from passlab.compilers.jobs import Setup
from passlab.compilers.modules import SandboxKind
from passlab.programs.program import Compiler
from passlab.settings import Settings

DEFAULT_TOOLCHAIN = "llvm-10"


class SetupConfig(Settings):
    # Left out of a dump by default, since a stored sweep's trials are named by their dumps.
    toolchain: str = Field(DEFAULT_TOOLCHAIN, exclude_if=lambda name: name == DEFAULT_TOOLCHAIN)
    """`llvm-10`, `current` for a pinned current clang, or the name or path of your own."""
    sandbox: SandboxKind = "clang"
    reward: Annotated[str, AfterValidator(rewards.REWARDS.check)] = rewards.DEFAULT
    max_growth: float = Field(Setup().max_growth, gt=1)
    """A pass fails if it makes the module this many times its first size (taken as at least 200)."""
    no_exceptions: bool = False
    """Your word that nothing throws, which lets a result drop exception handlers."""

    @model_validator(mode="before")
    @classmethod
    def _fit_toolchain(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or data.get("toolchain", DEFAULT_TOOLCHAIN) == DEFAULT_TOOLCHAIN:
            return data
        if data.get("reward", "size") != "size" or data.get("sandbox", "clang") != "clang":
            raise ValueError("a current toolchain has only reward=size and sandbox=clang")
        return {**data, "reward": "size"}

    @property
    def compiler(self) -> Compiler | None:
        """Raises InputError if there is no such clang."""
        return None if self.toolchain == DEFAULT_TOOLCHAIN else find_clang(self.toolchain)

    @property
    def setup(self) -> Setup:
        return Setup(self.sandbox, self.reward, self.max_growth, self.no_exceptions)

    def prepare(self) -> Setup:
        """Installs what the sandbox needs on this machine, which would otherwise count against a deadline."""
        if self.sandbox == "compilergym":
            require_confinement()
            COMPILER_GYM.ensure()
        if compiler := self.compiler:
            path_of(compiler.clang)
        return self.setup
