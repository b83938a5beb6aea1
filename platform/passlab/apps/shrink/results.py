"""What `shrink` returns: a result for each file, and one for the image."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean

from passlab.builds.choices import Choices


@dataclass
class Shrunk:
    file: str
    object: str | None = None
    baseline_bytes: int | None = None
    """With the file's own command and the size level: -Oz for clang, and -Os for GCC."""
    bytes: int | None = None
    choices: Choices = ()
    status: str = "failed"
    """Or: smaller, same, kept (the user's own object), reverted (by a check), lto (see the image), skipped."""
    note: str = ""
    toolchain: str = ""
    target: str = ""
    cpu_seconds: float = 0.0
    own_bytes: int | None = None
    """With the file's own command as it is."""
    stack_growth: dict[str, int] = field(default_factory=dict)
    """The bytes by which each function's frame has grown over that of the user's own build."""

    @property
    def bytes_to_beat(self) -> int:
        """The better of the two builds that the user could have without passlab."""
        return min(filter(None, (self.own_bytes, self.baseline_bytes)), default=0)


@dataclass
class ShrunkImage:
    image: str
    baseline_bytes: int
    """The flash that the user's own build takes."""
    bytes: int
    baseline_code_bytes: int
    code_bytes: int
    choices: Choices = ()
    status: str = "kept"
    """Or: smaller."""
    note: str = ""
    cpu_seconds: float = 0.0
    stack_growth: dict[str, int] = field(default_factory=dict)
    """As a file's, for the functions that LTO generates."""


def totals(results: Sequence[Shrunk | ShrunkImage]) -> dict[str, float]:
    """`saving` is a geometric mean over the files, each against the smaller of its own object and its baseline."""
    files = [result for result in results if isinstance(result, Shrunk)]
    measured = [result for result in files if result.baseline_bytes and result.bytes]
    ratios = [result.bytes / result.bytes_to_beat for result in measured if result.bytes]
    sums = {
        "files": len(measured),
        "failed": sum(result.status == "failed" for result in files),
        "own_bytes": sum(result.own_bytes or 0 for result in measured),
        "baseline_bytes": sum(result.baseline_bytes or 0 for result in measured),
        "bytes": sum(result.bytes or 0 for result in measured),
        "saving": 1 - geometric_mean(ratios or [1]),
        "cpu_seconds": sum(result.cpu_seconds for result in results),
    }
    for image in (result for result in results if isinstance(result, ShrunkImage)):
        sums["image/baseline_bytes"] = image.baseline_bytes
        sums["image/bytes"] = image.bytes
    return sums
