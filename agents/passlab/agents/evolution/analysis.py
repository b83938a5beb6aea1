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

# A figure of more than these would be unreadable.
_SUITES = 8
_PROGRAMS_PER_SUITE = 25


def cosine_similarity(rows: NDArray[Any]) -> NDArray[np.float64]:
    unit = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    similarity: NDArray[np.float64] = unit @ unit.T
    return similarity


def _most_chosen(counts: NDArray[Any]) -> list[int]:
    return [int(action) for action in np.argsort(-counts, kind="stable")[:5]]


def _draw_spectra(path: Path, totals: dict[str, NDArray[Any]], names: Sequence[str]) -> None:
    """A bar for each action that any suite chose, under its name. A suite's five most chosen stand out."""
    chosen = np.flatnonzero(np.sum(list(totals.values()), axis=0)).tolist()
    with drawing(path, max(8, 1 + 0.13 * len(chosen)), 2.2 + 2.2 * len(totals)) as figure:
        panels = figure.subplots(len(totals), squeeze=False, sharex=True)[:, 0]
        for axes, (suite, total) in zip(panels, totals.items(), strict=True):
            top = _most_chosen(total)
            colours = ["C1" if action in top else "C0" for action in chosen]
            axes.bar(range(len(chosen)), total[chosen] / total.sum(), color=colours)
            axes.set_title(f"{suite}: {' '.join(names[action] for action in top)}", fontsize=10)
            axes.set(ylabel="share of choices")
        panels[-1].set_xticks(range(len(chosen)), [names[action] for action in chosen], rotation=90, fontsize=7)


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
    table = {suite: [names[action] for action in _most_chosen(total)] for suite, total in totals.items()}
    (folder / "top_passes.json").write_text(json.dumps(table, indent=2))

    _draw_spectra(folder / "action_spectra.png", totals, names)

    suites = {suite: members[:_PROGRAMS_PER_SUITE] for suite, members in suites.items()}
    shown = [program for members in suites.values() for program in members]
    features = [outcome.unwrap() for outcome in pool.run([Job(first_features, program) for program in shown])]
    counts = np.array(features)[:, INSTCOUNT][:, 1:]
    choices = np.array([spectra[program.digest] for program in shown])
    _draw_similarity(folder / "program_similarity.png", "Cosine similarity of instruction counts", suites, counts)
    _draw_similarity(folder / "action_similarity.png", "Cosine similarity of chosen passes", suites, choices)
