"""An LLVM module that passes change in place, whichever LLVM or service holds it."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Literal, Protocol

from passlab.compilers.features import INSTRUCTIONS, Features
from passlab.errors import PasslabError

Level = Literal["Oz", "O3"]

_OPENERS = {
    "clang": "passlab.compilers.llvm10.module:LlvmModule",
    "compilergym": "passlab.compilers.compilergym.module:CompilerGymModule",
}


class InvalidModuleError(PasslabError):
    """LLVM cannot parse or verify a module. The message is LLVM's."""


class PassError(PasslabError):
    """A pass crashed, hung, miscompiled the module or made it too large, or the result cannot be measured."""


class Module(Protocol):
    """A class that inherits from this protocol gets the methods that have a body."""

    def run(self, action: int) -> None: ...

    def run_and_judge(self, action: int, strict: bool) -> str:
        """Runs a pass, and says how it miscompiled the module, or gives "".

        With `strict`, a result that cannot be confirmed counts as miscompiled too.
        """
        self.run(action)
        return ""

    def idle_actions(self, features: Features) -> int:
        """A bit for each pass that is sure to change nothing here. `features` are the module's own."""
        return 0

    def features(self) -> Features: ...

    def optimized(self, level: Level, to_ship: bool = False) -> Module:
        """The module after a standard pipeline. This one is of no use afterwards.

        With `to_ship`, the pipeline is kept from the miscompilations that it is known for.
        """

    def baseline(self, level: Level) -> int:
        """The instruction count after a standard pipeline. The module is of no use afterwards."""
        return self.optimized(level).features().item(INSTRUCTIONS)

    def fingerprint(self) -> int | None:
        """Equal for two modules on which every pass acts alike; None if this kind of module cannot tell."""
        return None

    def snapshot(self) -> tuple[bytes, Module] | None:
        """Bitcode that opens as exactly this module, and a copy opened from it; None if there is none."""
        return None

    def cut_to_sample(self, instructions: int) -> bool:
        """Keeps only some functions, of about this many instructions in all. False if this kind of module cannot."""
        return False

    def verify(self) -> None:
        """Raises InvalidModuleError if the module is not well formed."""

    def text(self) -> str: ...

    def bitcode(self) -> bytes: ...

    def observe(self, name: str) -> object:
        """An observation that only this kind of module has."""
        raise PasslabError(f"this toolchain has no {name} observation")


ModuleOpener = Callable[[bytes, bool], Module]
"""Takes IR, and whether to keep the names of local values. Passes run faster without the names."""


def open_module(sandbox: str, bitcode: bytes, names: bool = True) -> Module:
    """Opens LLVM 10's bitcode or text. Only for code that runs inside a sandbox."""
    opener: ModuleOpener = resolve_name(_OPENERS[sandbox])
    return opener(bitcode, names)
