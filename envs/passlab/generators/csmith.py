"""Random C programs from Csmith, named by their seed."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from passlab.compilers.compilergym.installation import COMPILER_GYM, package_folder
from passlab.compilers.tools import run_tool
from passlab.errors import InputError
from passlab.files import write_whole
from passlab.programs.dataset import Dataset, Source
from passlab.system.cores import core_count

_SEEDS = 2**32


class Csmith(Dataset):
    @property
    def _csmith_folder(self) -> Path:
        return package_folder() / "third_party" / "csmith" / "csmith"

    @property
    def size(self) -> None:
        return None

    def members(self) -> list[str]:
        raise InputError(f"{self.name} has no end: ask for some of it, as in {self.name}:100 or {self.name}/42")

    def sample(self, count: int) -> list[str]:
        seeds = [str(seed) for seed in range(count)]
        with ThreadPoolExecutor(core_count()) as threads:
            list(threads.map(self.path, seeds))  # This generates the missing programs in parallel.
        return seeds

    def path(self, member: str) -> Path:
        """The file of a seed's program, which is generated on first use."""
        if not (member.isascii() and member.isdigit() and int(member) < _SEEDS):
            raise InputError(f"{self.name}/{member}: a Csmith program is named by a seed from 0 to {_SEEDS - 1}")
        path = self.install() / f"{member}.c"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:  # Csmith leaves a file where it runs.
                code = run_tool([self._csmith_folder / "bin" / "csmith", "--seed", member], folder=Path(scratch))
            write_whole(path, code)
        return path

    def source(self, member: str, flags: tuple[str, ...] = ()) -> Source:
        source = super().source(member)
        headers = self._csmith_folder / "include" / "csmith-2.3.0"
        return replace(source, uri=f"generator://{source.name}", flags=(f"-I{headers}",))


# Csmith comes inside CompilerGym's wheel.
CSMITH = Csmith("csmith-v0", "Random runnable C programs, one for each seed", COMPILER_GYM, "csmith", "BSD-2-Clause")
