"""Connects to the MLflow store in which runs are recorded, and explains what is wrong when it cannot be used."""

import logging
import os
import re
import shlex
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from passlab import paths
from passlab.errors import PasslabError
from passlab.redaction import MASK, mask_credentials

if TYPE_CHECKING:
    from mlflow import MlflowClient

# Without these, MLflow reports usage, fetches a model catalogue and starts services that passlab has no use for.
QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_CONNECT_SECONDS = 10
_CAUSE_LENGTH = 300


def users_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def _own_database() -> Path:
    return paths.home() / "mlflow.db"


def _sqlite_uri(path: Path) -> str:
    # SQLAlchemy reads ? as the start of options, and % as an escape.
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def tracking_uri() -> str:
    """The store's URI, which may hold a password: `location` is the form to show."""
    return users_uri() or _sqlite_uri(_own_database())


def location() -> str:
    return mask_credentials(tracking_uri().replace(" ", "%20")) if users_uri() else str(_own_database())


def is_server() -> bool:
    """Whether the store is a tracking server, and not a database that this process opens itself."""
    return users_uri().startswith(("http", "databricks"))


def artifact_root() -> str | None:
    """Where a new experiment keeps its artifacts. A server chooses for itself; a database would use ./mlruns."""
    return None if is_server() else (paths.home() / "artifacts").as_uri()


def cause_of(error: BaseException) -> str:
    """A library's error as one line, without the store's password."""
    text = str(error).strip().partition("\n")[0] or type(error).__name__
    # A library that misreads a password with a raw @ or / in it quotes the pieces as a host, a port or a path.
    password = users_uri().partition("://")[2].rpartition("@")[0].partition(":")[2]
    for piece in re.findall(r"[^@/:?#\s]+", password):
        text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", MASK, text, flags=re.IGNORECASE)
    return mask_credentials(text)[:_CAUSE_LENGTH]


def explain(error: BaseException) -> str:
    """Two lines about an error of the store: what is wrong, and how to mend it."""
    cause = cause_of(error)
    if "out-of-date database schema" in cause:
        uri = '"$MLFLOW_TRACKING_URI"' if users_uri() else shlex.quote(tracking_uri())
        return (
            f"the MLflow database {location()} has the schema of another version of MLflow.\n"
            f"Back it up and run `mlflow db upgrade {uri}`. If a newer MLflow wrote it, upgrade MLflow instead."
        )
    if damage := re.search(r"file is not a database|database disk image is malformed", cause):
        return (
            f"the MLflow database {location()} is damaged ({damage[0]}).\n"
            "Restore it from a backup, or move it away: `passlab run --resume` records a sweep again from its "
            "checkpoints."
        )
    if re.search(r"disk is full|No space left|quota exceeded", cause):
        return f"the disk that holds the MLflow store {location()} is full.\nFree some space, and try again."
    advice = "Check MLFLOW_TRACKING_URI, or unset it." if users_uri() else "Check that its disk can be written."
    return f"cannot use the MLflow store {location()}: {cause}\n{advice}"


@contextmanager
def explaining_errors() -> Iterator[None]:
    """Turns the errors that MLflow and its database raise into PasslabError, without importing either."""
    try:
        yield
    except Exception as error:
        if "mlflow" in sys.modules and type(error).__module__.startswith(("mlflow.", "sqlalchemy.", "sqlite3")):
            raise PasslabError(explain(error)) from None
        raise


def _check_server(uri: str) -> None:
    import requests

    try:
        # A server that fails the TLS handshake is there, and MLflow has settings of its own for certificates.
        with suppress(requests.exceptions.SSLError):
            requests.get(f"{uri.rstrip('/')}/health", timeout=_CONNECT_SECONDS, allow_redirects=False)
    except requests.ConnectionError, requests.Timeout:
        raise PasslabError(
            f"the MLflow server {location()} does not answer.\n"
            "Start it, or check MLFLOW_TRACKING_URI. Without that variable, runs are recorded on this machine."
        ) from None


def _check_database(uri: str) -> None:
    import sqlalchemy

    options = {"connect_timeout": _CONNECT_SECONDS} if uri.startswith(("postgresql", "mysql")) else {}
    sqlalchemy.create_engine(uri, connect_args=options, poolclass=sqlalchemy.NullPool).connect().close()


def _create_own_database() -> None:
    """Builds the schema in a draft, since a build that is interrupted leaves a database that MLflow refuses."""
    from mlflow import MlflowClient

    database = _own_database()
    if database.exists() and database.stat().st_size:
        return
    with TemporaryDirectory(dir=database.parent) as folder:
        draft = Path(folder, database.name)
        MlflowClient(_sqlite_uri(draft)).search_experiments(max_results=1)
        draft.replace(database)


def connect() -> MlflowClient:
    """A client of a store that has just answered. Raises PasslabError within seconds if the store does not."""
    os.environ.update(QUIET)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # MLflow's default of 7 takes four minutes
    from filelock import FileLock
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    uri = tracking_uri()
    try:
        # MLflow would retry a store that is down for minutes, in silence.
        if uri.startswith("http"):
            _check_server(uri)
        elif uri.startswith(("postgresql", "mysql", "mssql")):
            _check_database(uri)
        # Two processes that create the schema at once both fail.
        with FileLock(paths.home() / "mlflow.lock"):
            if not users_uri():
                _create_own_database()
            client = MlflowClient(uri)
            client.search_experiments(max_results=1)
    except PasslabError:
        raise
    except Exception as error:  # each database's driver has errors of its own
        raise PasslabError(explain(error)) from None
    return client


def connect_later() -> Callable[[], MlflowClient]:
    """Imports MLflow in the background, which takes seconds. The function that it returns connects."""
    os.environ.update(QUIET)
    importer = threading.Thread(target=import_module, args=("mlflow",))
    importer.start()

    def finish_connecting() -> MlflowClient:
        importer.join()
        return connect()

    return finish_connecting
