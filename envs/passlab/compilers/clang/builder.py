"""Builds one program with many sets of choices, running only the stages that they change."""

import hashlib
import re
import time
from collections.abc import Callable, Hashable

from cachetools import LRUCache

from passlab.builds.elf import Image, read_image
from passlab.builds.stages import Choices, CompileError, Stages, find_opt, of_kind
from passlab.compilers.clang.choices import suits
from passlab.compilers.clang.installation import Compiler, options_of, path_of
from passlab.compilers.modules import PassError

_OUTPUT_BYTES = 48 << 20
_LEAST_SECONDS, _SLOWDOWN = 5.0, 10
_outputs: LRUCache[Hashable, bytes | str] = LRUCache(_OUTPUT_BYTES, lambda made: min(len(made) + 300, _OUTPUT_BYTES))


class Builder:
    """Its methods raise PassError if a tool fails or takes far longer than -Oz did."""

    def __init__(self, ir: bytes, compiler: Compiler, on_run: Callable[[], None] = lambda: None) -> None:
        self.ir, self._compiler, self._on_run, self._clang = ir, compiler, on_run, path_of(compiler.clang)
        self._stages = Stages(self._clang, compiler.arguments)
        triple = re.search(rb'^target triple = "(.*)"', ir, re.MULTILINE)
        self.target = triple[1].decode() if triple else ""
        began = time.monotonic()
        self.baseline = read_image(self._generate(self.optimised(()), ()))
        self._stages.seconds = _LEAST_SECONDS + _SLOWDOWN * max(time.monotonic() - began, len(ir) * 1e-6)

    def offers(self, choice: str) -> bool:
        """Whether the choice means anything to this compiler, command and target."""
        kind, _, value = choice.partition(":")
        if kind in ("opt", "codegen"):
            return suits(choice, self.target) and value.partition("=")[0] in options_of(self._clang)
        return kind == "optsize" or (self._compiler.stageable and (kind != "pass" or bool(find_opt(self._clang))))

    def _stage(self, stage: Callable[[bytes, Choices], bytes], data: bytes, choices: Choices) -> bytes:
        key = stage.__name__, self._compiler, hashlib.sha256(data).digest(), choices
        if (made := _outputs.get(key)) is None:
            self._on_run()
            try:
                made = stage(data, choices)
            except CompileError as error:
                made = str(error).splitlines()[0]
            _outputs[key] = made
        if isinstance(made, str):
            raise PassError(made)
        return made

    def _generate(self, ir: bytes, choices: Choices) -> bytes:
        return self._stage(self._stages.generate, ir, of_kind(choices, "codegen"))

    def optimised(self, choices: Choices) -> bytes:
        bitcode = self._stage(self._stages.optimise, self.ir, of_kind(choices, "opt", "optsize", "inline", "noinline"))
        passes = of_kind(choices, "pass")
        return self._stage(self._stages.run_passes, bitcode, passes) if passes else bitcode

    def text(self, choices: Choices) -> str:
        """The IR that code is generated from."""
        return self._stage(self._stages.disassemble, self.optimised(choices), ()).decode("latin-1")

    def object(self, choices: Choices) -> bytes:
        return self._generate(self.optimised(choices), choices)

    def unoptimised_object(self) -> bytes:
        return self._generate(self.ir, ())

    def afresh(self, choices: Choices) -> bytes:
        """The object, with nothing remembered."""
        self._on_run()
        try:
            return self._stages.build(self.ir, choices)
        except CompileError as error:
            raise PassError(str(error).splitlines()[0]) from None

    def checked(self, data: bytes) -> Image:
        """Raises PassError unless the object links wherever -Oz's does."""
        if not (image := read_image(data)).can_replace(self.baseline):
            raise PassError("the object drops a symbol of -Oz's, or needs one that it does not")
        return image
