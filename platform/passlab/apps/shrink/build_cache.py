"""Keeps objects from one run to the next, so that a file that has not changed is only preprocessed."""

import hashlib
import json
import os
import re
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from passlab import paths
from passlab.builds import ir
from passlab.builds.choices import Choices
from passlab.builds.compiles import Built, Compile
from passlab.builds.tools import CompileError
from passlab.files import write_whole

_MOST_BYTES = 1 << 30
# With these the compiler reads files that neither its command nor the preprocessed text shows.
_HIDDEN_INPUTS = re.compile(r"-fprofile-use|-fauto-profile|-fbranch-probabilities|-fmodule|-fprebuilt-module")
_PASSLAB_VERSION = version("passlab")


def _folder() -> Path:
    return paths.cache() / "objects"


def _files_named(compile: Compile) -> list[tuple[int, int]]:
    """The size and time of each file that the command names, such as the compiler or a precompiled header."""
    tools = [shutil.which(command[0]) or "" for command in (compile.job, compile.assembler) if command]
    facts = []
    for name in (*tools, *(word.rpartition("=")[2] for word in compile.steady_command)):
        with suppress(OSError):
            status = Path(compile.runner.folder or ".", name).stat()
            if stat.S_ISREG(status.st_mode) and name not in (compile.source, compile.output):
                facts.append((status.st_size, status.st_mtime_ns))
    return facts


def _fingerprint(compile: Compile) -> str:
    """A digest of everything that the object depends on but the choices, or an empty string if that is not known."""
    if any(map(_HIDDEN_INPUTS.match, compile.job)):
        return ""
    try:
        # Debug info has the source's columns, which the preprocessor does not keep.
        text = compile.preprocessed() + Path(compile.runner.folder or ".", compile.source).read_bytes()
    except CompileError, OSError:
        return ""
    if ir.includes_files(text):
        return ""
    facts = (_PASSLAB_VERSION, compile.version, compile.steady_command, compile.runner, _files_named(compile))
    return hashlib.sha256(ascii(facts).encode() + text).hexdigest()


@dataclass(frozen=True)
class CachedCompile:
    """A compile whose objects are kept on disk. A cache that cannot be read or written costs only time."""

    compile: Compile
    fingerprint: str

    @classmethod
    def of(cls, compile: Compile) -> CachedCompile:
        return cls(compile, _fingerprint(compile))

    def _path(self, choices: Choices) -> Path:
        return _folder() / hashlib.sha256(ascii((self.fingerprint, choices)).encode()).hexdigest()

    def stored(self, choices: Choices) -> Built | None:
        """A file holds a line with the stack frames, and then the object."""
        try:
            frames, _, content = self._path(choices).read_bytes().partition(b"\n")
            os.utime(self._path(choices))
            return Built(content, json.loads(frames))
        except OSError, ValueError:
            return None

    def store(self, choices: Choices, built: Built) -> None:
        if self.fingerprint:
            with suppress(OSError):
                _folder().mkdir(exist_ok=True)
                write_whole(self._path(choices), json.dumps(built.frames).encode() + b"\n" + built.object)

    def build(self, choices: Choices) -> Built:
        """As `Compile.build`."""
        built = self.stored(choices)
        if not built:
            built = self.compile.build(choices)
            self.store(choices, built)
        return built


def trim_cache() -> None:
    """Removes the objects that were used longest ago, until the rest are within the limit."""
    with suppress(OSError):  # Another run may be trimming too.
        files = [(path, path.stat()) for path in _folder().iterdir()]
        total = 0
        for path, status in sorted(files, key=lambda pair: -pair[1].st_mtime):
            total += status.st_size
            if total > _MOST_BYTES:
                path.unlink()
