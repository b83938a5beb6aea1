"""What a compiler must provide for every agent to work on it, and finding one by name."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self

from passlab.compilers.actions import ActionSequence, ActionTable
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import IN_PROCESS, Setup
from passlab.compilers.modules import PassError
from passlab.compilers.rewards import INSTRUCTION_COUNT
from passlab.compilers.workspace import Workspace
from passlab.errors import InputError
from passlab.plugins import Plugins
from passlab.programs.dataset import Source
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program

TOOLCHAINS = Plugins(
    "toolchain",
    {
        DEFAULT_TOOLCHAIN: "passlab.compilers.llvm10.toolchain:Llvm10",
        "llvm-22": "passlab.compilers.llvm22.toolchain:Llvm22",
        "current": "passlab.compilers.clang.toolchain:Clang",
        "gcc": "passlab.compilers.gcc.toolchain:Gcc",
        "decisions": "passlab.compilers.decisions.toolchain:Decisions",
    },
)


class Reading(NamedTuple):
    """What a toolchain makes of a file. `Program` explains the fields."""

    ir: bytes
    instructions: int
    options: Any = None
    export_options: Any = None


class Probe(NamedTuple):
    """An unoptimised program that notes which of its basic blocks run. `compilers.coverage` says how."""

    artifact: bytes
    block_sizes: Sequence[int] = ()
    """The instructions in each block. Empty if the toolchain cannot instrument a program."""


class Toolchain(ABC):
    """Only `actions`, `read` and `graph` are required.

    An artifact is whatever the toolchain's graph builds: bitcode for LLVM, and an object for a compiler that is driven
    by options. Keep heavy imports out of the module's top, since checking a config imports it.
    """

    kind: ClassVar[str]
    """The name under which the class is registered."""
    actions: ActionTable
    version = ""
    llvm_version = ""
    """Empty for a compiler that is not built on LLVM."""
    default_reward: ClassVar[str] = INSTRUCTION_COUNT
    has_other_rewards: ClassVar[bool] = True
    other_sandboxes: ClassVar[Mapping[str, str]] = MappingProxyType({})
    """For each other value of a config's `sandbox`, the `module:Class` that takes this toolchain's place."""
    observations: ClassVar[tuple[str, ...]] = ("ir",)
    """What its graph's `observe` gives, beside the vectors of features that every graph has."""
    miner: ClassVar[str] = "miner"
    """The agent whose shipped weights guide a search on this toolchain."""

    def __init__(self, name: str) -> None:
        self.name = name
        """What a config calls it: its kind, or the path of the user's own compiler."""

    @classmethod
    def of_executable(cls, name: str) -> Self | None:
        """The toolchain for the user's own compiler, if `name` is the name or path of one of this kind."""
        return None

    @property
    def label(self) -> str:
        """The compiler and its version, as results and weights record them."""
        return f"{self.kind}-{self.version}" if self.version else self.kind

    def baseline_name(self, reward: str) -> str:
        """What its graph's `baseline` is, for the headings of tables."""
        return "-Oz"

    def agent_defaults(self, family: str) -> dict[str, Any]:
        """The options that suit it, in place of an agent's own defaults. `family` is that of the agent's config."""
        actions = self.actions.useful or self.actions.names
        if family == "evolution":
            return {"actions": actions, "top_k": max(1, len(actions) * 3 // 4)}
        return {"actions": actions}

    def install(self) -> None:  # noqa: B027
        """Installs what it needs on this machine, unless that is there."""

    def warm_up(self) -> None:  # noqa: B027
        """Called once in each sandbox, before any deadline runs or any cost is counted."""

    @abstractmethod
    def read(self, source: Source) -> Reading:
        """Runs inside a sandbox. Raises InputError, with the cause and the fix, for a file that it cannot read."""

    def read_many(self, sources: Sequence[Source]) -> dict[int, Reading]:
        """A quicker way to read a batch, if there is one. It gives some readings, by their places in the batch."""
        return {}

    @abstractmethod
    def graph(self, program: Program, setup: Setup, workspace: Workspace) -> Graph[Any]:
        """Runs inside a sandbox."""

    def object_code(self, artifact: bytes, program: Program) -> bytes:
        """A position-independent object file. Raises PassError if there can be none."""
        raise PassError(f"toolchain={self.name} makes no machine code")

    def object_size(self, artifact: bytes, program: Program) -> int:
        """The bytes that the artifact adds to an image: its code, data and unwind tables."""
        from passlab.builds.elf import read_image

        return read_image(self.object_code(artifact, program)).size

    def probe(self, program: Program) -> Probe:
        """The program as the behaviour check first runs it. Raises PassError if it cannot run here."""
        raise PassError(f"toolchain={self.name} cannot run programs")

    def link_command(self) -> list[str]:
        """The start of a command that links objects and assembly files into a program."""
        raise PassError(f"toolchain={self.name} cannot link programs")

    def export(self, artifact: bytes, export_options: Any) -> bytes:
        """The artifact as a user's build should get it."""
        return artifact

    def answer_files(self, artifact: bytes, graph: Graph[Any]) -> dict[str, bytes]:
        """The files that `optimize` writes for an exported artifact, by suffix. The main one comes first."""
        return {".bc": artifact}

    def pipeline(self, passes: Sequence[str]) -> str | None:
        """The text for `opt -passes=` that reproduces a sequence exactly, if the toolchain has such a text."""
        return None

    def command_words(self, passes: Sequence[str]) -> list[str]:
        """What stands between `opt` and `input.bc` in a leaderboard's row."""
        return list(passes)

    def parse_command_words(self, words: Sequence[str]) -> ActionSequence:
        """The inverse of `command_words`. Raises InputError for words that are not this toolchain's."""
        return self.actions.numbers_of(words)


def _of_class(name: str) -> Toolchain:
    found = TOOLCHAINS.load(name)
    if not (isinstance(found, type) and issubclass(found, Toolchain)) or inspect.isabstract(found):
        raise InputError(f"the toolchain '{name}' must be a subclass of Toolchain that defines `read` and `graph`")
    return found(name)


def _of_executable(name: str) -> Toolchain:
    for kind in TOOLCHAINS.names:
        toolchain: Toolchain | None = TOOLCHAINS.load(kind).of_executable(name)
        if toolchain:
            return toolchain
    choices = ", ".join(TOOLCHAINS.names)
    raise InputError(f"unknown toolchain '{name}': give {choices}, or the path of clang 15 or GCC 10 or newer")


@functools.cache
def find_toolchain(name: str = DEFAULT_TOOLCHAIN, sandbox: str = IN_PROCESS) -> Toolchain:
    """Raises InputError if there is no such toolchain, or if it has no such sandbox."""
    toolchain = _of_class(name) if name in TOOLCHAINS else _of_executable(name)
    if sandbox == IN_PROCESS:
        return toolchain
    if sandbox not in toolchain.other_sandboxes:
        choices = " or ".join([IN_PROCESS, *toolchain.other_sandboxes])
        raise InputError(f"sandbox: toolchain={name} has sandbox={choices}, and not '{sandbox}'")
    substitute: type[Toolchain] = resolve_name(toolchain.other_sandboxes[sandbox])
    return substitute(name)


def toolchain_labelled(label: str) -> Toolchain:
    """The registered toolchain that stored weights name by its label."""
    for kind in TOOLCHAINS.names:
        if find_toolchain(kind).label == label:
            return find_toolchain(kind)
    raise InputError(f"the weights are for {label}, which passlab does not install: use `passlab evaluate --toolchain`")
