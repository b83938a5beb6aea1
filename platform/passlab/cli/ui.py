"""passlab ui"""

import os
import sys
from typing import Annotated

import typer

from passlab.cli.output import say
from passlab.errors import InputError, PasslabError

_HOST = "127.0.0.1"  # MLflow's server has no authentication


def ui(port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on loopback.")] = 5000) -> None:
    """Show the recorded runs in MLflow's UI."""
    import socket

    from passlab.cluster.watchdog import watched
    from passlab.tracking import store
    from passlab.tracking.runs import experiment_id

    if store.artifact_root() is None:
        print(f"The runs are on your MLflow server: {store.location()}")
        return
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"cannot use port {port} ({os.strerror(error.errno or 0)}): choose another with --port"
        ) from None
    experiment = experiment_id(store.connect())
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        _HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--no-serve-artifacts", "--default-artifact-root", str(store.artifact_root())]
    command += ["--uvicorn-opts", "--log-level warning"]
    # The URI may hold a password, which other users could read on a command line.
    environment = os.environ | store.QUIET | {"MLFLOW_BACKEND_STORE_URI": store.tracking_uri()}
    with watched(command, environment, stdout=sys.stderr) as server:
        print(f"http://{_HOST}:{port}/#/experiments/{experiment}/runs", flush=True)
        say("Open that address in a few seconds. Ctrl-C stops the server.")
        if server.wait():
            raise PasslabError("MLflow's server stopped; its message is above")
