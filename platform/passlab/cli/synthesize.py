"""passlab synthesize"""

from pathlib import Path
from typing import Annotated

import typer

from passlab.cli.options import Json, Seed
from passlab.cli.output import print_json, print_table, say
from passlab.errors import InputError


def synthesize(
    inputs: Annotated[int, typer.Option(metavar="N", help="How many values to sort, from 3 to 8.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.ll", help="FILE.h is written beside it.")],
    budget: Annotated[float, typer.Option(min=0, help="The most seconds to train for.")] = 240,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Learn a branch-free `void @sort(i32*)` for N values, prove it, and time it."""
    if not 3 <= inputs <= 8:
        raise InputError(f"--inputs is {inputs}, and must be from 3 to 8")
    if output.suffix != ".ll":
        raise InputError(f"{output}: the output is LLVM IR, so its name must end in .ll")
    from passlab.apps.synthesize import sorting

    header = output.with_suffix(".h")
    if header.exists() and sorting.BANNER.encode() not in header.read_bytes():
        raise InputError(f"{header} is not passlab's, and would be overwritten: choose another name with -o")
    output.parent.mkdir(parents=True, exist_ok=True)
    sorter = sorting.synthesize(inputs, seed, budget, lambda n, at: say(f"{n} comparators after {at} episodes"))
    output.write_text(sorter.ir)
    header.write_text(sorter.header)
    if json:
        record = {name: getattr(sorter, name) for name in ("inputs", "network", "episodes", "seconds", "cases")}
        record |= {"nanoseconds": {name: time / 1000 for name, time in sorter.picoseconds.items()}}
        print_json([{"comparators": len(sorter.network), **record, "file": str(output), "header": str(header)}])
        return
    print(f"{len(sorter.network)} comparators, proved by the 0-1 principle and run on {sorter.cases} arrays")
    rows = ((name, f"{time / 1000:.1f}", f"±{time.noise:.1%}") for name, time in sorter.picoseconds.items())
    print_table(("sort", ">ns an array", ">noise"), rows)
    say(f"Wrote {output} and {header}")
