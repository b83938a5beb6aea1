"""Builds an object with choices, for the search and for the launcher alike.

A choice is a word: `opt:OPTION` or `codegen:OPTION` for one of LLVM's options, `optsize:FUNCTION` to optimise one
function as at -Os, `pass:PIPELINE` for passes to run after -Oz's, or `inline:CALLEE` and `noinline:CALLEE`, with
`@CALLER` for the calls in one function. The first three need only flags. The last three need the IR, and so stages.
"""

import functools
import os
import re
import subprocess
from collections.abc import Sequence

from passlab.errors import PasslabError

Choices = tuple[str, ...]
FUNCTION = re.compile(r"^define [^@\n]*@([\w.$]+)\(.*\n(?:.*\n)*?}", re.MULTILINE)
CALL = re.compile(
    r"^  (?:%\S+ = )?(?:\w*tail )?(?:call|invoke) [^@\n]*@([\w.$]+)\(.*\)(?: #\d+)?(?=, !|$)", re.MULTILINE
)
# Unlike `alwaysinline`, a cost leaves it to the inliner to say whether the call may be inlined at all.
_ATTRIBUTES = {"inline": ' "function-inline-cost"="-10000"', "noinline": " noinline"}
_QUIET = ("-w", "-Qunused-arguments", "-fno-crash-diagnostics")
_NO_PASSES = ("-Xclang", "-disable-llvm-passes")


class CompileError(PasslabError):
    """The message is the tool's."""


def of_kind(choices: Choices, *kinds: str) -> Choices:
    return tuple(choice for choice in choices if choice.partition(":")[0] in kinds)


def needs_stages(choices: Choices) -> bool:
    return bool(of_kind(choices, "pass", *_ATTRIBUTES))


def flags(choices: Choices) -> list[str]:
    words = []
    for kind, _, value in (choice.partition(":") for choice in of_kind(choices, "opt", "codegen", "optsize")):
        words += ["-mllvm", f"-force-remove-attribute={value}:minsize" if kind == "optsize" else f"-{value}"]
    return words


def run(command: Sequence[str], stdin: bytes = b"", folder: str | None = None, seconds: float | None = None) -> bytes:
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=folder, timeout=seconds, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(str(error)) from None
    if done.returncode:
        raise CompileError(done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}")
    return done.stdout


def front_end(command: Sequence[str], folder: str | None = None) -> bytes:
    """The IR that -Oz would start from, as text."""
    return run([*command, *_QUIET, "-S", "-emit-llvm", *_NO_PASSES, "-o", "-"], folder=folder)


@functools.cache
def find_opt(clang: str) -> str | None:
    """The `opt` that was built with this clang, if it is installed."""
    folder, name = os.path.split(os.path.realpath(clang))
    paths = (f"{folder}/{name.replace('clang++', 'clang').replace('clang', 'opt')}", f"{folder}/opt")
    return next((path for path in paths if "clang" in name and os.access(path, os.X_OK)), None)


def decide_inlining(ir: bytes, choices: Choices) -> bytes:
    decisions = {value: kind for kind, _, value in (choice.partition(":") for choice in of_kind(choices, *_ATTRIBUTES))}

    def in_function(function: re.Match[str]) -> str:
        def at_call(call: re.Match[str]) -> str:
            kind = decisions.get(f"{call[1]}@{function[1]}") or decisions.get(call[1], "")
            return call[0] + _ATTRIBUTES.get(kind, "")

        return CALL.sub(at_call, function[0])

    return FUNCTION.sub(in_function, ir.decode("latin-1")).encode("latin-1") if decisions else ir


class Stages:
    """From a front end's IR to an object. Each stage takes the one before's output, and reads only its own choices."""

    def __init__(self, clang: str, arguments: Sequence[str], folder: str | None = None) -> None:
        self._clang, self._folder = clang, folder
        self._command = [clang, *arguments, "-Oz", *_QUIET, "-x", "ir", "-", "-o", "-"]
        self.seconds: float | None = None
        """How long one stage may take."""

    def _run(self, stdin: bytes, *options: str) -> bytes:
        return run([*self._command, *options], stdin, self._folder, self.seconds)

    def optimise(self, ir: bytes, choices: Choices) -> bytes:
        # The inliner would otherwise give up on a large callee before it looks at the cost that it was told.
        thorough = ["-mllvm", "-inline-cost-full"] if of_kind(choices, "inline") else []
        options = [*flags(of_kind(choices, "opt", "optsize")), *thorough, "-Xclang", "-emit-llvm-uselists"]
        return self._run(decide_inlining(ir, choices), *options, "-c", "-emit-llvm")

    def run_passes(self, bitcode: bytes, choices: Choices) -> bytes:
        if not (passes := [choice.partition(":")[2] for choice in of_kind(choices, "pass")]):
            return bitcode
        if not (opt := find_opt(self._clang)):
            raise CompileError(f"there is no opt beside {self._clang}")
        return run([opt, f"-passes={','.join(passes)}", "-", "-o", "-"], bitcode, self._folder, self.seconds)

    def generate(self, ir: bytes, choices: Choices) -> bytes:
        return self._run(ir, *flags(of_kind(choices, "codegen")), *_NO_PASSES, "-c")

    def disassemble(self, bitcode: bytes, choices: Choices) -> bytes:
        return self._run(bitcode, *_NO_PASSES, "-S", "-emit-llvm")

    def build(self, ir: bytes, choices: Choices) -> bytes:
        return self.generate(self.run_passes(self.optimise(ir, choices), choices), choices)
