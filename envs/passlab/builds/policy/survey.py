"""What a policy gets to see of a file, and how the file is built again with the policy's choices.

Clang can write out its IR as it compiles. So the user's own compile yields both the object that the checks need and
all that the policy sees, and the second build starts from the front end's IR and takes one process.
"""

import re
import tempfile
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

from passlab.builds.acceptance import OTHER_SYMBOLS
from passlab.builds.choices import Choices
from passlab.builds.clang import ClangCompile
from passlab.builds.compiles import Compile
from passlab.builds.elf import Image, read_image
from passlab.builds.promises import Promises
from passlab.builds.tools import CompileError

OLDEST = 19
"""The first major version of clang whose dumps have the names that `Survey.read` looks for."""

# The options of `starts` that clang 19 lacks, and the first version that is known to have them all.
_NEW_OPTIONS = ("opt:opt-disable", "codegen:apply-ext-tsp-for-size")
_NEW_OPTIONS_SINCE = 22
_DUMP_POINTS = ("-print-before=annotation2metadata", "-print-after=constmerge")
_DUMPS = ("*-Annotation2MetadataPass-before.ll", "*-ConstantMergePass-after.ll")
_DISCARDABLE = re.compile(r"^(?:define linkonce_odr [^@\n]*@([-\w.$]+)\(|@([-\w.$]+) = linkonce_odr )", re.MULTILINE)
# The code generator defines this weak symbol in each file that handles exceptions.
_PERSONALITY_POINTER = "DW.ref.__gxx_personality_v0"
_BORROWED = re.compile(r"^define available_externally [^@\n]*@([-\w.$]+)\(", re.MULTILINE)


def dump_flags(folder: str) -> list[str]:
    """The options with which a compile at -Oz leaves in the folder what `Survey.read` needs. Its object is the same."""
    return [word for option in (*_DUMP_POINTS, f"-ir-dump-directory={folder}") for word in ("-mllvm", option)]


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
        texts = []
        for pattern in _DUMPS:
            path = next(Path(folder).glob(pattern), None)
            if path is None:
                raise CompileError("its command does not run the passes of -Oz")
            texts.append(path.read_bytes().decode("latin-1"))
        source, optimised = texts
        return cls(source, optimised, built)

    @cached_property
    def image(self) -> Image:
        return read_image(self.object)

    @cached_property
    def discardable(self) -> frozenset[str]:
        """The inline functions and implicit instances of templates, with their data.

        Each file that uses one has to define it, so a compiler leaves it out once it has inlined all its calls.
        """
        names = (function or variable for function, variable in _DISCARDABLE.findall(self.source))
        return frozenset([*names, _PERSONALITY_POINTER])

    def fault(self, image: Image) -> str:
        """Why another build of the file cannot stand in for the plain object, or an empty string."""
        plain = self.image
        if not (image.exported >= plain.exported - self.discardable and image.needed <= plain.needed):
            return OTHER_SYMBOLS
        return Promises(plain).broken_by(image)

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
        """The object with these choices, unchecked. None of them may be a `pass`."""
        choices = (*choices, *survey.borrowed)
        text = self._edit(survey.source.encode("latin-1"), choices)
        return self._assemble(self._run_on_ir(text, *self.flags(choices), *options, self._action))
