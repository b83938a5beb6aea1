"""Submits, follows and stops jobs through Ray's Jobs API."""

import asyncio
import logging
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from passlab.errors import InputError, PasslabError
from passlab.redaction import mask_credentials

# A stopped sweep needs a moment to close its runs before Ray kills it.
_STOP_SECONDS = "60"


def _has_token() -> bool:
    file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    return bool(os.environ.get("RAY_AUTH_TOKEN")) or file.is_file()


class Jobs:
    """The jobs of the cluster at an address, or else at the one that Ray's own variables name."""

    def __init__(self, address: str | None) -> None:
        address = address or os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS", "")
        if urlsplit(address).scheme not in ("http", "https"):
            raise InputError("give --address as the URL of the cluster's Jobs API, such as http://127.0.0.1:8265")
        self._address = mask_credentials(address)
        # Ray reads the first of these when it is imported, and lets the others override the address that it is given.
        os.environ.setdefault("RAY_AUTH_MODE", "token" if _has_token() else "disabled")
        os.environ["RAY_API_SERVER_ADDRESS"] = os.environ["RAY_ADDRESS"] = address
        from ray.job_submission import JobSubmissionClient

        for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(name).setLevel(logging.ERROR)
        with self._explaining_errors():
            self._client: Any = JobSubmissionClient(address)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        from aiohttp import ClientError
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise PasslabError(f"{self._address} wants the cluster's token: put it in RAY_AUTH_TOKEN") from None
        except OSError, ClientError:
            raise PasslabError(f"cannot reach Ray's Jobs API at {self._address}: check --address") from None
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            kind = InputError if "does not exist" in cause else PasslabError
            raise kind(f"{self._address}: {mask_credentials(cause)}") from None

    def submit(self, command: Sequence[str], folder: Path) -> str:
        """Runs a command in a copy of the folder, and gives the job's id. Nothing of this environment goes along."""
        environment = {"working_dir": str(folder), "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": _STOP_SECONDS}}
        with self._explaining_errors():
            return str(self._client.submit_job(entrypoint=shlex.join(command), runtime_env=environment))

    def status(self, job: str) -> dict[str, Any]:
        with self._explaining_errors():
            info = self._client.get_job_info(job)
        return {
            "job": job,
            "status": info.status.value.lower(),
            "exit_status": info.driver_exit_code,
            "command": info.entrypoint,
            "message": (info.message or "").partition("\n")[0],
        }

    def follow(self, job: str) -> None:
        """Copies the job's log to standard error until the job ends."""

        async def copy() -> None:
            async for text in self._client.tail_job_logs(job):
                print(text, end="", file=sys.stderr, flush=True)

        self.status(job)  # which explains an unknown id, where following its log would not
        with self._explaining_errors():
            asyncio.run(copy())

    def stop(self, job: str) -> None:
        with self._explaining_errors():
            self._client.stop_job(job)
