"""Searches a build's files together: the time goes where the bytes are, and what one file shows guides the others."""

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from passlab import progress
from passlab.agents.descent.descent import Descent, descend
from passlab.agents.search.priors import Priors
from passlab.compilers.jobs import Job, Pool
from passlab.programs.program import Program

# The share of the time left that each round gets. The first is short, so that its lessons come early.
_ROUNDS = (0.25, 0.33, 0.5, 0.8, 1.0)
_LONGEST_SLICE = 10.0
# Beyond this many files, the first of a round teach the rest, and a file's builds have left the cache by its next turn.
_MANY_FILES, _ROUNDS_FOR_MANY, _LONGEST_SLICE_FOR_MANY = 40, (0.9, 1.0), 60.0
_FILES_PER_SANDBOX = 6
# Time follows bytes, but not all the way: a small file's builds cost little more than starting clang.
_BYTES_POWER = 0.7
# How many files' experience a mined prior is worth.
_PRIOR_WEIGHT = 3


@dataclass
class Effort:
    program: Program
    baseline_bytes: int
    descent: Descent = field(default_factory=Descent)
    seconds: float = 0.0


def _updated(priors: Priors, sums: Mapping[str, float], counts: Counter[str]) -> Priors:
    gains = {move: (_PRIOR_WEIGHT * priors.gain(move) + sums[move]) / (_PRIOR_WEIGHT + counts[move]) for move in counts}
    return replace(priors, gains=priors.gains | gains)


def search(
    efforts: Sequence[Effort],
    seconds: float,
    priors: Priors,
    seed: int,
    pool: Pool,
    stop: threading.Event,
) -> None:
    """Spends `seconds` of CPU time on them all, or stops early once `stop` is set."""
    for effort in efforts:
        effort.descent.rng.seed(f"{seed} {effort.program.digest}")
    sums, counts, spent = defaultdict[str, float](float), Counter[str](), 0.0  # of the moves' gains, and of the time
    many = len(efforts) > _MANY_FILES
    rounds, longest = (_ROUNDS_FOR_MANY, _LONGEST_SLICE_FOR_MANY) if many else (_ROUNDS, _LONGEST_SLICE)
    progress.report("Searching", 0, 100)
    for number in itertools.count():
        active = sorted((e for e in efforts if not e.descent.finished), key=lambda effort: -effort.baseline_bytes)
        left = seconds - spent
        if not active or (number and left <= 0.01 * seconds):
            return
        weights = [max(effort.baseline_bytes, 1) ** _BYTES_POWER for effort in active]
        unit = max(left, 0) * rounds[min(number, len(rounds) - 1)] / sum(weights)
        unit = min(unit, longest / weights[0])
        together = _FILES_PER_SANDBOX * pool.size
        for start in range(0, len(active), together):
            if stop.is_set():
                return
            part, known = active[start : start + together], _updated(priors, sums, counts)
            jobs = [
                Job(
                    partial(descend, known, effort.descent, unit * weight),
                    effort.program,
                    work=weight / effort.program.instructions,
                )
                for effort, weight in zip(part, weights[start : start + together], strict=True)
            ]
            for effort, outcome in zip(part, pool.run(jobs), strict=True):
                before, effort.descent = effort.descent, outcome.value or replace(effort.descent, finished=True)
                for move in effort.descent.gains.keys() - before.gains.keys():
                    sums[move] += effort.descent.gains[move]
                    counts[move] += 1
                effort.seconds += outcome.cpu_seconds
                spent += outcome.cpu_seconds
            # The first round is always finished, even if that overruns the budget.
            share = min(spent / max(seconds, 1e-9), 1 if number else (start + len(part)) / len(active))
            progress.report("Searching", int(99 * share), 100)
