"""The seam between the two kinds of sandbox: a module that passes change in place."""

from typing import Literal, Protocol

from passlab.compilers.features import Features
from passlab.errors import PasslabError

Level = Literal["Oz", "O3"]
SandboxKind = Literal["clang", "compilergym"]


class InvalidModuleError(PasslabError):
    """LLVM cannot parse or verify a module. The message is LLVM's."""


class PassError(PasslabError):
    """A pass crashed, hung, or made the module too large."""


class Module(Protocol):
    def run(self, action: int) -> None: ...

    def features(self) -> Features: ...

    def baseline(self, level: Level) -> int:
        """The instruction count after a standard pipeline. The module is of no use afterwards."""

    def fingerprint(self) -> int | None:
        """Equal for two modules on which every pass acts alike; None if this kind of module cannot tell."""

    def snapshot(self) -> "tuple[bytes, Module] | None":
        """Bitcode that opens as exactly this module, and a copy opened from it; None if there is none."""

    def verify(self) -> None:
        """Raises InvalidModuleError if the module is not well formed."""

    def text(self) -> str: ...

    def bitcode(self) -> bytes: ...

    def observe(self, name: str) -> object:
        """An observation that only this kind of module has."""


def open_module(kind: SandboxKind, bitcode: bytes, names: bool = True) -> Module:
    """Only for code that runs inside a sandbox."""
    if kind == "compilergym":
        from passlab.compilers.compilergym.module import CompilerGymModule

        return CompilerGymModule(bitcode)
    from passlab.compilers.llvm10.module import LlvmModule

    return LlvmModule(bitcode, names)
