"""passlab synthesize"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from passlab.apps.synthesize.outputs import companion
from passlab.cli.options import Defines, Flags, Includes, Json, Seed, clang_flags
from passlab.cli.output import make_folder, print_json, print_table, say
from passlab.errors import InputError
from passlab.files import write_together

if TYPE_CHECKING:
    from passlab.apps.synthesize.functions import Synthesis
    from passlab.synthesis.search.findings import Proved

_FEWEST_INPUTS, _MOST_INPUTS = 2, 16
_FUNCTION_SECONDS, _NETWORK_SECONDS = 60, 240


def _announce(proved: Proved) -> None:
    say(f"Proved a length of {len(proved.function.instructions)}, from {proved.origin}")


def _report_function(result: Synthesis, output: Path, c_file: Path, json: bool) -> None:
    from passlab.synthesis.printing import to_c

    signature = result.definition.signature
    baseline = result.definition.baseline
    if json:
        record = {
            "function": signature.name,
            "instructions": result.instructions,
            "baseline": baseline.instructions,
            "proved": True,
            "beats_baseline": result.beats_baseline,
            "nanoseconds": result.picoseconds / 1000,
            "baseline_nanoseconds": result.baseline_picoseconds / 1000,
            "cases": result.cases,
            "seconds": result.seconds,
            "file": str(output),
            "c_file": str(c_file),
        }
        print_json([record])
    else:
        print(to_c(result.proved.function, signature))
        print(f"Proved equal to the definition wherever that is defined, and run against it on {result.cases:,} inputs")
        rows = [
            ("passlab", result.instructions, result.picoseconds),
            ("clang -O3", baseline.instructions, result.baseline_picoseconds),
        ]
        cells = ((name, length, f"{time / 1000:.1f}", f"±{time.noise:.1%}") for name, length, time in rows)
        print_table(("code", ">instructions", ">ns a call", ">noise"), cells)
    if not result.beats_baseline:
        uneven = result.cost == "instructions" and not baseline.straight_line
        caveat = ", though its count takes a call, a load or a loop's body only once" if uneven else ""
        say(f"Nothing that was proved beats clang -O3 on {result.cost}{caveat}")
    if result.unproved is not None:
        say(f"A candidate of length {result.unproved} passed every test, but the solver ran out of time on it")
    say(f"Wrote {output} and {c_file}")


def _synthesize_network(inputs: int, median: bool, output: Path, budget: float, seed: int, json: bool) -> None:
    if not _FEWEST_INPUTS <= inputs <= _MOST_INPUTS:
        raise InputError(f"--inputs is {inputs}, and must be from {_FEWEST_INPUTS} to {_MOST_INPUTS}")
    header = companion(output, (".h",))
    make_folder(output.parent)
    from passlab.apps.synthesize import sorting

    sorter = sorting.synthesize(inputs, seed, budget, lambda found: say(f"{len(found.swaps)} comparators"), median)
    write_together({output: sorter.ir.encode(), header: sorter.header.encode()})
    swaps = sorter.network.swaps
    if json:
        record = {
            "comparators": len(swaps),
            "inputs": inputs,
            "network": swaps,
            "proved": True,
            "attempts": sorter.attempts,
            "seconds": sorter.seconds,
            "cases": sorter.cases,
            "nanoseconds": {name: time / 1000 for name, time in sorter.picoseconds.items()},
            "file": str(output),
            "header": str(header),
        }
        print_json([record])
        return
    print(f"{len(swaps)} comparators, proved by the 0-1 principle and run on {sorter.cases:,} arrays")
    rows = ((name, f"{time / 1000:.1f}", f"±{time.noise:.1%}") for name, time in sorter.picoseconds.items())
    print_table(("median" if median else "sort", ">ns an array", ">noise"), rows)
    say(f"Wrote {output} and {header}")


def synthesize(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.ll", help="FILE.c, or a network's FILE.h, goes beside it.")
    ],
    source: Annotated[Path | None, typer.Argument(metavar="[SPEC.c]", help="A C file with the definition.")] = None,
    function: Annotated[str, typer.Option(metavar="NAME", help="The function in SPEC.c to synthesise.")] = "",
    cost: Annotated[Literal["instructions", "latency"], typer.Option(help="What to lower.")] = "instructions",
    inputs: Annotated[int | None, typer.Option(metavar="N", help="Instead of SPEC.c: sort 2 to 16 values.")] = None,
    median: Annotated[bool, typer.Option("--median", help="With --inputs: only find the median.")] = False,
    budget: Annotated[
        float | None, typer.Option(min=0, help="The most seconds to search for: 60, or 240 with --inputs.")
    ] = None,
    includes: Includes = None,
    defines: Defines = None,
    flags: Flags = "",
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find the shortest branch-free code for a C function or a small sort, and prove it correct."""
    if output.suffix != ".ll" or output.is_dir():
        raise InputError(f"{output}: the output is a file of LLVM IR, so its name must end in .ll")
    if budget is not None and not math.isfinite(budget):
        raise InputError(f"--budget is {budget}, and must be a number of seconds")
    if inputs is not None:
        if source or function or cost != "instructions":
            raise InputError("--inputs makes a network with the fewest comparators: drop SPEC.c, --function and --cost")
        _synthesize_network(inputs, median, output, _NETWORK_SECONDS if budget is None else budget, seed, json)
        return
    if not source or not function or median:
        raise InputError("give either SPEC.c with --function NAME, or --inputs N with or without --median")
    if not source.is_file():
        raise InputError(f"{source}: there is no such file")
    if source.suffix.lower() in (".cpp", ".cc", ".cxx", ".hpp", ".ll", ".bc"):
        raise InputError(f"{source}: the definition must be written in C")
    c_file = companion(output, (".c", ".synthesized.c"), source)
    make_folder(output.parent)
    from passlab.apps.synthesize import functions

    seconds = _FUNCTION_SECONDS if budget is None else budget
    result = functions.synthesize(
        source, function, clang_flags(includes, defines, flags), seconds, seed, cost, _announce
    )
    write_together({output: result.ir.encode(), c_file: result.c.encode()})
    _report_function(result, output, c_file, json)
