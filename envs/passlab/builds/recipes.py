"""A recipe holds the choices for each file and image of a build, as JSON to commit.

The launcher imports this module for every file of a build, so it has to stay quick to import.
"""
# Importing pathlib would take longer than all the rest.
# ruff: noqa: PTH110, PTH118, PTH119, PTH120, PTH123

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from passlab.errors import InputError

FORMAT = 2
NAME = "recipe.json"
OWN = "own"
"""In place of an entry's choices, this word says that the user's own command gives the result."""

_COMMON = "common"
"""The choices that most files have. In an entry this word stands for them, and -CHOICE takes one back."""
_FILES_SAMPLED = 24

Entry = dict[str, Any]
"""`file` or `image`, `clang` or `gcc` (the version), and `choices`. docs/recipes.md describes the other keys."""


def located(path: str) -> str:
    """The absolute path with its folders' links followed. A link to a file keeps its own name."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


class Recipe:
    def __init__(self, files: Sequence[Entry] = (), images: Sequence[Entry] = (), root: str = "") -> None:
        self.files = list(files)
        self.images = list(images)
        self.root = root
        """The absolute path of the folder that the files were named from, or an empty string for format 1."""
        self.common: list[str] = []
        self.refuses = False
        """Set in the recipe with which `shrink` finds out whether a check builds anything."""

    @classmethod
    def read(cls, path: str, fix: str = "") -> "Recipe":
        """Raises InputError, which ends with `fix` if there is one, unless the file is a recipe."""
        try:
            with open(path, "rb") as file:
                data = json.load(file)
            if data["format"] > FORMAT:
                raise InputError(f"{path} is from a newer passlab: upgrade to use it")
            root = os.path.join(os.path.dirname(os.path.realpath(path)), data["root"]) if "root" in data else ""
            recipe = cls(data["files"], data.get("images", ()), root and os.path.realpath(root))
            recipe.common = [word + "" for word in data[_COMMON]]
            recipe.refuses = bool(data.get("refuses"))
            for entries, key in ((recipe.files, "file"), (recipe.images, "image")):
                for entry in entries:
                    # Joining fails unless every part is text.
                    "".join((entry[key], entry["choices"], entry.get("clang") or entry["gcc"]))
        except InputError:
            raise
        except OSError as error:
            cause = error.strerror
            fix = fix or f"give the absolute path of a {NAME}"
        except ValueError as error:
            cause = f"it is not JSON: {error}"
        except KeyError as error:
            cause = f"it has no {error}"
        except (TypeError, AttributeError):
            cause = "`format` must be a number, and each file, version and choice must be text"
        else:
            return recipe
        raise InputError(f"cannot read the recipe {path} ({cause}): {fix or 'mend it, or run `passlab shrink` afresh'}")

    def choices_of(self, entry: Entry) -> tuple[str, ...]:
        words = entry["choices"].split()
        shared = [word for word in self.common if f"-{word}" not in words] if _COMMON in words else []
        return (*shared, *(word for word in words if word != _COMMON and not word.startswith("-")))

    def mentions(self, words: Iterable[str]) -> bool:
        """Whether a command has the name of any file or image. It is only a first, quick test."""
        names = {entry["file"].rpartition("/")[2] for entry in self.files} | {entry["image"] for entry in self.images}
        return any(word.rpartition("/")[2] in names or word.removeprefix("-o") in names for word in words)

    def _present(self, root: str) -> list[str]:
        """Those of a sample of the files that exist below this folder."""
        return [name for name in self._sample if os.path.exists(os.path.join(root, name))]

    @cached_property
    def _sample(self) -> list[str]:
        names = sorted({entry["file"] for entry in self.files if not entry["file"].startswith("../")})
        return names[:: len(names) // _FILES_SAMPLED + 1]

    def root_for(self, source: str) -> str:
        """The project's root, as seen from one of its files, or an empty string if the file is not in the project."""
        is_there = bool(self.root) and 2 * len(self._present(self.root)) >= len(self._sample)
        if is_there and (source.startswith(self.root.rstrip("/") + "/") or self._entries(source, self.root)):
            return self.root
        # The project has moved away from the recipe. Its root is the outermost folder that has most of its files.
        parts = source.split("/")
        folders = ["/".join(parts[:depth]) or "/" for depth in range(1, len(parts))]
        root = max(folders, key=lambda folder: len(self._present(folder)))
        present = self._present(root)
        # While the first tree is still there, another counts as a copy only on better evidence than one bare name.
        is_copy = len(present) == len(self._sample) and (len(present) > 1 or "/" in "".join(present))
        return root if is_copy or (present and not is_there) else ""

    def _entries(self, source: str, root: str) -> list[Entry]:
        name = os.path.relpath(source, root)
        return [entry for entry in self.files if entry["file"] == name]

    def for_file(self, path: str) -> list[Entry]:
        source = located(path)
        root = self.root_for(source)
        return self._entries(source, root) if root else []

    def for_image(self, path: str) -> list[Entry]:
        return [entry for entry in self.images if entry["image"] == os.path.basename(path)]

    def dumps(self, folder: str) -> str:
        """The recipe as it is to be stored in this folder: a line for each file, sorted, so that diffs are small."""
        lists = [self.choices_of(entry) for entry in self.files]
        counts = Counter(word for choices in lists for word in choices if word != OWN)
        searched = sum(choices != (OWN,) for choices in lists)
        # Passes stay with their files, since their order matters.
        common = sorted(word for word, count in counts.items() if 2 * count > searched and not word.startswith("pass:"))
        common = common if searched > 1 else []

        def line(entry: Entry) -> str:
            own = self.choices_of(entry)
            taken_back = [f"-{word}" for word in common if word not in own]
            short = [_COMMON, *taken_back, *(word for word in own if word not in common)]
            return json.dumps(entry | {"choices": " ".join(short if len(short) < len(own) else own)})

        head = {"format": FORMAT, "root": os.path.relpath(self.root, os.path.realpath(folder))}
        parts = [json.dumps(head | ({"refuses": True} if self.refuses else {}))[1:-1]]
        parts.append(f'"{_COMMON}": {json.dumps(common, indent=1)}')
        parts.append('"files": [\n' + ",\n".join(sorted(set(map(line, self.files)))) + "\n]")
        if self.images:
            parts.append('"images": [\n' + ",\n".join(sorted(map(line, self.images))) + "\n]")
        return "{" + ",\n".join(parts) + "}\n"
