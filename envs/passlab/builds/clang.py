"""Builds with clang's choices.

`opt:OPTION` and `codegen:OPTION` are LLVM's options for the optimiser and the code generator. `optsize:FUNCTION`
optimises one function as at -Os. `pass:PIPELINE` runs passes after those of -Oz. `inline:CALLEE` and `noinline:CALLEE`
decide a function's calls, or with `@CALLER` those in one function. `machine:FEATURE` is -mFEATURE. `frame:FUNCTION`
gives a function a frame pointer. The last five kinds need the IR, so a file is built in stages, each of which reads
only its own choices. With LTO, the stages after the first are the linker's.
"""

import functools
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from passlab.builds import ir
from passlab.builds.choices import Choices, of_kind, values
from passlab.builds.commands import Words, value_of, without
from passlab.builds.compiles import Compile, Memo, run_stage
from passlab.builds.tools import CompileError

_LANGUAGES = ("c", "c++", "cpp-output", "c++-cpp-output", "ir")
_ACTIONS = "-emit-obj|-S|-emit-llvm-bc"
_WRITERS = r"-sys-header-deps|-MP|-module-file-deps|-ftime-trace.*|-stats-file=.*|-dependency-filter"
_WRITERS_WITH_VALUE = (
    "-o|-dependency-file|-MT|-serialize-diagnostic-file|-stack-usage-file|-opt-record-file|-header-include-file"
    "|-diagnostic-log-file"
)
_DESCRIBING = re.compile(r"-split-dwarf-output|-stack-usage-file|-coverage-notes-file|-opt-record-file")
# These add passes or write files in ways that do not survive being split into stages.
ONE_COMMAND = re.compile(
    r"-fsanitize|-fprofile|-fcs-profile|-fauto-profile|--?coverage|-ftest-coverage|-fxray|-gsplit-dwarf|-split-dwarf"
    r"|-f?stack-usage|-fembed-bitcode|-fpass-plugin|-fplugin|-finstrument|-pg?$|-fsave-optimization-record|-opt-record"
    r"|-fmemory-profile|-ffat-lto"
)
# The outliner makes functions after these have been applied, so its functions would go without.
_HARDENING = re.compile(
    r"-fcf-protection=(?!none)|-mfunction-return=(?!keep)|\+(retpoline|lvi-|harden-sls|seses)|-fzero-call-used-regs"
    r"|-fpatchable-function-entry|-mspeculative-load-hardening|-fsanitize=.*(kcfi|shadow-call-stack)"
)
_NO_PASSES = "-disable-llvm-passes"
_EDITING_IR = ("inline", "noinline", "machine", "frame")
_OPTIMISING = ("opt", "optsize", *_EDITING_IR)
# Without this, the inliner gives up on a large callee before it looks at the cost that it was told.
_THOROUGH_INLINER = "-inline-cost-full"


@functools.cache
def find_opt(clang: str, version: str) -> str | None:
    """The `opt` that belongs to this clang, if it is installed."""
    folder = Path(clang).resolve().parent
    versioned = f"opt-{version.partition('.')[0]}"
    return shutil.which(versioned, path=folder) or shutil.which("opt", path=folder) or shutil.which(versioned)


def _llvm_options(choices: Choices) -> list[str]:
    options = [f"-{value}" for value in values(choices, "opt", "codegen")]
    options += [_THOROUGH_INLINER] if of_kind(choices, "inline") else []
    return options + [f"-force-remove-attribute={function}:minsize" for function in values(choices, "optsize")]


