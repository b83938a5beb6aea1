"""passlab run"""

import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from passlab.cli.options import Json, Overrides
from passlab.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from passlab.experiments.sweeps.runner import Sweep


def _print_records(sweep: Sweep) -> None:
    print_json(
        {
            "run_id": trial.run_id,
            "agent": trial.config.last_agent.name,
            "score": trial.score,
            "seed": trial.config.seed,
            "status": trial.status,
            "error": trial.error,
            "set_aside": trial.set_aside,
            "parent_run_id": sweep.run_id,
            "config": trial.config.model_dump(mode="json"),
            "metrics": trial.latest,
        }
        for trial in sweep.trials
    )


def _print_table(sweep: Sweep) -> None:
    from passlab.cli import trials
    from passlab.experiments.trials.summaries import SCHEDULE_COLUMNS, STAGE_COLUMNS

    if stages := [row for trial in sweep.trials for row in trial.stage_rows()]:
        print_table(STAGE_COLUMNS, stages)
        return
    places = {label: place for place, label in enumerate(dict.fromkeys(trial.label for trial in sweep.trials))}
    ordered = sorted(sweep.trials, key=lambda trial: (places[trial.label], trial.config.seed))
    print_table((*trials.COLUMNS, "run"), ([*trials.row(trial), trial.run_id[:8]] for trial in ordered))
    if stages := [row for trial in ordered for row in trial.schedule_rows()]:
        print()
        print_table(SCHEDULE_COLUMNS, stages)


def run(
    config: Annotated[str, typer.Argument(help="A YAML file, or a preset such as quickstart.")],
    overrides: Overrides = None,
    name: Annotated[str | None, typer.Option(help="The sweep's name in MLflow.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the sweep of this name, or the latest.")] = False,
    bundle: Annotated[Path | None, typer.Option(hidden=True, help="The programs that `submit` sent.")] = None,
    json: Json = False,
) -> None:
    """Run a sweep: train agents, compare them with -Oz, and record it all in MLflow."""
    from passlab.cluster import local
    from passlab.experiments.configs.files import read_config

    local.configure()  # checking a config may import an agent that imports Ray
    sweep_config = read_config(config, overrides or ())

    from passlab.cli.trials import open_display
    from passlab.experiments.sweeps.corpora import read_bundle
    from passlab.experiments.sweeps.names import choose_name
    from passlab.experiments.sweeps.runner import run_sweep

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # which is how Ray and Kubernetes stop a job
    name = choose_name(sweep_config, Path(config).stem, name, resume)
    if sys.stderr.isatty():
        say(f"Starting {name}")
    with closing(open_display()) as display:

        def show(sweep: Sweep) -> None:
            display.close()
            (_print_records if json else _print_table)(sweep)
            for problem in sweep.problems:
                say(f"passlab: {problem}")

        sweep = run_sweep(sweep_config, name, display.update, read_bundle(bundle) if bundle else {}, show)
    if not sweep.complete:
        say(f"Interrupted. To continue, run the same command with --resume --name '{name}'.")
        raise typer.Exit(130)
    say(f"`passlab ui` shows this sweep as {name}.")
    raise typer.Exit(1 if any(trial.status == "failed" for trial in sweep.trials) else 0)
