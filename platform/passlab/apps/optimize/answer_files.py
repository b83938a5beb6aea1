"""Writes each answer's module and its list of passes."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from passlab.apps.optimize.optimize import Answer
from passlab.programs.sources import path_in


def _stems(answers: Sequence[Answer]) -> list[Path]:
    """The shortest names that tell the programs apart. A file's suffix stays only if it is needed for that."""
    paths = [Path("/", path_in(answer.uri)) for answer in answers]
    root = os.path.commonpath([path.parent for path in paths])
    full = [path.relative_to(root) for path in paths]
    short = [p.with_suffix("") if a.uri.startswith("file:") else p for a, p in zip(answers, full, strict=True)]
    counts = Counter([*short, *(path for path, stem in zip(full, short, strict=True) if path != stem)])
    return [stem if counts[stem] == 1 else path for path, stem in zip(full, short, strict=True)]


def write_answers(folder: Path, answers: Sequence[Answer]) -> dict[str, Path]:
    """Where each program's module went, by URI. The pass list beside it is `-Oz` if that is what the module is."""
    modules = {}
    answers = [answer for answer in answers if answer.bitcode]
    for answer, stem in zip(answers, _stems(answers) if answers else [], strict=True):
        modules[answer.uri] = module = folder / f"{stem}.optimized.bc"
        module.parent.mkdir(parents=True, exist_ok=True)
        module.write_bytes(answer.bitcode)
        module.with_suffix(".passes").write_text(
            "".join(f"{p}\n" for p in (answer.passes if answer.beats_oz else ["-Oz"]))
        )
    return modules
