"""Runs the programs of a toolchain: compilers, assemblers, archivers and linkers."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

from passlab.builds.commands import LONGEST_COMMAND, quote
from passlab.errors import PasslabError


class CompileError(PasslabError):
    """A tool failed, or its output cannot be used. The message is the tool's, where it gave one."""

    @property
    def summary(self) -> str:
        """The one line of the message that best names the cause."""
        lines = str(self).splitlines() or [""]
        return next((line for line in lines if re.search("error|undefined|cannot", line)), lines[0])


@dataclass(frozen=True)
class Runner:
    """Where and how the tools of one command run."""

    folder: str | None = None
    environment: tuple[tuple[str, str], ...] = ()
    """Variables that the command sets through `env`."""
    seconds: float | None = None
    """How long one tool may take."""

    def run(self, command: Sequence[str], stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Raises CompileError unless the tool succeeds."""
        if sum(map(len, command)) <= LONGEST_COMMAND:
            return self._run(command, stdin)
        # Clang reads its mode before it reads response files.
        kept = 2 if command[1] == "-cc1" else 1
        with tempfile.NamedTemporaryFile(prefix="passlab-", suffix=".rsp") as file:
            file.write(os.fsencode("\n".join(map(quote, command[kept:]))))
            file.flush()
            return self._run([*command[:kept], f"@{file.name}"], stdin)

    def _run(self, command: Sequence[str], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
        environment = os.environ | dict(self.environment) | {"LANGUAGE": "C"}
        try:
            done = subprocess.run(
                command,
                input=stdin,
                capture_output=True,
                cwd=self.folder,
                env=environment,
                timeout=self.seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise CompileError(f"{command[0]} took more than {self.seconds:.0f} s") from None
        except OSError as error:
            raise CompileError(f"cannot run {command[0]}: {error.strerror}") from None
        if done.returncode:
            message = re.sub(r"\x1b\[[\d;]*[mK]", "", done.stderr.decode(errors="replace")).strip()
            raise CompileError(message or f"{command[0]} ended with status {done.returncode}")
        return done
