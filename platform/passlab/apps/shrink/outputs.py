"""The output folder: the recipe that is there, and the objects and the recipe that replace it."""

import os
from collections.abc import Sequence
from pathlib import Path

from passlab.apps.shrink.earnings import earned_field, read_earned
from passlab.apps.shrink.files import File
from passlab.builds import recipes
from passlab.builds.recipes import OWN, Entry, Recipe
from passlab.builds.standalone import write_launcher
from passlab.files import write_whole

_TOP_FILES = ("CMakeLists.txt", "meson.build")


def _project_root(files: Sequence[File]) -> str:
    """The top of the repository, or else the outermost folder above the sources that belongs to the build."""
    folders = {Path(file.unit.folder).resolve() for file in files}
    sources = {Path(file.unit.source).parent for file in files}
    # Generated sources lie in the build's folder, which need not be near the project.
    written = {source for source in sources if not any(map(source.is_relative_to, folders))}
    common = Path(os.path.commonpath(written or sources))
    parents = [common, *common.parents]
    repository = next((parent for parent in parents if (parent / ".git").exists()), None)
    tops = (each for each in reversed(parents) if each in folders or any((each / name).exists() for name in _TOP_FILES))
    return str(repository or next(tops, common))


def _major(version: str) -> str:
    return version.partition(".")[0]


class OutputFolder:
    def __init__(self, folder: Path, search: str) -> None:
        """`search` names the agent and the seed, since another of either is a reason to search a file again."""
        self.folder = folder
        self.recipe_path = folder / recipes.NAME
        self._search = search
        fix = "it would be lost, so mend it, move it, or choose another -o"
        self.earlier = Recipe.read(str(self.recipe_path), fix) if self.recipe_path.exists() else Recipe()
        self.root = ""
        self._kept: list[Entry] = []

    def _earlier_entries(self, files: Sequence[File]) -> dict[str, list[Entry]]:
        """Settles the root, and returns the existing entries by their sources, each spelled out and named from it."""
        self.root = _project_root(files)
        roots = (self.earlier.root_for(file.unit.source) for file in files if self.earlier.for_file(file.unit.source))
        earlier_root = next(roots, self.earlier.root or self.root) if self.earlier.files else self.root
        self.root = os.path.commonpath([self.root, earlier_root])
        by_source: dict[str, list[Entry]] = {}
        for entry in self.earlier.files:
            source = os.path.normpath(Path(earlier_root, entry["file"]))
            spelled_out = {
                "file": os.path.relpath(source, self.root),
                "choices": " ".join(self.earlier.choices_of(entry)),
            }
            by_source.setdefault(source, []).append(entry | spelled_out)
        return by_source

    def _start_from(self, entry: Entry, file: File, is_same_command: bool, budget: float) -> None:
        listed = tuple(entry["choices"].split())
        searched = entry.get("budget", 0)
        file.entry = entry
        file.earlier_choices = () if listed == (OWN,) else file.compile.usable(listed)
        file.earlier_earned = read_earned(entry, listed)
        file.was_searched = is_same_command and searched >= budget
        file.is_unchanged = file.was_searched and entry.get("digest") == self.digest(file)
        file.seconds_searched = searched if file.is_unchanged else 0.0

    def match(self, files: Sequence[File], budget: float) -> None:
        """Gives each file its entry of the existing recipe, and sets aside the entries that are for other files."""
        by_source = self._earlier_entries(files)
        replaced = set()
        for file in files:
            own = file.compile
            targets = (own.target, file.inspected.plan.driver_target)
            entries = [e for e in by_source.get(file.unit.source, ()) if own.FAMILY in e and e.get("target") in targets]
            same = [e for e in entries if (e.get("level"), e.get("flags")) == (own.mode, own.signature)]
            # An entry of format 1 has no level, and its checksum of the flags cannot be compared.
            same = same or [entry for entry in entries if "level" not in entry]
            replaced |= {id(entry) for entry in same if _major(entry[own.FAMILY]) == _major(own.version)}
            if entries:
                closest = max(same or entries, key=lambda entry: entry[own.FAMILY] == own.version)
                self._start_from(closest, file, bool(same), budget)
        self._kept = [entry for entries in by_source.values() for entry in entries if id(entry) not in replaced]

    def digest(self, file: File) -> str:
        return file.digest(self._search)

    def _entry(self, file: File) -> Entry:
        own = file.compile
        entry: Entry = {
            "file": os.path.relpath(file.unit.source, self.root),
            own.FAMILY: own.version,
            "target": own.target,
            "level": own.mode,
            "flags": own.signature,
            "choices": " ".join(file.chosen.choices),
            **earned_field(file.chosen.choices, file.chosen.earned),
        }
        if file.seconds_searched:
            entry |= {"digest": self.digest(file), "budget": file.seconds_searched}
            if file.result.baseline_bytes is not None:
                entry["baseline"] = file.result.baseline_bytes
        return entry

    def write(self, files: Sequence[File], image: Entry | None, folder: Path, refuses: bool = False) -> None:
        """Writes the chosen objects, the launcher and then the recipe, in the output folder or in one for a trial.

        With `refuses`, nothing can be built from what is written.
        """
        for file in files:
            path = folder / Path(str(file.result.object)).relative_to(self.folder)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, b"\x7fELF spoiled on purpose\n" if refuses else file.chosen.built.object)
        write_launcher(folder)
        images = [entry for entry in self.earlier.images if not image or entry["image"] != image["image"]]
        images = [entry | {"choices": " ".join(self.earlier.choices_of(entry))} for entry in images]
        recipe = Recipe([*self._kept, *map(self._entry, files)], [*images, *filter(None, [image])], self.root)
        recipe.refuses = refuses
        write_whole(folder / recipes.NAME, recipe.dumps(str(folder)).encode())
