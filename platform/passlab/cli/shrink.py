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
    from passlab.apps.shrink.results import Shrunk, ShrunkImage

Patterns = list[str] | None


def _row(name: str, result: Shrunk) -> list[object]:
    sizes = ("" if size is None else size for size in (result.own_bytes, result.baseline_bytes, result.bytes))
    saved = f"{1 - result.bytes / result.bytes_to_beat:.1%}" if result.bytes and result.bytes_to_beat else ""
    return [name, *sizes, saved, f"{result.cpu_seconds:.1f}", result.status]


def _print_files(results: list[Shrunk]) -> None:
    from passlab.apps.shrink.results import Shrunk, totals
    from passlab.builds.plans import FAMILIES

    built = [result for result in results if result.object and result.bytes is not None]
    if not built:
        return
    total = totals(built)
    everything = Shrunk(
        "all",
        own_bytes=int(total["own_bytes"]),
        baseline_bytes=int(total["baseline_bytes"]),
        bytes=int(total["bytes"]),
        cpu_seconds=total["cpu_seconds"],
        status="",
    )
    root = os.path.commonpath([Path(result.file).parent for result in built])
    rows = [*(_row(os.path.relpath(result.file, root), result) for result in built), _row("all", everything)]
    levels = "/".join(sorted({FAMILIES[result.toolchain.partition("-")[0]].SIZE_LEVEL for result in built}))
    print_table(("file", ">your bytes", f">{levels} bytes", ">bytes", ">saved", ">CPU s", ""), rows)
    print(f"\nThe geometric mean of the files' savings is {total['saving']:.2%}.")


def _print_image(image: ShrunkImage) -> None:
    saved = f"{1 - image.bytes / image.baseline_bytes:.2%} less than your build's {image.baseline_bytes}"
    if image.status == "kept":
        saved = "as in your build"
    print(f"{Path(image.image).name} takes {image.bytes} bytes of flash, {saved}.")


def shrink(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For the objects and recipe.json.")],
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[INPUT]...", help="compile_commands.json, or C and C++ files.")
    ] = None,
    budget: Annotated[float, typer.Option(metavar="S", help="CPU seconds for each file, on average.")] = 5.0,
    link: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Lower the image that this links, in the database's folder.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="NAME", help="Lower the image of this CMake, Meson or Ninja target.")
    ] = None,
    record: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run this build, such as 'make -B', in place of a database.")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Your tests. Files whose choices break them are reverted.")
    ] = None,
    include: Annotated[
        Patterns, typer.Option(metavar="PATTERN", help="Shrink these files although their level differs from the rest.")
    ] = None,
    exclude: Annotated[Patterns, typer.Option(metavar="PATTERN", help="Leave these files or folders alone.")] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write plain flags, for Make or as a .cmake file.")
    ] = None,
    agent: Annotated[str, typer.Option(help=f"What searches: {options.AGENTS}")] = "descent",
    clang: Annotated[
        str | None,
        typer.Option(help="A clang of version 15 or newer, or `current`, in place of the build's own clang."),
    ] = None,
    flags: Annotated[str, typer.Option(help="For plain source files, as in --flags='--target=riscv32 -DX'.")] = "",
    includes: options.Includes = None,
    defines: options.Defines = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Make a real build's objects or image smaller, with its own clang or GCC, and write a recipe for passlab-cc."""
    from passlab.apps.shrink import shrink
    from passlab.apps.shrink.results import Shrunk, ShrunkImage

    try:
        words = shlex.split(flags) + options.clang_flags(includes, defines)
    except ValueError as error:
        raise InputError(f"--flags: {error}") from None
    make_folder(output)
    results = shrink.shrink(
        inputs or [],
        output,
        budget,
        flags=words,
        clang=clang,
        check=check,
        seed=seed,
        agent=agent,
        include=include or (),
        exclude=exclude or (),
        link=link,
        target=target,
        record_build=record,
        export=export,
    )
    files = [result for result in results if isinstance(result, Shrunk)]
    images = [result for result in results if isinstance(result, ShrunkImage)]
    if json:
        print_json(vars(result) for result in results if result.status != "skipped")
    else:
        _print_files(files)
        for image in images:
            _print_image(image)
    for result in (result for result in files if result.note):
        say(f"passlab: {result.file}: {result.status}: {result.note}")
    for image in (image for image in images if image.note):
        say(f"passlab: {image.image}: {image.note}")
    is_built = any(result.object for result in files)
    if is_built and not any(image.status == "kept" for image in images):
        recipe = shlex.quote(str(output.absolute() / "recipe.json"))
        tools = "the compiler and the linker" if images else "the compiler"
        say(f"To use it, put `passlab-cc {recipe}` in front of {tools}, and rebuild everything.")
    raise typer.Exit(0 if is_built and not any(result.status == "failed" for result in files) else 1)
