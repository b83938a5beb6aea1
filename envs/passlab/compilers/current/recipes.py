"""A recipe: the choices for each file of a build, as JSON to commit. The launcher imports this."""

import json
from collections.abc import Iterable

from passlab.errors import InputError

FORMAT = 1
NAME = "recipe.json"

Entry = dict[str, str]
"""`file` (the end of its path), `clang` (the version), `target`, `flags` (a checksum) and `choices`."""


def dumps(entries: Iterable[Entry]) -> str:
    """A line for each file, in a fixed order, so that changes make small diffs."""
    lines = sorted({json.dumps(entry) for entry in entries})
    return f'{{"format": {FORMAT}, "files": [\n' + ",\n".join(lines) + "\n]}\n"


def for_file(recipe: str, source: str) -> list[Entry]:
    """The entries whose `file` is the longest ending of this absolute path."""
    try:
        with open(recipe, "rb") as file:  # noqa: PTH123
            data = json.load(file)
        if data["format"] > FORMAT:
            raise InputError(f"{recipe} is from a newer passlab: upgrade to use it")
        fitting = [entry for entry in data["files"] if source.endswith("/" + entry["file"])]
        if not all(isinstance(entry[key], str) for entry in fitting for key in ("clang", "target", "flags", "choices")):
            raise TypeError("an entry's values must be text")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot read the recipe {recipe} ({error}): give the absolute path of a {NAME}") from None
    longest = max((len(entry["file"]) for entry in fitting), default=0)
    return [entry for entry in fitting if len(entry["file"]) == longest]
