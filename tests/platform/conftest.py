import socket
import subprocess

import pytest


@pytest.fixture
def closed_port():
    """A port of this test's own that refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def small_disk(tmp_path):
    """A folder with room for 256 kB."""
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "none", disk], capture_output=True).returncode:
        pytest.skip("needs to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
