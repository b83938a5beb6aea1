"""CompilerGym's datasets, from the addresses and with the checksums that it publishes."""

import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from passlab.errors import PasslabError
from passlab.programs.dataset import Dataset
from passlab.system.installation import Installation

_PROGRAMS = "programs"
Arrange = Callable[[Path, Path], object]
"""Turns an unpacked folder, its first argument, into the dataset's folder of programs, its second."""


def _install(name: str, url: str, sha256: str, inner: str, arrange: Arrange, folder: Path) -> None:
    import tarfile

    import pooch
    from requests import RequestException

    pooch.get_logger().setLevel("WARNING")
    fix = f"Try again, or put the programs in $PASSLAB_DATASETS/{name}/."
    with tempfile.TemporaryDirectory(dir=folder) as downloads:
        try:
            archive = pooch.retrieve(url, f"sha256:{sha256}", path=downloads, progressbar=sys.stderr.isatty())
        except RequestException as error:
            cause = f"the download failed or was cut off ({type(error).__name__})"
            raise PasslabError(f"{name}: {cause}: {url}\n{fix}") from error
        except ValueError as error:
            cause = "the download does not have its published checksum"
            raise PasslabError(f"{name}: {cause}: {url}\n{fix}") from error
        with tarfile.open(archive) as tar:
            wanted = (member for member in tar if Path(member.name).is_relative_to(inner))
            tar.extractall(folder / "archive", wanted, filter="data")
    arrange(folder / "archive" / inner, folder / _PROGRAMS)


def _arrange_chstone(sources: Path, programs: Path) -> None:
    """A CHStone program is a folder whose main file includes the others. This writes a file that includes that one."""
    main_files = {"blowfish": "bf", "jpeg": "main", "motion": "mpeg2", "sha": "sha_driver"}
    programs.mkdir()
    for name in (folder.name for folder in sources.iterdir()):
        main = sources / name / f"{main_files.get(name, name)}.c"
        if main.exists():
            (programs / f"{name}.c").write_text(f'#include "../{main.relative_to(programs.parent)}"\n')


def _arrange_poj104(sources: Path, programs: Path) -> None:
    """POJ-104's solutions are C++ without includes, some in a Chinese encoding. This mends them as CompilerGym does."""
    prelude = b"#include <bits/stdc++.h>\nusing namespace std;\n"
    prelude += b"#define LEN 128\n#define MAX_LENGTH 1024\n#define MAX 1024\n"
    for path in sources.rglob("*.txt"):
        code = re.sub(rb"(?m)(?:void\s+|^)main\b", b"int main", path.read_bytes())
        path.with_suffix(".cpp").write_bytes(prelude + re.sub(rb"\bint\s+int main", b"int main", code))
        path.unlink()
    sources.rename(programs)


def archived(
    name: str,
    description: str,
    licence: str,
    url: str,
    sha256: str,
    inner: str,
    arrange: Arrange = Path.rename,
    flags: tuple[str, ...] = (),
) -> Dataset:
    """A dataset that is downloaded as a tar archive, whose folder `inner` holds the programs."""
    installation = Installation(f"datasets/{name}", name, partial(_install, name, url, sha256, inner, arrange))
    return Dataset(name, description, installation, _PROGRAMS, licence, flags=flags)


_HOST = "https://dl.fbaipublicfiles.com/compiler_gym/llvm_bitcodes-10.0.0"
_CHSTONE_COMMIT = "e62d878ceb91e5a18007ca2e0a9602ee44ff7d59"
_ANGHABENCH_COMMIT = "d8034ac8562b8c978376008f4b33df01b8887b19"


def _bitcodes(name: str, description: str, licence: str, sha256: str) -> Dataset:
    return archived(name, description, licence, f"{_HOST}-{name}.tar.bz2", sha256, name)


PUBLISHED = (
    archived(
        "anghabench-v1",
        "C functions mined from GitHub, about a million",
        "unknown",
        f"https://github.com/brenocfg/AnghaBench/archive/{_ANGHABENCH_COMMIT}.tar.gz",
        "85d068e4ce44f2581e3355ee7a8f3ccb92568e9f5bd338bc3a918566f3aff42f",
        f"AnghaBench-{_ANGHABENCH_COMMIT}",
    ),
    _bitcodes(
        "blas-v0",
        "Linear algebra kernels",
        "BSD-3-Clause",
        "e724a8114709f8480adeb9873d48e426e8d9444b00cddce48e342b9f0f2b096d",
    ),
    archived(
        "cbench-v1",
        "Whole C programs; the leaderboard's suite",
        "BSD-3-Clause",
        f"{_HOST}-cBench-v1-linux.tar.bz2",
        "601fff3944c866f6617e653b6eb5c1521382c935f56ca1f36a9f5cf1a49f3de5",
        "cBench-v1",
    ),
    archived(
        "chstone-v0",
        "Self-checking C programs for high-level synthesis",
        "various",
        f"https://github.com/ChrisCummins/patmos_HLS/archive/{_CHSTONE_COMMIT}.tar.gz",
        "f7acab9d3c3dc7b971e62c8454bc909d84bddb6d0a96378e41beb94231739acb",
        f"patmos_HLS-{_CHSTONE_COMMIT}/benchmarks/CHStone",
        _arrange_chstone,
    ),
    _bitcodes(
        "github-v0",
        "C and C++ objects from GitHub",
        "CC-BY-4.0",
        "880269dd7a5c2508ea222a2e54c318c38c8090eb105c0a87c595e9dd31720764",
    ),
    _bitcodes(
        "mibench-v1",
        "Embedded C benchmarks",
        "BSD-3-Clause",
        "795b80d3198bc96e394823a4cb294d256845beffccce52fea0e3446395212bb5",
    ),
    _bitcodes(
        "npb-v0",
        "NASA Parallel Benchmarks",
        "NASA-1.3",
        "793ac2e7a4f4ed83709e8a270371e65b724da09eaa0095c52e7f4209f63bb1f2",
    ),
    _bitcodes(
        "opencv-v0",
        "C++ objects from OpenCV",
        "Apache-2.0",
        "003df853bd58df93572862ca2f934c7b129db2a3573bcae69a2e59431037205c",
    ),
    archived(
        "poj104-v1",
        "Students' solutions to 104 programming problems",
        "BSD-3-Clause",
        f"{_HOST}-poj104-v1.tar.gz",
        "c0b8ef3ee9c9159c882dc9337cb46da0e612a28e24852a83f8a1cd68c838f390",
        "ProgramData",
        _arrange_poj104,
        flags=("-std=c++11",),  # Many solutions call gets(), which C++14 removed.
    ),
    _bitcodes(
        "tensorflow-v0",
        "C++ objects from TensorFlow",
        "Apache-2.0",
        "f77dd1988c772e8359e1303cc9aba0d73d5eb27e0c98415ac3348076ab94efd1",
    ),
)
