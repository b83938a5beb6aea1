import pytest

from builds import write_start
from passlab.compilers.clang.installation import CURRENT


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Makes an empty folder the current one."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="session")
def clang_start(tmp_path_factory):
    """An agent for the pinned clang."""
    path = tmp_path_factory.mktemp("start") / "clang.safetensors"
    return write_start(path, CURRENT, "codegen:disable-lsr")


@pytest.fixture(scope="session")
def gcc_start(tmp_path_factory):
    """An agent for this machine's GCC."""
    return write_start(tmp_path_factory.mktemp("start") / "gcc.safetensors", "gcc", "level:z")
