"""Writes each answer's module and its list of passes."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from passlab.apps.optimize.optimize import Answer
from passlab.files import write_together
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
        passes = [answer.baseline] if answer.uses_oz else answer.passes
        files = answer.files | {".passes": "".join(f"{name}\n" for name in passes).encode()}
        if answer.pipeline is not None and not answer.uses_oz:
            files[".pipeline"] = f"{answer.pipeline}\n".encode()
        paths = {folder / f"{stem}.optimized{suffix}": data for suffix, data in files.items()}
        modules[answer.uri] = next(iter(paths))
        modules[answer.uri].parent.mkdir(parents=True, exist_ok=True)
        write_together(paths)
    return modules
