"""Compiles a unit with its own command, in its own folder, writing nothing there."""

import functools
import tempfile
from pathlib import Path
from typing import NamedTuple, cast

from passlab.apps.shrink.database import Unit
from passlab.builds import stages
from passlab.builds.commands import identify, target_options
from passlab.builds.elf import read_image
from passlab.builds.stages import Choices, CompileError, Stages
from passlab.compilers.clang.installation import Compiler, path_of
from passlab.compilers.clang.reader import count_instructions, for_command
from passlab.programs.program import Program


class Baseline(NamedTuple):
    object: bytes
    size: int
    target: str
    program: Program | None
    """None if it has no code to search."""


def _clang(unit: Unit) -> str:
    return path_of(cast(Compiler, unit.compiler).clang)


def _command(unit: Unit) -> list[str]:
    return [_clang(unit), *unit.command.pure(unit.written)]


@functools.cache
def _target(*command: str) -> str:
    return identify(command)[1]


def _at_once(unit: Unit, choices: Choices) -> bytes:
    # Some flags write files beside the object.
    with tempfile.TemporaryDirectory(prefix="passlab-") as folder:
        output = Path(folder, Path(unit.source).with_suffix(".o").name)
        stages.run(
            [*_command(unit), *stages.flags(choices), "-w", "-fno-color-diagnostics", "-o", str(output)],
            folder=unit.folder,
        )
        return output.read_bytes()


def prepare(unit: Unit) -> Baseline:
    """Raises CompileError with clang's message."""
    built = _at_once(unit, ())
    image, command, program = read_image(built), unit.command, None
    if image.functions:
        # Debug info does not change the code, and would double the time of every build.
        ir = stages.front_end([*_command(unit), "-g0"], unit.folder)
        compiler = for_command(cast(Compiler, unit.compiler), command)
        program = Program(
            unit.source,
            Path(unit.source).as_uri(),
            "",
            ir,
            max(count_instructions(ir), 1),
            toolchain=compiler.clang,
            options=compiler,
        )
    return Baseline(built, image.size, _target(_clang(unit), *target_options(command)), program)


def realise(unit: Unit, choices: Choices, baseline: bytes) -> tuple[bytes, int] | None:
    """The object as the launcher will build it, and its size. None unless that is a smaller one that links as well."""
    try:
        if stages.needs_stages(choices):
            ir = stages.front_end(_command(unit), unit.folder)
            built = Stages(_clang(unit), unit.command.for_ir(), unit.folder).build(ir, choices)
        else:
            built = _at_once(unit, choices)
    except CompileError:
        return None
    ours, theirs = read_image(built), read_image(baseline)
    return (built, ours.size) if ours.improves_on(theirs) else None
