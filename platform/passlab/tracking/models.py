"""Puts runs into MLflow's model registry, and fetches their artifacts by id or from there."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passlab.errors import InputError
from passlab.tracking.runs import Run, experiment_id
from passlab.tracking.store import cause_of, connect

if TYPE_CHECKING:
    from mlflow import MlflowClient

_ID_LENGTH = 32
RUN_REFERENCE = re.compile(r"(?:runs:/)?([0-9a-f]{8,32})/?")


def is_reserved_alias(alias: str) -> bool:
    """Whether MLflow refuses the alias, since it would read as a version."""
    return bool(re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE))


def register(run: Run, name: str, tags: dict[str, str], description: str) -> str:
    """The number of the version of the model `name` that is this run. It is created unless it exists."""
    from mlflow.exceptions import MlflowException

    try:
        run.client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    if versions := [v for v in run.client.search_model_versions(f"run_id = '{run.id}'") if v.name == name]:
        return str(versions[0].version)
    source = run.client.get_run(run.id).info.artifact_uri
    return str(run.client.create_model_version(name, source, run.id, tags, description=description).version)


def _full_id(client: MlflowClient, start: str) -> str:
    if len(start) == _ID_LENGTH:
        return start
    runs = client.search_runs([experiment_id(client)], f"attributes.run_id LIKE '{start}%'", max_results=2)
    if len(runs) != 1:
        raise InputError(f"{'several runs have' if runs else 'no run has'} an id that starts {start}: see `passlab ui`")
    return str(runs[0].info.run_id)


def download_from_run(run_id: str, artifact: str, folder: Path) -> Path:
    """`run_id` is hexadecimal, and may be just the start of an id. An empty `artifact` means them all."""
    client = connect()
    from mlflow.exceptions import MlflowException

    try:
        run_id = _full_id(client, run_id)
        if artifact and artifact not in {info.path for info in client.list_artifacts(run_id)}:
            raise InputError(f"run {run_id} has no {artifact}: give a trial's run that has ended, not a sweep's")
        return Path(client.download_artifacts(run_id, artifact, str(folder)))
    except MlflowException as error:
        raise InputError(f"{cause_of(error)}: check the id in `passlab ui`") from None


def download_from_model(reference: str, artifact: str, folder: Path) -> Path:
    """`reference` is NAME@ALIAS, NAME/VERSION, or NAME for the latest version."""
    client = connect()
    from mlflow.exceptions import MlflowException

    model: Any
    name, _, version = reference.partition("/")
    try:
        if "@" in reference:
            model = client.get_model_version_by_alias(*reference.rsplit("@", 1))
        elif version and version != "latest":
            model = client.get_model_version(name, version)
        else:
            versions = client.get_registered_model(name).latest_versions
            model = max(versions, key=lambda found: int(found.version), default=None)
    except MlflowException as error:
        is_missing = error.error_code == "RESOURCE_DOES_NOT_EXIST"
        hint = "; a sweep registers only the agents that learn and keep weights" if is_missing else ""
        raise InputError(f"models:/{reference}: {cause_of(error).rstrip('.')}{hint}") from None
    if not (model and model.run_id):
        raise InputError(f"models:/{reference} comes from no run: register a version with its run_id")
    return download_from_run(model.run_id, artifact, folder)
