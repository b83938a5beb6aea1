"""Folders that install themselves on first use, once, whatever else is running."""

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from passlab import paths
from passlab.errors import PasslabError


@dataclass(frozen=True)
class Installation:
    """A folder in the cache. Change `name` whenever `build` would fill it differently."""

    name: str
    title: str
    build: Callable[[Path], None]

    @property
    def folder(self) -> Path:
        return paths.cache() / self.name

    @property
    def installed(self) -> bool:
        return (self.folder / ".complete").exists()

    def ensure(self) -> Path:
        """The folder, built first if need be. What an interrupted build left is discarded."""
        if self.installed:
            return self.folder
        from filelock import FileLock

        # conda packages hold their own path, so the folder is built in place and marked when done.
        with FileLock(self.folder.with_name(f"{self.folder.name}.lock")):
            if not self.installed:
                print(f"Installing {self.title} in {self.folder}", file=sys.stderr)
                shutil.rmtree(self.folder, ignore_errors=True)
                self.folder.mkdir(parents=True)
                self.build(self.folder)
                (self.folder / ".complete").touch()
        return self.folder


def install_conda_packages(specs: Sequence[str], prefix: Path) -> None:
    """Installs packages from conda-forge, with a progress bar on a terminal."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    downloads = paths.cache() / "conda"

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            platforms=["linux-64", "noarch"],
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, downloads / "packages", show_progress=sys.stderr.isatty())

    try:
        # A thread of its own, since a notebook already runs an event loop in this one.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, install()).result()
    except Exception as error:  # rattler's errors share no other base class
        cause = " ".join(str(error).split())
        raise PasslabError(
            f"could not install {specs[0]} from conda-forge: {cause}\n"
            f"Check the network and the free space in {prefix.parent}, then run the command again."
        ) from error
