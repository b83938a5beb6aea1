"""Downloads and unpacks an sdist without running any of its code."""

import hashlib
import os
import tarfile
from pathlib import Path

import pypi_simple
from requests import RequestException

from passlab.errors import PasslabError
from passlab.generators.training_set.packages import Package

_TIMEOUT_SECONDS = 120
_FIX = "Check the network and PIP_INDEX_URL, then run the command again."


def _download(package: Package, archive: Path) -> None:
    title = f"{package.name} {package.version}"
    index = os.environ.get("PIP_INDEX_URL") or pypi_simple.PYPI_SIMPLE_ENDPOINT
    try:
        with pypi_simple.PyPISimple(index) as client:
            files = client.get_project_page(package.name, timeout=_TIMEOUT_SECONDS).packages
            sdists = [f for f in files if f.version == package.version and f.filename.endswith(".tar.gz")]
            if not sdists:
                raise PasslabError(f"{title}: the package index has no sdist of this version.\n{_FIX}")
            # What counts is the pinned checksum, and a mirror need not publish one of its own.
            client.download_package(sdists[0], archive, verify=False, timeout=_TIMEOUT_SECONDS)
    except pypi_simple.NoSuchProjectError:
        raise PasslabError(f"{title}: the package index does not have it.\n{_FIX}") from None
    except (RequestException, ValueError, pypi_simple.UnsupportedRepoVersionError) as error:
        # Only the error's type is shown, since its message may hold an index's address with a password.
        raise PasslabError(f"{title}: the download failed ({type(error).__name__}).\n{_FIX}") from error
    if hashlib.sha256(archive.read_bytes()).hexdigest() != package.sha256:
        raise PasslabError(f"{title}: the download does not have its pinned checksum.\n{_FIX}")


def fetch(package: Package, folder: Path) -> Path:
    """Unpacks the sdist below `folder`, writes the headers that its build would, and returns its top folder."""
    archive = folder / f"{package.name}.tar.gz"
    unpacked = folder / package.name
    _download(package, archive)
    with tarfile.open(archive) as tar:
        tar.extractall(unpacked, filter="data")
    archive.unlink()
    (root,) = unpacked.iterdir()
    for name, text in package.headers.items():
        (root / name).write_text(text)
    return root
