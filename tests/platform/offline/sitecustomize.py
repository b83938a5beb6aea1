"""Loaded by every Python process of a run: notes and blocks any attempt to reach beyond loopback."""

import importlib.machinery
import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost", "::ffff:127.0.0.1")


def note(line):
    with open(os.environ["OFFLINE_LOG"], "a") as log:  # noqa: PTH123
        print(line, file=log)


def audit(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in LOOPBACK:
        note(f"{event} {host!r} from {sys.orig_argv[:4]}")
        raise OSError("blocked by the test")


class MockMetadata:
    """Puts a mock in place of Ray's queries to cloud metadata servers."""

    @staticmethod
    def find_spec(name, path, target=None):
        if name != "ray._common.usage.usage_lib":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_mock(module):
            execute(module)
            assert module.get_cloud_from_metadata_requests
            module.get_cloud_from_metadata_requests = lambda: note("metadata query") or "unknown"
            note("mocked")

        spec.loader.exec_module = execute_and_mock
        return spec


sys.addaudithook(audit)
sys.meta_path.insert(0, MockMetadata)
