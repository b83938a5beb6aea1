"""The user's choice of sandbox and reward."""

from typing import Annotated

from pydantic import AfterValidator, Field

from passlab.compilers import rewards
from passlab.compilers.compilergym.installation import COMPILER_GYM, require_confinement
from passlab.compilers.jobs import Setup
from passlab.compilers.modules import SandboxKind
from passlab.settings import Settings


class SetupConfig(Settings):
    sandbox: SandboxKind = "clang"
    reward: Annotated[str, AfterValidator(rewards.check)] = rewards.INSTRUCTIONS
    max_growth: float = Field(Setup().max_growth, gt=1)
    """A pass fails if it makes the module this many times its first size (taken as at least 200)."""
    no_exceptions: bool = False
    """Your word that nothing throws, which lets a result drop exception handlers."""

    @property
    def setup(self) -> Setup:
        return Setup(self.sandbox, self.reward, self.max_growth, self.no_exceptions)

    def prepare(self) -> Setup:
        """Installs what the sandbox needs on this machine, which would otherwise count against a deadline."""
        if self.sandbox == "compilergym":
            require_confinement()
            COMPILER_GYM.ensure()
        return self.setup
