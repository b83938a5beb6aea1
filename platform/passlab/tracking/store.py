"""Where runs are recorded."""

import logging
import os
import threading
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from passlab import paths
from passlab.errors import PasslabError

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


def users_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def tracking_uri() -> str:
    # SQLAlchemy reads ? as the start of options, and % as an escape.
    path = str(paths.home() / "mlflow.db").replace("%", "%25").replace("?", "%3F")
    return users_uri() or f"sqlite:///{path}"


def artifact_root() -> str | None:
    """A server has its own place for artifacts. A database would put them in the current folder."""
    return None if users_uri().startswith(("http", "databricks")) else (paths.home() / "artifacts").as_uri()


def connect() -> "MlflowClient":
    os.environ.update(QUIET)
    from filelock import FileLock
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        # Two processes that create the schema at once both fail.
        with FileLock(paths.home() / "mlflow.lock"):
            client = MlflowClient(tracking_uri())
            client.search_experiments(max_results=1)
    except (MlflowException, SQLAlchemyError) as error:
        cause = str(error).strip().splitlines()[0][:300]
        raise PasslabError(f"cannot use the MLflow store: {cause}\nCheck MLFLOW_TRACKING_URI, or unset it.") from None
    return client


def connect_later() -> "Callable[[], MlflowClient]":
    """Imports MLflow in the background, which takes seconds in which the sandboxes can work."""
    os.environ.update(QUIET)
    (thread := threading.Thread(target=import_module, args=("mlflow",))).start()

    def joined() -> "MlflowClient":
        thread.join()
        return connect()

    return joined
