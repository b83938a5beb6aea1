"""A module's spectrum: how its Autophase features react to each probe, which is a fixed sequence of passes."""

import hashlib
import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passlab import paths
from passlab.compilers.actions import ActionSequence
from passlab.compilers.features import AUTOPHASE, SIZE
from passlab.compilers.graphs import Graph, State
from passlab.compilers.jobs import Job, Pool, Setup
from passlab.compilers.llvm10 import installation
from passlab.compilers.modules import PassError
from passlab.files import write_whole
from passlab.programs.program import Program

PROBES = "probes"
"""The key of the probes in stored weights."""
FAILED = -1
"""What every feature count is after a probe that failed."""
LEAST_SHARE = 5000
"""A program with at most this many instructions never has its probes divided among several jobs."""
_EVERY_STEP = Setup(exact=True)
"""A probe's result is only counted and never run, so even a step that miscompiles is taken."""


class Spectra(NamedTuple):
    counts: NDArray[np.int32]
    """Shape (modules, 1 + probes, features): a module's counts before any probe, then after each probe alone."""

    @property
    def features(self) -> NDArray[np.int32]:
        return self.counts[:, 0]

    @property
    def present(self) -> NDArray[np.bool_]:
        """For each module, which probes ran without failing."""
        present: NDArray[np.bool_] = self.counts[:, 1:, 0] != FAILED
        return present

    def reactions(self, relative: bool = True) -> NDArray[np.float32]:
        """log(1 + after) - log(1 + before), or else the plain difference. It is NaN for a probe that failed."""
        counts = np.where(self.counts == FAILED, np.nan, self.counts)[..., AUTOPHASE].astype(np.float32)
        values = np.log1p(counts) if relative else counts
        return values[:, 1:] - values[:, :1]


def run_probes(
    probes: Sequence[ActionSequence], graph: Graph[Any], state: State[Any] | None = None
) -> NDArray[np.int32]:
    """One module's part of `Spectra.counts`. This runs inside sandboxes."""
    state = state or graph.start
    counts = np.full((1 + len(probes), SIZE), FAILED, np.int32)
    counts[0] = state.features
    for row, probe in enumerate(probes, 1):
        with suppress(PassError):
            counts[row] = graph.walk(probe, state).features
    return counts


def measure(probes: Sequence[ActionSequence], programs: Sequence[Program], pool: Pool) -> Spectra:
    """The programs' spectra, from this machine's cache or the pool. One that cannot be opened is FAILED throughout."""
    probes_hash = hashlib.sha256(repr((installation.VERSION, tuple(probes))).encode()).hexdigest()[:16]
    cache = paths.cache() / "spectra" / probes_hash
    cache.mkdir(parents=True, exist_ok=True)
    counts = np.full((len(programs), 1 + len(probes), SIZE), FAILED, np.int32)
    missing = []
    for row, program in enumerate(programs):
        try:
            cached = zlib.decompress((cache / program.digest).read_bytes())
            counts[row] = np.frombuffer(cached, np.int32).reshape(-1, SIZE)
        except FileNotFoundError, zlib.error:
            missing.append(row)

    # A program that is larger than one sandbox's fair share of the work has its probes divided among several jobs.
    fair_share = max(sum(programs[row].instructions for row in missing) / pool.size, LEAST_SHARE)
    jobs = []
    places = []
    for row in missing:
        parts = min(math.ceil(programs[row].instructions / fair_share), len(probes)) or 1
        for numbers in np.array_split(np.arange(len(probes)), parts):
            task = partial(run_probes, [probes[n] for n in numbers.tolist()])
            jobs.append(Job(task, programs[row], _EVERY_STEP, work=1 / parts))
            places.append((row, [0, *(1 + numbers)]))
    for place, outcome in zip(places, pool.run(jobs), strict=True):
        if outcome.value is not None:
            counts[place] = outcome.value

    for row in missing:
        # A failure is not cached, since it may have come from a deadline or a memory limit.
        if (counts[row] != FAILED).all():
            with suppress(OSError):
                write_whole(cache / programs[row].digest, zlib.compress(counts[row].tobytes(), 1))
    return Spectra(counts)
