"""passlab evaluate"""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from passlab.cli import options
from passlab.cli.checks import check_cell, check_summary
from passlab.cli.output import make_folder, print_json, print_table, say

if TYPE_CHECKING:
    from passlab.compilers.toolchains import Toolchain
    from passlab.experiments.scoring.statistics import Seeds

_STYLES = {"R": ".4f", "M": "+.2%", "oz_ratio": ".4f"}
_COLUMNS = (">R", ">M", ">Oz/x", ">CPU s", ">passes run")
_LISTED = 40


def _cells(summary: dict[str, Any]) -> list[str]:
    scores = []
    for name, style in _STYLES.items():
        bounds = summary[f"{name}_interval"]
        scores.append(format(summary[name], style) + (f" [{bounds[0]:{style}}, {bounds[1]:{style}}]" if bounds else ""))
    return [*scores, f"{summary['cpu_seconds']:.2f}", f"{summary['passes_run']:.0f}"]


def _programs(seeds: Seeds, scored: bool, toolchain: Toolchain) -> list[dict[str, Any]]:
    from passlab.experiments.scoring.statistics import summarise

    records = []
    for results in zip(*seeds, strict=True):
        weakest = min(results, key=lambda result: ("failed", "verified", "ran").index(result.checked))
        record = {
            name: getattr(weakest, name)
            for name in ("program", "suite", "unoptimized", "oz", "other_baselines", "checked", "note", "coverage")
        }
        record["pipeline"] = toolchain.pipeline(min(results, key=lambda result: result.cost).passes)
        scores = summarise([[r] for r in results]) if scored else {}
        records.append(record | {"cost": fmean(r.cost for r in results)} | scores)
    return records


def evaluate(
    agent: Annotated[str, typer.Argument(metavar="AGENT_OR_RUN", help=f"What to score: {options.AGENTS}")],
    programs: options.Programs,
    budget: Annotated[
        float | None, typer.Option(metavar="S", help="CPU seconds for each program, for a search.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="How many; two or more give intervals.")] = 1,
    baselines: Annotated[bool, typer.Option(help="Also run random and greedy search at the same budget.")] = True,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="For the CSV and plot.")] = None,
    toolchain: options.Toolchain = "llvm-10",
    reward: options.Reward = "",
    sandbox: options.Sandbox = "clang",
    no_exceptions: options.NoExceptions = False,
    includes: options.Includes = None,
    defines: options.Defines = None,
    flags: options.Flags = "",
    invocations: options.Invocations = None,
    json: options.Json = False,
) -> None:
    """Score an agent, and write the leaderboard's CSV. Run it again to go on after an interruption."""
    from passlab.compilers.setups import SetupConfig
    from passlab.experiments.scoring import evaluation
    from passlab.experiments.scoring.statistics import summarise_suites

    setup = SetupConfig.parse(
        {"toolchain": toolchain, "sandbox": sandbox, "reward": reward, "no_exceptions": no_exceptions}
    )
    make_folder(output)
    done = evaluation.evaluate(
        agent,
        programs,
        setup,
        budget=budget,
        seed_count=seeds,
        baselines=baselines,
        flags=options.clang_flags(includes, defines, flags),
        invocations=options.invocation_configs(None, None, None, None, invocations),
        folder=output,
    )
    label, by_seed = next(iter(done.results.items()))
    each = _programs(by_seed, json or len(by_seed[0]) <= _LISTED, setup.find_toolchain())
    suites = [
        {"agent": name, **summary}
        for name, results in done.results.items()
        for summary in summarise_suites(results)[0 if name == label else -1 :]
    ]
    if json:
        print_json({"kind": "program", "agent": label, **record} for record in each)
        print_json({"kind": "suite", "run_id": done.run_id, **record} for record in suites)
    else:
        if len(each) <= _LISTED:
            rows = (
                [r["program"], r["oz"], f"{r['cost']:g}", *_cells(r), check_cell(r["checked"], r["coverage"])]
                for r in each
            )
            print_table(
                ("program", f">{setup.find_toolchain().baseline_name(setup.reward)}", ">reached", *_COLUMNS, "check"),
                rows,
            )
            print()
        rows = ([s["agent"], s["suite"], s["programs"], s["failed"], *_cells(s)] for s in suites)
        print_table(("agent", "suite", ">programs", ">failed", *_COLUMNS), rows)
        for name, saving in summarise_suites(done.results[label])[-1].get("M_against", {}).items():
            print(f"\nAgainst {name}, {label} has M {saving:+.2%}.")
    failed = [record for record in each if record["checked"] == "failed"]
    for record in failed:
        say(f"passlab: {record['program']} failed: {record['note']}")
    say(check_summary(record["checked"] for record in each))
    say(f"Each program's result is in {done.folder / evaluation.CSV}, and in MLflow run {done.run_id[:8]}.")
    raise typer.Exit(1 if failed else 0)
