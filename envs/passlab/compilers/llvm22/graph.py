"""The graph of one program on LLVM 22, which starts from the module that suits the reward."""

from dataclasses import replace

from passlab.compilers.graphs import Build
from passlab.compilers.jobs import Setup
from passlab.compilers.llvm22.module import Llvm22Module
from passlab.compilers.llvm22.pipelines import ACTIONS
from passlab.compilers.modules import Level
from passlab.compilers.pass_graph import ModuleState, PassGraph
from passlab.compilers.rewards import INSTRUCTION_COUNT
from passlab.compilers.workspace import Workspace
from passlab.programs.program import Program

PAPERS_BASELINE = "default<Oz>"


def _first_module(program: Program, reward: str) -> bytes:
    """LLVM learns whether size or speed is wanted from each function's attributes."""
    if reward not in ("size", "runtime"):
        return program.ir
    module = Llvm22Module(program.ir)
    module.mark_for_size(reward == "size")
    return module.bitcode()


class Llvm22Graph(PassGraph):
    def __init__(self, program: Program, setup: Setup, workspace: Workspace) -> None:
        self._first_module = _first_module(program, setup.reward)
        self._level: Level = "O3" if setup.reward == "runtime" else "Oz"
        self.openings = ((ACTIONS.number(f"default<{self._level}>"),),)
        # Beside generating code for a candidate, or running it, no action is slow.
        actions = ACTIONS if setup.reward == INSTRUCTION_COUNT else replace(ACTIONS, slow=())
        super().__init__(program, actions, setup, workspace, self._open_llvm_22)

    def _open_llvm_22(self, bitcode: bytes, names: bool) -> Llvm22Module:
        return Llvm22Module(self._first_module if bitcode == self.program.ir else bitcode, names)

    def artifact(self, state: ModuleState) -> bytes:
        """The first module is given byte for byte, with its names, since an answer's pipeline starts from it."""
        return self._first_module if state is self.start else super().artifact(state)

    def baseline(self, level: Level = "Oz") -> int:
        """For run time the standard to beat is -O3, whatever the level."""
        return super().baseline(self._level if level == "Oz" else level)

    def build_baseline(self) -> Build:
        self.beat()
        return self._build_of(Llvm22Module(self._first_module).optimized(self._level))

    def other_baselines(self) -> dict[str, int]:
        """Papers compare with `opt -Oz` on the module as it is. Without `minsize` that is weaker than `clang -Oz`."""
        if self._level != "Oz":
            return {}
        module = Llvm22Module(self.program.ir, names=False)
        module.run_pipeline(PAPERS_BASELINE)
        return {PAPERS_BASELINE: self._build_of(module).cost}
