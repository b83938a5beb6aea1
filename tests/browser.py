"""Serves `passlab ui`, and opens pages in a real Chromium that can reach nothing but loopback."""

import shutil
import socket
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from commands import start


@contextmanager
def serving_ui(*arguments):
    """The process of `passlab ui` on a free port, and the address that it printed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with start("ui", *arguments, "--port", port) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield SimpleNamespace(process=process, address=address)
        finally:
            process.kill()


@contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=arguments) as browser,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(180_000)
        yield page
