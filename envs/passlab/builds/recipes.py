"""A recipe: the choices for each file of a build, as JSON to commit. The launcher imports this."""

import json
from collections import Counter
from collections.abc import Sequence

from passlab.errors import InputError

FORMAT = 1
NAME = "recipe.json"
_COMMON = "common"
"""The choices that most files have. In an entry this word stands for them, and -CHOICE takes one back."""

Entry = dict[str, str]
"""`file` (the end of its path), `clang` (the version), `target`, `flags` (a checksum) and `choices`."""


def _shorten(entry: Entry, common: list[str]) -> Entry:
    own = entry["choices"].split()
    words = [
        _COMMON,
        *(f"-{word}" for word in common if word not in own),
        *(word for word in own if word not in common),
    ]
    return entry | {"choices": " ".join(words if len(words) < len(own) else own)}


def _lengthen(entry: Entry, common: list[str]) -> Entry:
    own = entry["choices"].split()
    shared = [word for word in common if f"-{word}" not in own] if _COMMON in own else []
    return entry | {"choices": " ".join(shared + [word for word in own if word != _COMMON and word[0] != "-"])}


def dumps(entries: Sequence[Entry]) -> str:
    """A line for each file, in a fixed order, so that changes make small diffs."""
    counts = Counter(word for entry in entries for word in entry["choices"].split())
    # Passes stay with their files, since their order matters.
    common = sorted(word for word, count in counts.items() if 2 * count > len(entries) and word[:5] != "pass:")
    lines = ",\n".join(sorted({json.dumps(_shorten(entry, common)) for entry in entries}))
    return f'{{"format": {FORMAT},\n"{_COMMON}": {json.dumps(common, indent=1)},\n"files": [\n{lines}\n]}}\n'


def for_file(recipe: str, source: str) -> list[Entry]:
    """The entries whose `file` is the longest ending of this absolute path."""
    try:
        with open(recipe, "rb") as file:  # noqa: PTH123
            data = json.load(file)
        if data["format"] > FORMAT:
            raise InputError(f"{recipe} is from a newer passlab: upgrade to use it")
        fitting = [_lengthen(entry, data[_COMMON]) for entry in data["files"] if source.endswith("/" + entry["file"])]
        if not all(isinstance(entry[key], str) for entry in fitting for key in ("clang", "target", "flags")):
            raise TypeError("an entry's values must be text")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"cannot read the recipe {recipe} ({error}): give the absolute path of a {NAME}") from None
    longest = max((len(entry["file"]) for entry in fitting), default=0)
    return [entry for entry in fitting if len(entry["file"]) == longest]
