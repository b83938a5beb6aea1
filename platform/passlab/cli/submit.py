"""passlab submit"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from passlab.cli.options import Json, Overrides
from passlab.cli.output import print_json, say
from passlab.errors import InputError

if TYPE_CHECKING:
    from passlab.cluster.ray_jobs import Jobs


def _send(config: str, overrides: list[str], address: str | None, name: str | None, resume: bool) -> tuple[Jobs, str]:
    from passlab.cluster.ray_jobs import Jobs
    from passlab.experiments.configs.files import read_config

    sweep_config = read_config(config, overrides)
    if resume and name is None:
        raise InputError("--resume needs the sweep's --name")

    from passlab.experiments.sweeps.names import check_name, new_name
    from passlab.experiments.sweeps.submission import packed

    name = check_name(name or new_name(Path(config).stem))
    jobs = Jobs(address)
    with packed(sweep_config, name, resume) as (command, folder):
        job = jobs.submit(command, folder)
    say(f"Sweep {name} is job {job}")
    return jobs, job


def submit(
    config: Annotated[str | None, typer.Argument(help="A YAML file, or a preset such as quickstart.")] = None,
    overrides: Overrides = None,
    address: Annotated[str | None, typer.Option(metavar="URL", help="The cluster's Jobs API.")] = None,
    name: Annotated[str | None, typer.Option(help="The sweep's name in MLflow.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the sweep of this name.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Return at once, without following the log.")] = False,
    status: Annotated[str | None, typer.Option(metavar="JOB", help="Show how a job is doing.")] = None,
    logs: Annotated[str | None, typer.Option(metavar="JOB", help="Follow a job's log.")] = None,
    stop: Annotated[str | None, typer.Option(metavar="JOB", help="Stop a job, which --resume can continue.")] = None,
    json: Json = False,
) -> None:
    """Run a sweep on a Ray cluster, with your programs and config. The token comes from RAY_AUTH_TOKEN."""
    from passlab.cluster.ray_jobs import Jobs

    if sum(map(bool, (config, status, logs, stop))) != 1:
        raise InputError("give a config to submit, or one of --status, --logs and --stop with a job's id")
    if config:
        jobs, job = _send(config, overrides or [], address, name, resume)
    else:
        jobs = Jobs(address)
        job = status or logs or stop or ""
    if stop:
        jobs.stop(job)
    following = bool(logs or (config and not detach))
    if following:
        try:
            jobs.follow(job)
        except KeyboardInterrupt:
            say(f"The job goes on. To end it: passlab submit --stop {job}")
            raise
    facts = jobs.status(job)
    if json:
        print_json([facts])
    else:
        print(f"{job}: {facts['status']}")
    if facts["status"] == "failed" or (following and facts["status"] == "stopped"):
        raise typer.Exit(InputError.exit_status if facts["exit_status"] == InputError.exit_status else 1)
