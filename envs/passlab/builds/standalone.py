"""Packs the launcher as one file that needs only Python's standard library."""

import io
import zipfile
from pathlib import Path

from passlab.builds.policy import SHIPPED
from passlab.files import write_whole

NAME = "passlab-cc"


def write_launcher(folder: Path) -> Path:
    """The file is the same for one version of passlab, wherever and whenever it is written, so it can be committed."""
    package = Path(__file__).parent.parent
    modules = [package / "errors.py", package / "files.py", *sorted(package.glob("builds/**/*.py")), Path(SHIPPED)]
    sources = {f"passlab/{module.relative_to(package)}": module.read_bytes() for module in modules}
    sources["passlab/__init__.py"] = b""
    sources["__main__.py"] = b"from passlab.builds.launcher import main\n\nmain()\n"
    packed = io.BytesIO()
    packed.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(packed, "w") as archive:
        for name, source in sources.items():
            archive.writestr(zipfile.ZipInfo(name), source)
    path = folder / NAME
    write_whole(path, packed.getvalue())
    path.chmod(0o755)
    return path
