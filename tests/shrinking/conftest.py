import pytest


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Makes an empty folder the current one."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
