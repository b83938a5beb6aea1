"""What `shrink` knows about each file of the build, and which of the files it may change."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from passlab.apps.shrink.build_cache import CachedCompile
from passlab.apps.shrink.database import Unit
from passlab.apps.shrink.objects import Inspected
from passlab.apps.shrink.results import Shrunk
from passlab.builds.choices import Choices
from passlab.builds.compiles import Built, Compile
from passlab.builds.elf import read_image
from passlab.builds.frames import stack_growth
from passlab.builds.liveness import Placement
from passlab.builds.recipes import OWN, Entry
from passlab.errors import InputError

# When two levels are as common as each other, the earlier one here is taken for the build's.
_LEVELS = ("-Oz", "-Os", "-O2", "-O1", "-O0", "-O3")


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to build a file."""

    choices: Choices
    built: Built
    earned: Mapping[str, int] = field(default_factory=dict)
    """The bytes that each of its choices saves, as far as that was measured in this file."""

    @cached_property
    def size(self) -> int:
        return read_image(self.built.object).size

    @property
    def is_own(self) -> bool:
        return self.choices == (OWN,)


@dataclass(eq=False)
class File:
    """A file that the user's own command compiles."""

    unit: Unit
    result: Shrunk
    inspected: Inspected
    left_alone: str = ""
    """Why the user's own object is to stay, if it is."""
    entry: Entry | None = None
    """What the existing recipe has for it."""
    earlier_choices: Choices = ()
    earlier_earned: Mapping[str, int] = field(default_factory=dict)
    was_searched: bool = False
    """Whether that entry came from as long a search, with the same command."""
    is_unchanged: bool = False
    """Whether that search was also of the same code."""
    seconds_searched: float = 0.0
    """The budget that its entry will record."""
    placement: Placement = field(default_factory=Placement)
    sized: CachedCompile | None = None
    """Its command at the size level."""

    def __post_init__(self) -> None:
        self.own = Variant((OWN,), self.inspected.built)
        self.plain = self.own
        """The better of the user's own object and the size level's, which is what a check falls back on."""
        self.earlier: Variant | None = None
        self.chosen = self.own

    @property
    def compile(self) -> Compile:
        return self.inspected.compile

    @property
    def output(self) -> Path:
        return Path(os.path.realpath(Path(self.unit.folder, self.compile.output)))

    def keep_own(self) -> None:
        """Rules out every variant but the user's own."""
        self.plain = self.own
        self.earlier = None
        self.chosen = self.own

    def live_size(self, variant: Variant) -> int:
        """What the variant adds to the image."""
        return self.placement.size(read_image(variant.built.object))

    def digest(self, search: str) -> str:
        """Names the file's code, its command and the kind of search. Moving the project does not change it."""
        code = self.own.built.object
        if not self.compile.lto:
            image = read_image(code)
            code = image.stored_content + " ".join(sorted(image.exported | image.needed)).encode("latin-1")
        facts = f"{search} {self.compile.version} {self.compile.signature}"
        return hashlib.sha256(code + facts.encode(errors="replace")).hexdigest()[:12]

    def settle_result(self) -> None:
        """Describes the chosen variant in the result."""
        result = self.result
        result.note = self.left_alone or result.note
        if self.compile.lto:
            result.status = "kept" if self.chosen.is_own else "lto"
            result.choices = () if self.chosen.is_own else self.chosen.choices
            return
        result.own_bytes = self.own.size
        result.bytes = self.chosen.size
        result.choices = () if self.chosen.is_own else self.chosen.choices
        result.stack_growth = stack_growth(self.own.built.frames, self.chosen.built.frames)
        if result.status == "reverted":
            return
        if self.chosen.is_own and result.baseline_bytes != result.bytes:
            result.status = "kept"
            result.note = result.note or "your own command's object is the smallest"
        else:
            result.status = "same" if result.baseline_bytes == result.bytes else "smaller"


def _matches(source: str, pattern: str) -> bool:
    """A pattern is a path from any folder on, or from the current one, and may name a file or a folder."""
    patterns = (f"*/{os.path.normpath(pattern)}", os.path.realpath(pattern))
    return any(fnmatchcase(source, each + end) or source == each for each in patterns for end in ("", "/*"))


def check_patterns(units: Sequence[Unit], patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if not any(_matches(unit.source, pattern) for unit in units):
            raise InputError(f"'{pattern}' matches no file of the build: give the end of a path, such as 'src/*.c'")


def decide_what_to_leave(files: Sequence[File], include: Sequence[str], exclude: Sequence[str]) -> None:
    """A file whose level differs from that of most files for its target was set so on purpose."""
    levels: dict[str, Counter[str]] = defaultdict(Counter)
    for file in files:
        levels[file.compile.target][file.compile.level or "-O0"] += 1
    for file in files:
        counts = levels[file.compile.target]
        usual = max([*_LEVELS, *counts], key=counts.__getitem__)
        level = file.compile.level or "-O0"
        if any(_matches(file.unit.source, pattern) for pattern in exclude):
            file.left_alone = "--exclude names it"
        elif level != usual and not any(_matches(file.unit.source, pattern) for pattern in include):
            file.left_alone = f"it is built at {level} and the rest at {usual}: --include would shrink it too"
        else:
            file.left_alone = file.compile.obstacle


def name_objects(files: Sequence[File], folder: Path) -> None:
    """`src/a.c` gives `src/a.c.o`, and its second compile `src/a.c.2.o`."""
    root = os.path.commonpath([Path(file.unit.source).parent for file in files])
    seen = Counter[str]()
    for file in files:
        name = os.path.relpath(file.unit.source, root)
        seen[name] += 1
        file.result.object = str(folder / (f"{name}.o" if seen[name] == 1 else f"{name}.{seen[name]}.o"))
