"""The pinned source packages, as packages.toml lists them."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from passlab.errors import PasslabError


class Package(BaseModel):
    """An sdist, and how to compile it. Paths start at the sdist's top folder."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    version: str
    sha256: str
    licence: str
    """The licence of the compiled files, which may differ from that of the Python code around them."""
    split: Literal["train", "validation"]
    files: tuple[str, ...]
    """Globs of the files to compile."""
    skip: tuple[str, ...] = ()
    """Globs of the files to leave out although `files` matches them."""
    flags: tuple[str, ...] = ()
    headers: dict[str, str] = {}
    """The path and text of each header that the package's own build would generate."""

    def sources(self, root: Path) -> list[Path]:
        """The files to compile, relative to the unpacked sdist `root`."""
        found: set[Path] = set()
        for pattern in self.files:
            matches = set(root.glob(pattern))
            if not matches:
                raise PasslabError(f"{self.name}: no file matches {pattern}; correct packages.toml")
            found |= matches
        found -= {path for pattern in self.skip for path in root.glob(pattern)}
        return sorted(path.relative_to(root) for path in found)


def pinned_packages() -> list[Package]:
    tables = tomllib.loads(Path(__file__).with_name("packages.toml").read_text())
    return [Package(name=name, **table) for name, table in tables.items()]
