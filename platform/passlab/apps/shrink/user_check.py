"""Runs the user's tests on the result, and finds the files whose choices break them."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from passlab.apps.shrink.outputs import Built, write
from passlab.builds import recipes
from passlab.errors import PasslabError

# A miscompiled program may hang, so a check gets this much more time than it took at -Oz.
_LEAST_SECONDS, _SLOWDOWN = 30.0, 5
_LINES_SHOWN = 15


class UsersCheck:
    def __init__(self, command: str, built: Sequence[Built], folder: Path) -> None:
        """Runs it on -Oz's objects, before any time is spent. Raises PasslabError if it fails on those."""
        self._command, self._built, self._folder = command, built, folder
        self._seconds: float | None = None
        began, recipe = time.monotonic(), folder / recipes.NAME
        earlier = recipe.read_bytes() if recipe.exists() else None
        try:
            passes = self._passes([])
        finally:
            if earlier:  # it stands until there is a new one
                recipe.write_bytes(earlier)
        if not passes:
            tail = "\n".join(self._output.splitlines()[-_LINES_SHOWN:])
            raise PasslabError(f"the check fails with -Oz alone, so it cannot judge any choices. It ended:\n{tail}")
        self._seconds = _LEAST_SECONDS + _SLOWDOWN * (time.monotonic() - began)

    def _passes(self, chosen: Sequence[Built]) -> bool:
        """With the choices of these files only."""
        folder, kept = self._folder.absolute(), set(map(id, chosen))
        write(self._built, self._folder, [each for each in self._built if id(each) not in kept])
        environment = os.environ | {"PASSLAB_RECIPE": str(folder / recipes.NAME), "PASSLAB_OBJECTS": str(folder)}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(self._command, shell=True, env=environment, process_group=0, **streams)  # type: ignore[call-overload]
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(self._seconds)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                status = process.wait()
            log.seek(0)
            self._output = log.read()
        return bool(status == 0)

    def _sound(self, good: list[Built], suspects: list[Built], known_to_fail: bool = False) -> list[Built]:
        """`good` and as many suspects as pass together with it, found by halving."""
        if not suspects or (not known_to_fail and self._passes(good + suspects)):
            return good + suspects
        if len(suspects) == 1:
            return good
        half = len(suspects) // 2
        with_first = self._sound(good, suspects[:half])
        return self._sound(with_first, suspects[half:], known_to_fail=len(with_first) == len(good) + half)

    def revert_culprits(self) -> None:
        changed = [each for each in self._built if each.smaller]
        sound = set(map(id, self._sound([], changed)))
        for each in (each for each in changed if id(each) not in sound):
            result, each.smaller = each.result, None
            result.note = f"the check fails with {' '.join(result.choices)}"
            result.status, result.choices, result.bytes = "reverted", (), result.baseline_bytes
