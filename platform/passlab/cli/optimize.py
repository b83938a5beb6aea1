"""passlab optimize"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from passlab.cli import options
from passlab.cli.checks import check_cell, check_summary
from passlab.cli.output import make_folder, print_json, print_table, say

if TYPE_CHECKING:
    from passlab.apps.optimize.optimize import Answer

_FIELDS = (
    "program",
    "unoptimized",
    "oz",
    "instructions",
    "cost",
    "noise",
    "passes",
    "cpu_seconds",
    "check_seconds",
    "passes_run",
    "checked",
    "note",
    "coverage",
    "pipeline",
    "other_baselines",
    "minimal",
    "beats_oz",
    "object_bytes",
    "oz_object_bytes",
)
_UNITS = {"size": "bytes", "runtime": "µs"}
_LISTED = 10


def _row(answer: Answer) -> list[Any]:
    if answer.checked == "failed":
        return [answer.program, *[""] * 7, answer.checked]
    cost = f"{answer.cost} ±{answer.noise:.1%}" if answer.noise else answer.cost
    sizes = [size or "" for size in (answer.oz_object_bytes, answer.object_bytes)]
    saving, seconds = f"{answer.saving:+.1%}", f"{answer.cpu_seconds:.1f}"
    return [
        answer.program,
        answer.unoptimized,
        answer.oz,
        cost,
        saving,
        *sizes,
        seconds,
        check_cell(answer.checked, answer.coverage),
    ]


def _explain(answers: list[Answer], written: bool) -> None:
    for answer in answers:
        if answer.checked == "failed":
            continue
        if len(answers) <= _LISTED:
            print(f"\n{answer.program}: {' '.join(answer.passes) or 'no passes'}")
        if answer.uses_oz:
            outcome = f", so the module written is that of {answer.baseline}" if written else ""
            print(f"{answer.program}: nothing beat {answer.baseline}{outcome}")
        is_unusual = "dropped" in answer.note or "was not used" in answer.note
        if answer.note and (len(answers) <= _LISTED or is_unusual):
            print(f"{answer.program}: {answer.note}")
        if not answer.minimal:
            print(f"{answer.program}: some of its passes may not be needed; there was no time to try them all")


def optimize(
    programs: options.Programs,
    agent: Annotated[str, typer.Option(help=f"What guides the search: {options.AGENTS}")] = "search",
    budget: Annotated[float, typer.Option(metavar="S", help="CPU seconds for each program.")] = 3.0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="For modules and passes.")
    ] = None,
    seed: options.Seed = 0,
    toolchain: options.Toolchain = "llvm-10",
    reward: options.Reward = "",
    sandbox: options.Sandbox = "clang",
    no_exceptions: options.NoExceptions = False,
    includes: options.Includes = None,
    defines: options.Defines = None,
    flags: options.Flags = "",
    arguments: options.Arguments = None,
    stdin: options.Stdin = None,
    inputs: options.Inputs = None,
    libraries: options.Libraries = None,
    invocations: options.Invocations = None,
    json: options.Json = False,
) -> None:
    """Find the passes that make each program smallest. Ctrl-C gives the best so far."""
    from passlab.apps.optimize import optimize
    from passlab.apps.optimize.answer_files import write_answers
    from passlab.compilers.toolchains import find_toolchain
    from passlab.measure.scores import savings_over_others, score

    make_folder(output)
    answers = optimize.optimize(
        programs,
        budget,
        agent=agent,
        seed=seed,
        toolchain=toolchain,
        reward=reward,
        sandbox=sandbox,
        no_exceptions=no_exceptions,
        flags=options.clang_flags(includes, defines, flags),
        invocations=options.invocation_configs(arguments, stdin, inputs, libraries, invocations),
    )
    modules = write_answers(output, answers) if output else {}
    if json:
        print_json(
            {name: getattr(answer, name) for name in _FIELDS} | {"output": str(modules.get(answer.uri, "")) or None}
            for answer in answers
        )
    else:
        reward = reward or find_toolchain(toolchain).default_reward
        baseline = find_toolchain(toolchain).baseline_name(reward)
        costs = ">unoptimised", f">{baseline}", f">{_UNITS.get(reward, reward)}", ">saved"
        print_table(("program", *costs, f">{baseline} object", ">object", ">CPU s", "check"), map(_row, answers))
        _explain(answers, written=bool(output))
        if len(answers) > 1:
            print("\nR {R:.4f}, M {M:+.2%}".format(**score(answers)))
        for name, saving in savings_over_others(answers).items():
            print(f"Against {name}, M is {saving:+.2%}.")
    failed = [answer for answer in answers if answer.checked == "failed"]
    for answer in failed:
        say(f"passlab: {answer.program}: {answer.note}")
    say(check_summary(answer.checked for answer in answers))
    if modules:
        say(f"Wrote {next(iter(modules.values())) if len(modules) == 1 else output}")
    raise typer.Exit(1 if failed else 0)
