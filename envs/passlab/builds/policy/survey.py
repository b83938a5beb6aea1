"""What a policy gets to see of a file, and how the file is built again with the policy's choices.

Clang can write out its IR as it compiles. So the user's own compile yields both the object that the checks need and
all that the policy sees, and the second build starts from the front end's IR and takes one process.
"""

import re
import tempfile
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from passlab.builds.acceptance import symbol_fault
from passlab.builds.choices import Choices, values
from passlab.builds.clang import ClangCompile
from passlab.builds.compiles import Compile
from passlab.builds.elf import Image, read_image
from passlab.builds.footprint import footprint
from passlab.builds.policy.growth import safe_to_inline
from passlab.builds.policy.outline import Outline
from passlab.builds.promises import Promises
from passlab.builds.tools import CompileError

OLDEST = 19
"""The first major version of clang whose dumps have the names that `Survey.read` looks for."""

# The options of `starts` that clang 19 lacks, and the first version that is known to have them all.
_NEW_OPTIONS = ("opt:opt-disable", "codegen:apply-ext-tsp-for-size")
_NEW_OPTIONS_SINCE = 22
_DUMP_POINTS = ("-print-before=annotation2metadata", "-print-after=constmerge")
_SOURCE_DUMP = "*-Annotation2MetadataPass-before.ll"
_OPTIMISED_DUMP = "*-ConstantMergePass-after.ll"
_DISCARDABLE = re.compile(r"^(?:define linkonce_odr [^@\n]*@([-\w.$]+)\(|@([-\w.$]+) = linkonce_odr )", re.MULTILINE)
# The code generator defines this weak symbol in each file that handles exceptions.
_PERSONALITY_POINTER = "DW.ref.__gxx_personality_v0"
_BORROWED = re.compile(r"^define available_externally [^@\n]*@([-\w.$]+)\(", re.MULTILINE)


def dump_flags(folder: str) -> list[str]:
    """The options with which a compile at -Oz leaves in the folder what `Survey.read` needs. Its object is the same."""
    return [word for option in (*_DUMP_POINTS, f"-ir-dump-directory={folder}") for word in ("-mllvm", option)]


def _read_dump(folder: str, pattern: str) -> str:
    path = next(Path(folder).glob(pattern), None)
    text = path.read_bytes().decode("latin-1") if path else ""
    if "\ntarget triple = " not in text:
        raise CompileError("its command does not run the passes of -Oz, or keeps clang from writing out the whole IR")
    return text


@dataclass(frozen=True)
class Survey:
    """One file at plain -Oz. Its IR is text, decoded as Latin-1."""

    source: str
    """The IR from the front end."""
    optimised: str
    """The IR that code is generated from."""
    object: bytes

    @classmethod
    def read(cls, folder: str, built: bytes) -> "Survey":
        """Takes the folder that was given to `dump_flags`, and the object of that compile."""
        return cls(_read_dump(folder, _SOURCE_DUMP), _read_dump(folder, _OPTIMISED_DUMP), built)

    @cached_property
    def image(self) -> Image:
        return read_image(self.object)

    @cached_property
    def outline(self) -> Outline:
        """The functions that are left after -Oz."""
        return Outline(self.optimised)

    @cached_property
    def discardable(self) -> frozenset[str]:
        """The inline functions and implicit instances of templates, with their data.

        Each file that uses one has to define it, so a compiler leaves it out once it has inlined all its calls.
        """
        names = (function or variable for function, variable in _DISCARDABLE.findall(self.source))
        return frozenset([*names, _PERSONALITY_POINTER])

    def runaway_inlining(self, choices: Choices) -> set[str]:
        """Those of the choices that have to be left out, or together they would multiply the code."""
        wanted = set(values(choices, "inline"))
        return {f"inline:{name}" for name in wanted - safe_to_inline(wanted, self.outline, self.image.functions)}

    def is_larger_than(self, image: Image) -> bool:
        """Whether another build of the file takes less of a linked image, and is no larger as an object either."""
        return footprint(image) < footprint(self.image) and image.size <= self.image.size

    def fault(self, image: Image) -> str:
        """Why another build of the file cannot stand in for the plain object, or an empty string."""
        return symbol_fault(self.image, image, self.discardable) or Promises(self.image).broken_by(image)

    @cached_property
    def borrowed(self) -> Choices:
        """A choice for each function whose body is borrowed from a library, as with `extern template`.

        Such a function has to go the way that it went at plain -Oz, or the object would need other symbols.
        """
        names = _BORROWED.findall(self.source)
        return tuple(f"noinline:{name}" if name in self.image.needed else f"inline:{name}" for name in names)


class PolicyCompile(ClangCompile):
    """A compile at -Oz that can be split into stages."""

    @classmethod
    def of(cls, compile: Compile) -> "PolicyCompile":
        return cls(**{field.name: getattr(compile, field.name) for field in fields(compile)})

    def usable(self, choices: Choices) -> Choices:
        lacking = _NEW_OPTIONS if self.major_version < _NEW_OPTIONS_SINCE else ()
        return tuple(choice for choice in super().usable(choices) if not choice.startswith(lacking))

    def survey(self, bitcode: bytes = b"") -> Survey:
        """Compiles the bitcode or, without any, the command's own source file."""
        with tempfile.TemporaryDirectory(prefix="passlab-") as folder:
            options = (*dump_flags(folder), self._action)
            if bitcode:
                built = self._run_on_ir(bitcode, *options)
            else:
                built = self.runner.run([*self._options, *options, "-o", "-", *self.job[-3:]]).stdout
            return Survey.read(folder, self._assemble(built))

    def rebuild(self, survey: Survey, choices: Choices, *options: str) -> bytes:
        """The object with these choices, less any inlining that would run away, unchecked. None may be a `pass`."""
        runaway = survey.runaway_inlining(choices)
        choices = (*(choice for choice in choices if choice not in runaway), *survey.borrowed)
        text = self._edit(survey.source.encode("latin-1"), choices)
        return self._assemble(self._run_on_ir(text, *self.flags(choices), *options, self._action))
