import resource
import signal

import pytest

from passlab.files import write_together


def test_files_that_do_not_all_fit_leave_the_old_ones(tmp_path):
    paths = [tmp_path / "small", tmp_path / "large"]
    write_together(dict.fromkeys(paths, b"old"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="large"):
            write_together({paths[0]: b"new", paths[1]: bytes(2 << 20)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"small": b"old", "large": b"old"}
