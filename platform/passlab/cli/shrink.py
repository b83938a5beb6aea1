"""passlab shrink"""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from passlab.cli import options
from passlab.cli.output import make_folder, print_json, print_table, say
from passlab.errors import InputError

if TYPE_CHECKING:
    from passlab.apps.shrink.outputs import Shrunk


def _row(name: str, before: float, after: float, seconds: float, status: str) -> list[object]:
    return [name, before, after, f"{1 - after / before:.1%}" if before else "", f"{seconds:.1f}", status]


def _print(results: "list[Shrunk]") -> None:
    from passlab.apps.shrink.outputs import totals

    built, total = [result for result in results if result.object], totals(results)
    root = os.path.commonpath([Path(result.file).parent for result in built])
    rows = [
        _row(os.path.relpath(r.file, root), r.baseline_bytes or 0, r.bytes or 0, r.cpu_seconds, r.status) for r in built
    ]
    rows.append(_row("all", total["baseline_bytes"], total["bytes"], total["cpu_seconds"], ""))
    print_table(("file", ">-Oz bytes", ">bytes", ">saved", ">CPU s", ""), rows)
    print(f"\nThe geometric mean of the files' savings is {total['saving']:.2%}.")


def shrink(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="compile_commands.json, or C and C++ files.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For the objects and recipe.json.")],
    budget: Annotated[float, typer.Option(metavar="S", help="CPU seconds for each file, on average.")] = 5.0,
    check: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Your tests. Files whose choices break them are reverted.")
    ] = None,
    clang: Annotated[
        str | None, typer.Option(help="A clang of version 15 or newer, or `current`. By default, the build's own.")
    ] = None,
    flags: Annotated[str, typer.Option(help="For plain source files, as in --flags='--target=riscv32 -DX'.")] = "",
    includes: options.Includes = None,
    defines: options.Defines = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Make a real build's objects smaller than -Oz does, and write a recipe for passlab-cc."""
    from passlab.apps.shrink import shrink
    from passlab.apps.shrink.outputs import FIELDS

    try:
        words = shlex.split(flags) + options.clang_flags(includes, defines)
    except ValueError as error:
        raise InputError(f"--flags: {error}") from None
    make_folder(output)
    results = shrink.shrink(inputs, output, budget, flags=words, clang=clang, check=check, seed=seed)
    built = any(result.object for result in results)
    if json:
        print_json({name: getattr(result, name) for name in FIELDS} for result in results if result.status != "skipped")
    elif built:
        _print(results)
    for result in (result for result in results if result.note):
        say(f"passlab: {result.file}: {result.status}: {result.note}")
    if built:
        recipe = shlex.quote(str(output.absolute() / "recipe.json"))
        say(f"To use it, put `passlab-cc {recipe}` in front of the compiler.")
    raise typer.Exit(0 if built and not any(result.status == "failed" for result in results) else 1)
