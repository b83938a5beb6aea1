"""passlab ui"""

import os
from typing import Annotated

import typer

from passlab.cli.output import say
from passlab.errors import InputError

_HOST = "127.0.0.1"


def _view_of(sweep: str | None, everything: bool) -> str:
    """Saves the MLflow view that the UI should open on, and returns the `#...` part of its URL."""
    from passlab.experiments.reports.comparison import find_sweep
    from passlab.experiments.reports.ranking import measure_of_run
    from passlab.tracking import store, views

    client = store.connect()
    overview = views.save_overview(client)
    try:
        parent = find_sweep(sweep)
    except InputError:
        if sweep:
            raise
        return overview
    if everything:
        return overview
    latest_measure = next(filter(None, map(measure_of_run, parent.children(page_size=50))), "test/R")
    return views.save_ranking(client, parent.id, latest_measure)


def ui(
    sweep: Annotated[str | None, typer.Argument(help="The sweep to open on; by default, the latest.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Open on the list of all sweeps instead.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port, on loopback.")] = 5000,
) -> None:
    """Show the recorded runs in MLflow's UI, to whoever has the printed address."""
    import secrets
    import socket

    from passlab.tracking import server, store

    if store.is_server():
        # The server checks its own users, so the address needs no token. The browser will ask for any password.
        print(f"{store.location().replace('***@', '').rstrip('/')}/{_view_of(sweep, everything)}")
        say("The runs are on your MLflow server, at that address.")
        return
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(
            f"cannot use port {port} ({os.strerror(error.errno or 0)}): choose another with --port"
        ) from None
    with listener:
        token = secrets.token_hex(24)
        print(f"http://{_HOST}:{port}/?token={token}{_view_of(sweep, everything)}", flush=True)
        say("Open that address. Whoever has it can read and delete your runs. Ctrl-C stops the server.")
        server.serve(listener, token)
