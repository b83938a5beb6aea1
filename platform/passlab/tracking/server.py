"""Serves MLflow's UI on loopback, to those who have a token. MLflow's own server lets in every local user."""

import os
import secrets
import socket
import warnings

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from passlab.tracking import store

_OPEN_PATH = "/health"
# It takes the token out of the address bar. It also keeps MLflow's assistant from opening over the table's scores.
_SIGN_IN_PAGE = """<!doctype html><title>passlab</title><script>
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
location.replace("/" + location.hash);
</script>"""


class TokenGuard:
    """Lets a request through if it has the token: in its query, in a cookie, or as a bearer token."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._cookie = f"passlab-token-{port}"  # a browser shares its cookies among a host's ports

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self._token.encode())

    def _sign_in(self) -> Response:
        response = HTMLResponse(_SIGN_IN_PAGE)
        response.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
        return response

    def _handler_of(self, request: HTTPConnection) -> ASGIApp:
        in_query = self._is_token(request.query_params.get("token", ""))
        in_cookie = self._is_token(request.cookies.get(self._cookie, ""))
        in_header = self._is_token(request.headers.get("authorization", "").removeprefix("Bearer "))
        if in_query and request.scope["path"] == "/":
            return self._sign_in()
        if in_query or in_cookie or in_header or request.scope["path"] == _OPEN_PATH:
            return self._app
        if request.scope["type"] == "websocket":
            return WebSocketClose()
        return PlainTextResponse("Open the whole address that `passlab ui` printed, with its token.", status_code=401)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handler_of(HTTPConnection(scope))(scope, receive, send)


def serve(listener: socket.socket, token: str) -> None:
    """Answers on a listening socket until the process is interrupted."""
    # These are what `mlflow server` hands to its workers. The app reads them when it is imported.
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = store.tracking_uri()
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = str(store.artifact_root())
    with warnings.catch_warnings(action="ignore"):  # which are about MLflow's own use of its libraries
        from mlflow.server.asgi import app

    guarded = TokenGuard(app, token, listener.getsockname()[1])
    # The app's start-up hooks serve MLflow's assistant and job runner, which passlab does not use.
    config = uvicorn.Config(guarded, log_level="warning", lifespan="off", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([listener])
