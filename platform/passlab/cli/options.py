"""Options that several commands take."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from passlab.errors import InputError

if TYPE_CHECKING:
    from passlab.programs.invocations import InvocationConfig

AGENTS = "an agent's name, an MLflow run's id, models:/NAME@ALIAS, or a file of weights."
Programs = Annotated[
    list[str], typer.Argument(metavar="PROGRAM...", help="Files (.c, .cpp, .ll, .bc), folders or datasets.")
]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As in seeds=[0,1,2].")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds the random choices.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON lines.")]
Reward = Annotated[
    str, typer.Option(help="What to lower: instructions, size or runtime. By default, the toolchain's own.")
]
Toolchain = Annotated[str, typer.Option(help="llvm-10, llvm-22, current, or the name or path of your own compiler.")]
Sandbox = Annotated[str, typer.Option(help="clang or compilergym.")]
NoExceptions = Annotated[
    bool, typer.Option("--no-exceptions", help="Promise that nothing throws, so that exception handlers can go.")
]
Includes = Annotated[list[str] | None, typer.Option("-I", metavar="FOLDER", help="Headers for C and C++ files.")]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="A macro for C and C++ files.")]
Flags = Annotated[str, typer.Option(help="For the compiler, as in --flags='-fstack-protector-strong -std=c11'.")]
Arguments = Annotated[list[str] | None, typer.Option("--arg", help="An argument to run the programs with.")]
Stdin = Annotated[Path | None, typer.Option(help="A file to give the programs as standard input.")]
Inputs = Annotated[list[Path] | None, typer.Option("--input", help="A file that the programs read.")]
Libraries = Annotated[list[str] | None, typer.Option("--library", "-l", help="A library's name or file to link.")]
Invocations = Annotated[Path | None, typer.Option(help="A YAML file that says how to run each program.")]


def clang_flags(includes: list[str] | None, defines: list[str] | None, flags: str = "") -> list[str]:
    try:
        words = shlex.split(flags)
    except ValueError as error:
        raise InputError(f"--flags: {error}") from None
    return words + [f"-I{folder}" for folder in includes or ()] + [f"-D{macro}" for macro in defines or ()]


def invocation_configs(
    arguments: list[str] | None,
    stdin: Path | None,
    inputs: list[Path] | None,
    libraries: list[str] | None,
    file: Path | None,
) -> dict[str, InvocationConfig]:
    """The file's patterns come first; the other options are for every program that they do not match."""
    from passlab.programs.invocations import InvocationConfig

    configs = {}
    if file:
        from passlab.experiments.configs.files import read_mapping

        configs = {str(k): InvocationConfig.parse(v, f"{file}: {k}") for k, v in read_mapping(file).items()}
    rest = {
        "arguments": arguments or (),
        "stdin": stdin,
        "inputs": inputs or (),
        "libraries": libraries or (),
    }
    if any(rest.values()):
        configs.setdefault("*", InvocationConfig.parse(rest))
    return configs
