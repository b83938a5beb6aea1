"""What `shrink` gives: a result for each file, the objects and the recipe."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from statistics import geometric_mean

from passlab.apps.shrink.database import Unit
from passlab.builds import recipes
from passlab.builds.stages import Choices
from passlab.files import write_whole


@dataclass
class Shrunk:
    file: str
    object: str | None = None
    baseline_bytes: int | None = None
    """With the file's own command and -Oz."""
    bytes: int | None = None
    choices: Choices = ()
    status: str = "failed"
    """Or: smaller, same, reverted (by the check), skipped."""
    note: str = ""
    toolchain: str = ""
    target: str = ""
    cpu_seconds: float = 0.0


FIELDS = tuple(each.name for each in fields(Shrunk))


@dataclass
class Built:
    """A file that compiles."""

    unit: Unit
    result: Shrunk
    baseline: bytes = field(repr=False)
    smaller: bytes | None = field(default=None, repr=False)
    key: str = ""
    """Its path from the root of the sources."""


def name_objects(built: Sequence[Built], folder: Path) -> None:
    """`src/a.c` gives `src/a.c.o`, and its second compile `src/a.c.2.o`."""
    root, seen = os.path.commonpath([Path(each.unit.source).parent for each in built]), Counter[str]()
    for each in built:
        each.key = os.path.relpath(each.unit.source, root)
        seen[each.key] += 1
        each.result.object = str(folder / f"{each.key}{f'.{seen[each.key]}' * (seen[each.key] > 1)}.o")


def write(built: Sequence[Built], folder: Path, plain: Sequence[Built] = ()) -> None:
    """The files in `plain` are written as -Oz builds them."""
    entries, without = [], set(map(id, plain))
    for each in built:
        result, smaller = each.result, None if id(each) in without else each.smaller
        (path := Path(str(result.object))).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(smaller or each.baseline)
        facts = {"file": each.key, "clang": result.toolchain.removeprefix("clang-"), "target": result.target}
        entries.append(
            facts | {"flags": each.unit.command.signature(), "choices": " ".join(result.choices if smaller else ())}
        )
    write_whole(folder / recipes.NAME, recipes.dumps(entries).encode())


def totals(results: Sequence[Shrunk]) -> dict[str, float]:
    """`saving` is the geometric mean over the files that have any bytes."""
    pairs = [(result.baseline_bytes, result.bytes) for result in results if result.baseline_bytes and result.bytes]
    return {
        "files": len(pairs),
        "failed": sum(result.status == "failed" for result in results),
        "baseline_bytes": sum(before for before, _ in pairs),
        "bytes": sum(after for _, after in pairs),
        "saving": 1 - geometric_mean([after / before for before, after in pairs] or [1]),
        "cpu_seconds": sum(result.cpu_seconds for result in results),
    }
