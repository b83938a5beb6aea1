"""Builds with GCC's choices.

`flag:NAME` is -fNAME, `machine:NAME` is -mNAME, `param:NAME=VALUE` is a --param, and `level:z` is -Oz. `skip:PASS`
leaves out one run of a pass, or with `@FUNCTION` only for that function. Those passes all come after inlining, so
with LTO they run in the link.
"""

import functools
import re
from dataclasses import dataclass

from passlab.builds.choices import Choices, of_kind, values
from passlab.builds.commands import Words, without
from passlab.builds.compiles import Compile, Memo, run_stage

_WRITERS = r"-MP|-MG|-M[FTQ].+|-fdump-.*|-fopt-info.*|-fstack-usage|-fcallgraph-info.*|-fsave-optimization-record"
_WRITERS_WITH_VALUE = "-o|-MD|-MMD|-MF|-MT|-MQ|-aux-info|-dumpdir|-dumpbase|-dumpbase-ext|-auxbase|-auxbase-strip"
_DESCRIBING = re.compile(r"-fstack-usage|-fcallgraph-info|-ftest-coverage|-fprofile-arcs|-gsplit-dwarf|-fdump-")
_FIRST_WITH_DUMPDIR = 11
# The driver adds this to a command for x86 that names no processor.
_DEFAULT_TUNING = "-mtune=generic"

ONE_PARTITION = "flag:lto-partition=one"
"""The link generates all the code in one piece, so each caller knows which registers its callees leave alone."""


def source_of(job: Words, arguments: Words) -> str:
    """The one of the user's arguments that a job of cc1 compiles. Unlike clang, GCC gives it no fixed place."""
    rest = without(job[1:], "-.*", f"{_WRITERS_WITH_VALUE}|-i[a-z]+|-[IDUAF]|--param")
    return next((word for word in rest if word in arguments), "-")


@dataclass(frozen=True)
class GccCompile(Compile):
    FAMILY = "gcc"
    OLDEST = 10
    SIZE_LEVEL = "-Os"
    REPORT_LTO_FRAMES = "-fstack-usage"
    PLAIN_KINDS = ("flag", "param", "level", "machine")
    KINDS = (*PLAIN_KINDS, "skip")

    @property
    def makes_no_object(self) -> str:
        if not self.job[0].endswith(("/cc1", "/cc1plus")) or "-lang-asm" in self.job:
            return "it is not C or C++"
        return "" if self.assembler else "its command makes no object"

    def _describes_object(self) -> bool:
        return any(map(_DESCRIBING.match, self.job))

    @functools.cached_property
    def _users_options(self) -> set[str]:
        given = (word for word in self.job if word != _DEFAULT_TUNING)
        return {re.sub(r"^(-[fm](no-)?|--param=)|=[^=]*$", "", word) for word in given}

    def _allows(self, choice: str) -> bool:
        """An option that the user's command sets, either way, is the user's decision."""
        return choice.partition(":")[2].partition("=")[0].removeprefix("no-") not in self._users_options

    @staticmethod
    def flags(choices: Choices) -> list[str]:
        prefixes = {"level": "-O", "flag": "-f", "param": "--param=", "machine": "-m"}
        options = [prefix + value for kind, prefix in prefixes.items() for value in values(choices, kind)]
        return options + [f"-fdisable-{value.replace('@', '=')}" for value in values(choices, "skip")]

    def before_link(self, choices: Choices) -> Choices:
        """GCC records most options with each function, so a link cannot change them by itself."""
        return tuple(choice for choice in of_kind(choices, *self.PLAIN_KINDS) if choice != ONE_PARTITION)

    @classmethod
    def link_flags(cls, choices: Choices) -> list[str]:
        return [cls.SIZE_LEVEL, *cls.flags(choices)]

    @functools.cached_property
    def _options(self) -> Words:
        options = without(self.job, _WRITERS, _WRITERS_WITH_VALUE)
        return (*(word for word in options if word != self.source), *self._quiet())

    def preprocessed(self) -> bytes:
        return self.runner.run([*self._options, "-E", self.source, "-o", "-"]).stdout

    def front_end(self) -> bytes:
        return self.runner.run([*self._options, "-g0", "-E", self.source, "-o", "-"]).stdout

    def translate(self, text: bytes, choices: Choices, *options: str, output: str = "-") -> bytes:
        """The assembly for preprocessed source."""
        kept = [word for word in self._options if not _DESCRIBING.match(word)]
        command = [*kept, *self.flags(choices), *options, "-g0", "-fpreprocessed", "-", "-o", output]
        return self.runner.run(command, text).stdout

    def assemble(self, text: bytes, choices: Choices) -> bytes:
        return self._assemble(text)

    def back_end(self, text: bytes, choices: Choices, memo: Memo = run_stage) -> bytes:
        return memo(self.assemble, memo(self.translate, text, choices), ())

    def _build(self, choices: Choices, scratch: str) -> bytes:
        has_dumpdir = self.major_version >= _FIRST_WITH_DUMPDIR
        names = ["-dumpbase" if has_dumpdir else "-auxbase", f"{scratch}/frames", "-fstack-usage"]
        # Without a seed, the names of sections that are meant for the linker differ from run to run.
        seed = [f"-frandom-seed={self.source}"] if self.lto and "random-seed" not in self._users_options else []
        command = [*self._options, *self.flags(choices), *names, *seed, self.source, "-o", "-"]
        return self._assemble(self.runner.run(command).stdout)
