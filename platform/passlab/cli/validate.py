"""passlab validate"""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from passlab.cli import options
from passlab.cli.output import print_json, print_table, say


def validate(
    results: Annotated[Path, typer.Argument(metavar="RESULTS.csv", help="In the leaderboard's format.")],
    reward: options.Reward = "instructions",
    sandbox: options.Sandbox = "clang",
    includes: options.Includes = None,
    defines: options.Defines = None,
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
    from passlab.system.cores import core_count

    rows = leaderboard.read(results)
    how = options.invocation_configs(arguments, stdin, inputs, libraries, invocations)
    setup = SetupConfig.parse({"reward": reward, "sandbox": sandbox}).prepare()
    with LocalPool(core_count(most=len(rows))) as pool:
        verdicts = validation.validate(rows, pool, setup, options.clang_flags(includes, defines), how)
    if json:
        print_json(
            {
                "line": line,
                "benchmark": benchmark,
                "checked": checked,
                "reason": reason,
                "reward": result and result.reward,
            }
            for line, benchmark, checked, reason, result in verdicts
        )
    else:
        print_table(
            (">line", "benchmark", ">reward", "check", "reason"),
            (
                (v.line, v.benchmark, f"{v.result.reward:.4f}" if v.result else "", v.checked, v.reason)
                for v in verdicts
            ),
        )
    counts = Counter(verdict.checked for verdict in verdicts)
    say(f"{counts['ran']} ran, {counts['verified']} only verified as IR, {counts['failed']} failed")
    if all(verdict.checked == "failed" and verdict.result for verdict in verdicts):
        say(f"Every row replays, but to another reward. If they were not measured in {reward}, give their --reward.")
    raise typer.Exit(1 if counts["failed"] else 0)
