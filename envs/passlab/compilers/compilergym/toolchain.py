"""LLVM 10 with its passes run by the real CompilerGym."""

from passlab.compilers.compilergym.installation import COMPILER_GYM, require_confinement
from passlab.compilers.jobs import Setup
from passlab.compilers.llvm10.toolchain import Llvm10
from passlab.programs.program import Program


class CompilerGym(Llvm10):
    observations = (*Llvm10.observations, "inst2vec", "programl")

    def install(self) -> None:
        super().install()
        require_confinement()
        COMPILER_GYM.ensure()

    def inert_actions(self, program: Program, setup: Setup) -> frozenset[int]:
        """None are skipped, since CompilerGym's part is to be the reference."""
        return frozenset()
