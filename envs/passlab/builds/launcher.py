"""passlab-cc: runs a compiler, with a recipe's choices where it has some. It starts for every file of a build."""

import os
import sys

from passlab.builds import recipes
from passlab.builds.commands import Command, expand, identify, split_compiler, target_options
from passlab.errors import InputError

_USAGE = (
    "usage: passlab-cc RECIPE COMPILER [ARGUMENT]...\nRuns the compiler with the choices that `passlab shrink` found."
)


def _rebuild(compiler: list[str], command: Command, choices: tuple[str, ...]) -> None:
    """Replaces -Oz's object if stages make a smaller one, as they may not once the source has changed."""
    import shutil
    from pathlib import Path

    from passlab.builds.elf import read_image
    from passlab.builds.stages import CompileError, Stages, front_end
    from passlab.files import write_whole

    [source], clang = command.inputs, shutil.which(compiler[-1]) or compiler[-1]
    output = Path(command.output or Path(source).with_suffix(".o").name)
    try:
        built = Stages(clang, command.for_ir()).build(front_end([clang, *command.pure(source)]), choices)
        ours, theirs = read_image(built), read_image(output.read_bytes())
    except CompileError as error:
        print(f"passlab-cc: {source} is built with -Oz alone: {str(error).splitlines()[0]}", file=sys.stderr)
        return
    if ours.improves_on(theirs):
        write_whole(output, built)


def _choices(recipe: str, compiler: list[str], command: Command) -> tuple[str, ...] | None:
    """None unless the recipe covers this file, compiler and target."""
    if len(command.inputs) != 1 or ("-c",) not in command.options or command.obstacle(source := command.inputs[0]):
        return None
    if not (entries := recipes.for_file(recipe, os.path.abspath(source))):  # noqa: PTH100
        return None
    identity = identify([compiler[-1], *target_options(command)])
    entries = [entry for entry in entries if (entry["clang"], entry["target"]) == identity]
    signature = command.signature()
    entry = min(entries, key=lambda entry: entry["flags"] != signature, default=None)
    return tuple(entry["choices"].split()) if entry else None


def launch(recipe: str, words: list[str]) -> int:
    compiler, arguments = split_compiler(words)
    try:
        command = Command(expand(arguments, "."))
    except (OSError, ValueError):  # which the compiler will report
        command = Command([])
    if (choices := _choices(recipe, compiler, command)) is None:
        os.execvp(words[0], words)
    import subprocess

    from passlab.builds.stages import flags, needs_stages

    staged = needs_stages(choices) and command.stageable and command.output not in ("-", os.devnull)
    # The user's own command always runs, so diagnostics, dependency files and the exit status are the compiler's.
    whole = [*compiler, *command.at_oz(), *([] if staged else flags(choices))]
    if not staged:
        os.execvp(whole[0], whole)
    if not (status := subprocess.call(whole)):
        _rebuild(compiler, command, choices)
    return status if status >= 0 else 128 - status


def main() -> None:
    if len(sys.argv) < 3:
        print(_USAGE, file=sys.stderr)
        sys.exit(0 if sys.argv[1:] in (["-h"], ["--help"]) else 2)
    try:
        sys.exit(launch(sys.argv[1], sys.argv[2:]))
    except InputError as error:
        print(f"passlab-cc: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"passlab-cc: {error.filename or sys.argv[2]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
