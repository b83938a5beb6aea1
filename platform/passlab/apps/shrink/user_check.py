"""Runs the user's tests on the result, and takes back the choices that break them.

What is on trial lies in a folder of its own, so the recipe that is there stays until a new one has passed.
"""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from passlab.apps.shrink.bisection import passing_subset
from passlab.apps.shrink.files import File
from passlab.apps.shrink.image import LinkedImage
from passlab.apps.shrink.outputs import OutputFolder
from passlab.builds import recipes
from passlab.builds.launcher import TRIAL_OF
from passlab.errors import PasslabError

# A miscompiled program may hang, so a check gets a limit that follows from its first run.
_LEAST_SECONDS = 30.0
_SLOWDOWN = 5
_LINES_SHOWN = 15


class UsersCheck:
    def __init__(self, command: str, files: Sequence[File], image: LinkedImage | None, output: OutputFolder) -> None:
        """Runs it before any time is spent. Raises PasslabError if it could not tell good choices from bad."""
        self._command = command
        self._files = files
        self._image = image
        self._output = output
        self._seconds: float | None = None
        self._log = ""
        began = time.monotonic()
        if not self._passes():
            tail = "\n".join(self._log.splitlines()[-_LINES_SHOWN:])
            level = files[0].compile.SIZE_LEVEL
            raise PasslabError(f"the check fails with {level} alone, so it cannot judge any choices. It ended:\n{tail}")
        self._seconds = _LEAST_SECONDS + _SLOWDOWN * (time.monotonic() - began)
        if self._passes(refuses=True):
            raise PasslabError(
                "the check also passes when the recipe and the objects are spoiled, so it does not build from them.\n"
                "Have it build afresh through passlab-cc each time, or link the objects in $PASSLAB_OBJECTS."
            )

    def _passes(self, refuses: bool = False) -> bool:
        """Runs the command on each file's chosen variant."""
        with (
            tempfile.TemporaryDirectory(prefix="passlab-trial-") as trial,
            tempfile.TemporaryFile("w+", errors="replace") as log,
        ):
            self._output.write(self._files, self._image.entry() if self._image else None, Path(trial), refuses)
            variables = {
                "PASSLAB_RECIPE": f"{trial}/{recipes.NAME}",
                "PASSLAB_OBJECTS": trial,
                TRIAL_OF: os.path.realpath(self._output.recipe_path),
            }
            process = subprocess.Popen(
                self._command,
                shell=True,
                env=os.environ | variables,
                process_group=0,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(self._seconds)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                status = process.wait()
            log.seek(0)
            self._log = log.read()
        return status == 0

    def revert_culprits(self) -> int:
        """Leaves the files and the image with choices that have passed together. Returns how many were taken back."""
        best = {file: file.chosen for file in self._files}
        image_choices = self._image.choices if self._image else ()
        # The files that the linker compiles share one set of choices, so they stand or fall with the image.
        suspects: list[File | LinkedImage] = [f for f in self._files if f.chosen is not f.plain and not f.compile.lto]
        if self._image and image_choices:
            suspects.append(self._image)

        def choose(chosen: Sequence[File | LinkedImage]) -> None:
            for file in self._files:
                suspect = self._image if file.compile.lto else file
                file.chosen = best[file] if suspect in chosen else file.plain
            if self._image:
                self._image.choices = image_choices if self._image in chosen else ()

        def passes(chosen: Sequence[File | LinkedImage]) -> bool:
            choose(chosen)
            return self._passes()

        sound = passing_subset(suspects, passes)
        culprits = [suspect for suspect in suspects if suspect not in sound]
        for culprit in culprits:
            if isinstance(culprit, LinkedImage):
                culprit.notes.append(f"the check fails with {' '.join(image_choices)}")
                continue
            culprit.result.status = "reverted"
            culprit.result.note = f"the check fails with {' '.join(best[culprit].choices)}"
            if culprit.earlier and culprit.earlier is not best[culprit]:
                best[culprit] = culprit.earlier
                if passes([*sound, culprit]):
                    sound.append(culprit)
        choose(sound)
        # The last run may have been one that failed, and the user's build folder is to be left with one that passed.
        if (culprits or not suspects) and not self._passes():
            raise PasslabError("the check fails on choices that it has passed before, so it is not repeatable")
        if culprits and self._image:
            self._image.measure_again()
        return len(culprits)
