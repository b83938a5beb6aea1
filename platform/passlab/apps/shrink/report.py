"""The report on a run: bytes by file, by function and by choice, and growth in stack use."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from passlab.apps.shrink.files import File
from passlab.apps.shrink.image import LinkedImage
from passlab.builds.elf import Image, read_image

_MOST_FUNCTIONS = 40


def _cell(value: object) -> str:
    """A name goes into a code span, so that nothing in it is taken for markup."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    return "`" + " ".join(value.split()).replace("`", "'").replace("|", "\\|") + "`"


def _section(title: str, lead: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(_cell, row)) + " |" for row in rows]
    table = ["| " + " | ".join(columns) + " |", "|---" * len(columns) + "|", *lines] if lines else ["There are none."]
    return "\n".join([f"## {title}", "", lead, "", *table, ""])


def _function_sizes(images: Iterable[Image]) -> Counter[str]:
    """The copies and parts that a compiler makes of a function count towards it."""
    sizes = Counter[str]()
    for image in images:
        for name, size in image.functions.items():
            sizes[name.partition(".")[0]] += size
    return sizes


def _by_function(files: Sequence[File], image: LinkedImage | None) -> list[tuple[str, int, int, int]]:
    before = _function_sizes([image.own] if image else [read_image(file.own.built.object) for file in files])
    after = _function_sizes([image.final] if image else [read_image(file.chosen.built.object) for file in files])
    rows = [(name, before[name], after[name], after[name] - before[name]) for name in sorted(before | after)]
    return sorted((row for row in rows if row[3]), key=lambda row: -abs(row[3]))[:_MOST_FUNCTIONS]


def _by_choice(files: Sequence[File], image: LinkedImage | None) -> list[tuple[str, int, int | None]]:
    users = Counter(choice for file in files for choice in file.result.choices)
    earned = Counter[str]()
    for file in files:
        earned.update({choice: saved for choice, saved in file.chosen.earned.items() if choice in file.result.choices})
    if image:
        users.update({choice: len(image.files) for choice in image.choices if ":" in choice and choice not in users})
        earned.update({choice: saved for choice, saved in image.earned.items() if choice in image.choices})
    return [(choice, users[choice], earned[choice] or None) for choice in sorted(users, key=lambda c: (-earned[c], c))]


def report(project: str, root: str, files: Sequence[File], image: LinkedImage | None) -> str:
    results = [(os.path.relpath(file.unit.source, root), file.result) for file in files]
    by_file = [(name, each.own_bytes, each.baseline_bytes, each.bytes, each.status) for name, each in results]
    stack = [(name, *growth) for name, each in results for growth in each.stack_growth.items()]
    parts = [f"# What shrink saves in {_cell(project)}\n"]
    if image:
        linked = image.result()
        rows = [(linked.image, linked.baseline_bytes, linked.bytes, linked.baseline_code_bytes, linked.code_bytes)]
        stack += [(Path(linked.image).name, *growth) for growth in linked.stack_growth.items()]
        columns = ("Image", "Your bytes", "Bytes", "Your code bytes", "Code bytes")
        parts.append(_section("Image", "Bytes are those that it takes in flash.", columns, rows))
    parts += [
        _section(
            "By file",
            "The size level is -Oz for clang and -Os for GCC. A file that is left to LTO has no bytes of its own.",
            ("File", "Your bytes", "At the size level", "Bytes", "Status"),
            by_file,
        ),
        _section(
            "By function",
            f"The {_MOST_FUNCTIONS} largest changes. A function with no bytes has been inlined.",
            ("Function", "Your bytes", "Bytes", "Change"),
            _by_function(files, image),
        ),
        _section(
            "By choice",
            "A choice earns what leaving it out adds, summed over the files in which that was measured.",
            ("Choice", "Files", "Bytes earned"),
            _by_choice(files, image),
        ),
        _section(
            "Growth in stack use",
            "Frames that are larger than in your own build, often by what was inlined.",
            ("File", "Function", "Bytes added"),
            sorted(stack, key=lambda row: -row[2]),
        ),
    ]
    return "\n".join(parts)
