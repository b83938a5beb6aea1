"""Builds one program with many sets of choices, and runs only the stages that each set changes."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from cachetools import LRUCache

from passlab.builds.acceptance import symbol_fault
from passlab.builds.choices import Choices
from passlab.builds.compiles import Compile, Stage
from passlab.builds.elf import Image, read_image
from passlab.builds.ir import Calls
from passlab.builds.liveness import Placement
from passlab.builds.promises import Promises
from passlab.builds.tools import CompileError
from passlab.builds.unwind_entries import function_bytes
from passlab.compilers.features import Features
from passlab.compilers.modules import PassError

Parts = Mapping[str, Sequence[str]]
"""The parts of a build that a choice can be confined to, as `CHOICE@PART`, each with its functions."""

_OUTPUT_BYTES = 48 << 20
_LEAST_SECONDS = 10.0
_SLOWDOWN = 10
# What each stage made, or its error, for all the programs of this process.
_outputs: LRUCache[Hashable, bytes | str] = LRUCache(_OUTPUT_BYTES, lambda made: min(len(made) + 300, _OUTPUT_BYTES))


@contextmanager
def failing_as_pass() -> Iterator[None]:
    """Gives a tool's failure the form in which agents expect an action to fail."""
    try:
        yield
    except CompileError as error:
        raise PassError(error.summary) from None


@dataclass(frozen=True, repr=False)
class InBuild:
    """The `options` of a program that is a file of a user's build."""

    compile: Compile
    """Its command at the size level."""
    own: bytes
    """The object of the user's own command, whose promises every candidate has to keep."""
    placement: Placement = field(default_factory=Placement)
    earlier: Choices = field(default=())
    """What an existing recipe has for it."""

    def __repr__(self) -> str:
        """A program's digest is made from this text, so it leaves out the names of temporary files."""
        facts = repr((self.compile.version, self.compile.signature, self.placement, self.earlier))
        return hashlib.sha256(self.own + facts.encode()).hexdigest()


@dataclass(frozen=True)
class Advice:
    """What the shipped policy makes of a file."""

    options: Choices = ()
    scores: Mapping[str, float] = field(default_factory=dict)
    """Its score for each choice about a single function. It would make those whose score is above zero."""

    @property
    def about_functions(self) -> Choices:
        return tuple(choice for choice, score in self.scores.items() if score > 0)


class Builder(ABC):
    """What a search needs of a file or an image. Its methods raise PassError for choices that cannot be used."""

    compile: Compile
    """The command, or for an image that of one of its files, which names the compiler and the target."""
    menu: Choices
    """The choices on offer that are not about single functions."""
    earlier: Choices = ()
    """A set to try before any other."""
    remedies: Choices = ()
    """Choices that undo what the size level does to break a promise: outlining, and leaving calls in place."""
    collectable: frozenset[str] = frozenset()
    """The global functions that leave the image once nothing in the file calls them."""
    width = 1
    """How many sets of choices `build_ahead` can build at once."""

    @abstractmethod
    def image(self, choices: Choices) -> Image:
        """What the choices build, unchecked."""

    @abstractmethod
    def cost(self, choices: Choices) -> int:
        """The bytes that the choices build, if that keeps every promise."""

    def offers(self, choice: str) -> bool:
        return choice in self.menu

    def effort(self, choice: str) -> float:
        """The time that it takes to try the choice, as a multiple of that for the quickest kind."""
        return 1.0

    def build_ahead(self, candidates: Sequence[Choices]) -> None:  # noqa: B027
        """Builds them side by side, so that `cost` finds them ready."""

    def function_sizes(self, choices: Choices) -> Mapping[str, int]:
        """The bytes of each function that counts towards the cost, with its unwind entry."""
        return function_bytes(self.image(choices))

    def can_confine(self, choice: str) -> bool:
        """Whether the choice can be made for some of the `parts` and not for others."""
        return False

    def parts(self, choice: str, functions: Iterable[str]) -> Parts:
        return {}

    def advice(self) -> Advice:
        """It is empty where no policy applies."""
        return Advice()

    def calls(self, choices: Choices) -> tuple[Calls, Calls] | None:
        """The calls before and after optimisation, if single functions can be decided."""
        return None


class ObjectBuilder(Builder):
    """Builds one file. A stage that takes far longer than the first build did counts as a failure."""

    def __init__(self, text: bytes, compile: Compile, menu: Choices, in_build: InBuild | None = None) -> None:
        self.text = text
        self.compile = compile
        self._placement = in_build.placement if in_build else Placement(has_register_savers=True)
        self.menu = self._placement.allowed(compile.usable(menu))
        self.collectable = frozenset(self._placement.dropped)
        self.earlier = in_build.earlier if in_build else ()
        self.on_run: Callable[[], None] = lambda: None
        """Called whenever a tool really runs."""
        self._command_key = hashlib.sha256(repr(compile).encode(errors="replace")).digest()
        began = time.monotonic()
        self.baseline = self.image(())
        self._promises = Promises(read_image(in_build.own) if in_build else self.baseline)
        seconds = _LEAST_SECONDS + _SLOWDOWN * max(time.monotonic() - began, len(text) * 1e-6)
        self.compile = replace(compile, runner=replace(compile.runner, seconds=seconds))

    def recall(self, stage: Stage, data: bytes, choices: Choices) -> bytes:
        """Runs a stage unless its output is remembered."""
        key = stage.__name__, self._command_key, hashlib.sha256(data).digest(), choices
        made = _outputs.get(key)
        if made is None:
            self.on_run()
            try:
                made = stage(data, choices)
            except CompileError as error:
                made = error.summary
            _outputs[key] = made
        if isinstance(made, str):
            raise PassError(made)
        return made

    def object(self, choices: Choices) -> bytes:
        return self.compile.back_end(self.text, choices, self.recall)

    def afresh(self, choices: Choices) -> bytes:
        """The object, built with nothing that is remembered."""
        self.on_run()
        with failing_as_pass():
            return self.compile.back_end(self.text, choices)

    def image(self, choices: Choices) -> Image:
        with failing_as_pass():
            return read_image(self.object(choices))

    def function_sizes(self, choices: Choices) -> Mapping[str, int]:
        return self._placement.functions(self.image(choices))

    @cached_property
    def _costs(self) -> dict[bytes, int | str]:
        """The verdict on each object by its hash, since most choices leave the object as it was."""
        return {}

    def _size(self, image: Image) -> int:
        """The launcher refuses an object that is larger than the user's, so any excess counts even if it is dropped."""
        excess = max(image.size - self._promises.own.size, 0) if self._placement.is_known else 0
        return self._placement.size(image) + excess

    def measure(self, data: bytes) -> int:
        key = hashlib.sha256(data).digest()
        if key not in self._costs:
            image = read_image(data)
            fault = symbol_fault(self.baseline, image) or self._promises.broken_by(image)
            self._costs[key] = f"{fault}: leave out the choice that does that" if fault else self._size(image)
        if isinstance(verdict := self._costs[key], str):
            raise PassError(verdict)
        return verdict

    def cost(self, choices: Choices) -> int:
        return self.measure(self.object(choices))

    @abstractmethod
    def optimised_text(self, choices: Choices) -> str:
        """The compiler's intermediate code just before it generates machine code."""

    @abstractmethod
    def features(self, choices: Choices) -> Features:
        """The counts that agents observe, of the code that `optimised_text` shows."""

    @abstractmethod
    def unoptimised_object(self) -> bytes: ...
