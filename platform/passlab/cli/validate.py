"""passlab validate"""

from pathlib import Path
from typing import Annotated

import typer

from passlab.cli import options
from passlab.cli.checks import check_cell, check_summary
from passlab.cli.output import print_json, print_table, say


def validate(
    results: Annotated[Path, typer.Argument(metavar="RESULTS.csv", help="In the leaderboard's format.")],
    toolchain: options.Toolchain = "llvm-10",
    reward: options.Reward = "",
    sandbox: options.Sandbox = "clang",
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
    """Replay each row of a leaderboard CSV, and run the programs that can run."""
    from passlab.compilers.setups import SetupConfig
    from passlab.experiments.scoring import leaderboard, validation
    from passlab.sandbox.local_pool import LocalPool
    from passlab.sandbox.sandbox import Limits

    config = SetupConfig.parse({"toolchain": toolchain, "reward": reward, "sandbox": sandbox})
    rows = leaderboard.read(results, config.find_toolchain())
    how = options.invocation_configs(arguments, stdin, inputs, libraries, invocations)
    with LocalPool(limits=Limits(toolchains=(toolchain,)), expected_jobs=len(rows)) as pool:
        verdicts = validation.validate(rows, pool, config, options.clang_flags(includes, defines, flags), how)
    if json:
        print_json(
            {
                "line": line,
                "benchmark": benchmark,
                "checked": checked,
                "reason": reason,
                "reward": result and result.reward,
                "coverage": result and result.coverage,
                "other_baselines": result and result.other_baselines,
                "pipeline": result and config.find_toolchain().pipeline(result.passes),
            }
            for line, benchmark, checked, reason, result in verdicts
        )
    else:
        print_table(
            (">line", "benchmark", ">reward", "check", "reason"),
            (
                (
                    v.line,
                    v.benchmark,
                    f"{v.result.reward:.4f}" if v.result else "",
                    check_cell(v.checked, v.result.coverage if v.result else None),
                    v.reason,
                )
                for v in verdicts
            ),
        )
    say(check_summary(verdict.checked for verdict in verdicts))
    if all(verdict.checked == "failed" and verdict.result for verdict in verdicts):
        say(f"Every row replays, but to another reward. If that is not {config.reward}, give their --reward.")
    raise typer.Exit(1 if any(verdict.checked == "failed" for verdict in verdicts) else 0)
