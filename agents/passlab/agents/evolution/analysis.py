"""The paper's analysis of what a population chose, in the last generation that met each program."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.agents.agent import Arrays
from passlab.agents.figures import drawing
from passlab.compilers.features import INSTCOUNT
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.views import first_features
from passlab.programs.program import Program

_SUITES, _PROGRAMS_PER_SUITE = 8, 25  # more would be unreadable


def cosine_similarity(rows: NDArray[Any]) -> NDArray[np.float64]:
    unit = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    similarity: NDArray[np.float64] = unit @ unit.T
    return similarity


def _draw_similarity(path: Path, title: str, suites: dict[str, list[Program]], rows: NDArray[Any]) -> None:
    """Blocks on the diagonal are within a suite, and the others between suites."""
    names = [program.name[-40:] for programs in suites.values() for program in programs]
    side = 4 + 0.13 * len(names)
    with drawing(path, side + 1, side) as figure:
        axes = figure.subplots()
        figure.colorbar(axes.imshow(cosine_similarity(rows)), shrink=0.7)
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names, fontsize=7)
        axes.set_title(title)
        for edge in list(accumulate(map(len, suites.values())))[:-1]:
            axes.axhline(edge - 0.5, color="white")
            axes.axvline(edge - 0.5, color="white")


def write_analysis(
    folder: Path, pool: Pool, programs: Sequence[Program], spectra: Arrays, names: Sequence[str]
) -> None:
    grouped = defaultdict(list)
    for program in programs:
        grouped[program.suite].append(program)
    suites = dict(list(grouped.items())[:_SUITES])
    totals = {suite: np.sum([spectra[p.digest] for p in members], axis=0) for suite, members in suites.items()}
    top = {suite: np.argsort(-total, kind="stable")[:5] for suite, total in totals.items()}
    table = {suite: [names[action] for action in actions] for suite, actions in top.items()}
    (folder / "top_passes.json").write_text(json.dumps(table, indent=2))

    with drawing(folder / "action_spectra.png", 11, 1 + 2.2 * len(suites)) as figure:
        for axes, (suite, total) in zip(figure.subplots(len(suites), squeeze=False)[:, 0], totals.items(), strict=True):
            axes.bar(
                range(len(total)),
                total / total.sum(),
                color=["C1" if action in top[suite] else "C0" for action in range(len(total))],
            )
            axes.set_title(f"{suite}: {' '.join(table[suite])}", fontsize=10)
            axes.set(xlabel="action", ylabel="share of choices")

    suites = {suite: members[:_PROGRAMS_PER_SUITE] for suite, members in suites.items()}
    shown = [program for members in suites.values() for program in members]
    features = [outcome.unwrap() for outcome in pool.run([Job(first_features, program) for program in shown])]
    counts, choices = np.array(features)[:, INSTCOUNT][:, 1:], np.array([spectra[p.digest] for p in shown])
    _draw_similarity(folder / "program_similarity.png", "Cosine similarity of instruction counts", suites, counts)
    _draw_similarity(folder / "action_similarity.png", "Cosine similarity of chosen passes", suites, choices)