@dataclass(frozen=True)
class ClangCompile(Compile):
    FAMILY = "clang"
    OLDEST = 15
    SIZE_LEVEL = "-Oz"
    KINDS = ("opt", "codegen", "optsize", "pass", "inline", "noinline", "machine", "frame")
    PLAIN_KINDS = ("opt", "codegen", "machine")
    REPORT_LTO_FRAMES = "-Wl,-plugin-opt=-stack-size-section"
    QUIET = ("-w", "-Qunused-arguments")

    @functools.cached_property
    def goes_through_ir(self) -> bool:
        """Whether the file can be built from its IR, and so whether that IR can be edited."""
        return not (self.describes_object or any(map(ONE_COMMAND.match, self.job)))

    @property
    def in_stages(self) -> bool:
        return self.goes_through_ir and not self.lto

    def needs_only(self, text: bytes) -> bool:
        return self.in_stages and not self.assembler and not ir.includes_files(text)

    @property
    def makes_no_object(self) -> str:
        if value_of(self.job, "-x") not in _LANGUAGES:
            return "it is not C or C++"
        makes_object = "-emit-obj" in self.job or self.assembler or (self.lto and "-emit-llvm-bc" in self.job)
        return "" if makes_object else "its command makes no object"

    def _describes_object(self) -> bool:
        return any(map(_DESCRIBING.match, self.job))

    @functools.cached_property
    def _users_options(self) -> set[str]:
        pairs = zip(self.job, self.job[1:], strict=False)
        return {value.lstrip("-").partition("=")[0] for word, value in pairs if word == "-mllvm"}

    def _allows(self, choice: str) -> bool:
        kind, _, value = choice.partition(":")
        if kind == "machine":
            return self.goes_through_ir and not any(map(_HARDENING.match, self.job))
        if kind == "frame":
            return self.goes_through_ir and self.target.startswith("x86_64") and "-mframe-pointer=none" in self.job
        if kind in ("pass", "inline", "noinline"):
            return self.goes_through_ir
        if "outliner" in value and not value.endswith("=never") and any(map(_HARDENING.match, self.job)):
            return False
        return value.partition("=")[0] not in self._users_options

    def missing_tool(self, choices: Choices) -> tuple[Choices, str]:
        passes = of_kind(choices, "pass")
        if not passes or self.lto or find_opt(self.job[0], self.version):
            return (), ""
        return passes, f"there is no opt beside {self.job[0]}, so extra passes are left out: install LLVM's tools"

    @staticmethod
    def flags(choices: Choices) -> list[str]:
        options = [word for option in _llvm_options(choices) for word in ("-mllvm", option)]
        return options + [f"-m{feature}" for feature in values(choices, "machine")]

    def before_link(self, choices: Choices) -> Choices:
        return of_kind(choices, *_OPTIMISING)

    @staticmethod
    def link_flags(choices: Choices) -> list[str]:
        """The passes take the place of the linker's whole pipeline, so the first of them has to be that pipeline."""
        options = [f"-Wl,-plugin-opt={each}" for each in _llvm_options(of_kind(choices, "opt", "codegen", "inline"))]
        passes = ",".join(values(choices, "pass"))
        return [*options, "-Xlinker", f"--lto-newpm-passes={passes}"] if passes else options

    @functools.cached_property
    def _options(self) -> Words:
        """The job without its action, its input and whatever it writes."""
        options = without(self.job[:-3], f"{_ACTIONS}|{_WRITERS}", _WRITERS_WITH_VALUE)
        # A precompiled header was made at the user's level, which clang would hold against it at another.
        lenient = ("-fno-validate-pch",) if "-include-pch" in options else ()
        return (*options, *lenient, *self._quiet())

    @property
    def _action(self) -> str:
        return next(word for word in self.job if re.fullmatch(_ACTIONS, word))

    def _read_source(self, options: Words) -> bytes:
        return self.runner.run([*options, _NO_PASSES, "-emit-llvm", "-o", "-", *self.job[-3:]]).stdout

    def _run_on_ir(self, data: bytes, *options: str) -> bytes:
        # Clang cannot read IR as text while it discards names.
        kept = [word for word in self._options if word != "-discard-value-names"]
        return self.runner.run([*kept, *options, "-o", "-", "-x", "ir", "-"], data).stdout

    def preprocessed(self) -> bytes:
        return self.runner.run([*self._options, "-E", "-dD", "-o", "-", *self.job[-3:]]).stdout

    def front_end(self) -> bytes:
        return self._read_source(without(self._options, "-debug-info-kind=.*"))

    @staticmethod
    def _edit(text: bytes, choices: Choices) -> bytes:
        """The front end's IR with those of the choices that are marks in it."""
        inlining = (choice.partition(":") for choice in of_kind(choices, "inline", "noinline"))
        if decisions := {subject: kind for kind, _, subject in inlining}:
            text = ir.decide_inlining(text.decode("latin-1"), decisions).encode("latin-1")
        for feature in values(choices, "machine"):
            text = ir.with_target_feature(text.decode("latin-1"), feature).encode("latin-1")
        if framed := set(values(choices, "frame")):
            text = ir.with_frame_pointers(text.decode("latin-1"), framed).encode("latin-1")
        return text

    def optimise(self, text: bytes, choices: Choices) -> bytes:
        text = self._edit(text, choices)
        # Writing bitcode parses the module's assembly, without the folders in which its files are to be found.
        form = "-emit-llvm" if ir.includes_files(text) and not self.lto else "-emit-llvm-bc"
        flags = self.flags(of_kind(choices, "opt", "optsize", "inline"))
        return self._run_on_ir(text, *flags, "-emit-llvm-uselists", form)

    def run_passes(self, bitcode: bytes, choices: Choices) -> bytes:
        if not (opt := find_opt(self.job[0], self.version)):
            raise CompileError(self.missing_tool(choices)[1])
        form = [] if bitcode.startswith(b"BC") else ["-S"]
        pipeline = ",".join(values(choices, "pass"))
        return self.runner.run([opt, f"-passes={pipeline}", *form, "-", "-o", "-"], bitcode).stdout

    def generate(self, bitcode: bytes, choices: Choices, *options: str) -> bytes:
        return self._assemble(self._run_on_ir(bitcode, *self.flags(choices), *options, _NO_PASSES, self._action))

    def disassemble(self, bitcode: bytes, choices: Choices) -> bytes:
        return self._run_on_ir(bitcode, _NO_PASSES, "-emit-llvm")

    def optimised(self, text: bytes, choices: Choices, memo: Memo = run_stage) -> bytes:
        """The IR that code is generated from."""
        bitcode = memo(self.optimise, text, of_kind(choices, *_OPTIMISING))
        passes = of_kind(choices, "pass")
        return memo(self.run_passes, bitcode, passes) if passes else bitcode

    def compile_at_once(self, text: bytes, choices: Choices) -> bytes:
        """Reads the source itself, so `text` serves only to tell one version of it from another."""
        return self.build(choices).object

    def back_end(self, text: bytes, choices: Choices, memo: Memo = run_stage) -> bytes:
        if not self.in_stages:
            return memo(self.compile_at_once, text, choices)
        return memo(self.generate, self.optimised(text, choices, memo), of_kind(choices, "codegen"))

    def _build(self, choices: Choices, scratch: str) -> bytes:
        usage = ("-stack-usage-file", f"{scratch}/frames.su")
        if self.lto and of_kind(choices, *_EDITING_IR):
            return self.optimise(self._read_source(self._options), choices)
        if choices and self.in_stages:
            bitcode = self.optimised(self._read_source(self._options), choices)
            return self.generate(bitcode, of_kind(choices, "codegen"), *usage)
        options = [*self._options, *self.flags(choices), *usage]
        for option in ("-split-dwarf-output", "-coverage-notes-file"):
            options = [f"{option}={scratch}/side" if word.startswith(f"{option}=") else word for word in options]
            if option in options:
                options[options.index(option) + 1] = f"{scratch}/side"
        output = Path(scratch, "output")
        self.runner.run([*options, self._action, "-o", str(output), *self.job[-3:]])
        return self._assemble(output.read_bytes())
