"""The behaviour spectrum: how a module's Autophase features react to each probe."""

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
from passlab.compilers.features import AUTOPHASE, AUTOPHASE_NAMES, SIZE
from passlab.compilers.graphs import Graph, State
from passlab.compilers.jobs import Job, Pool
from passlab.compilers.llvm10 import installation
from passlab.compilers.modules import PassError
from passlab.files import write_whole
from passlab.programs.program import Program

PROBES = "probes"
FAILED = -1
TOTAL = AUTOPHASE_NAMES.index("TotalInsts")

LEAST_SHARE = 5000
"""The instructions that are worth a sandbox of their own."""

Counts = NDArray[np.int32]
"""A module's features, then a row of them after each probe. The row of a probe that failed is all FAILED."""


class Spectra(NamedTuple):
    """Of several modules."""

    counts: NDArray[np.int32]

    @property
    def features(self) -> NDArray[np.int32]:
        return self.counts[:, 0]

    @property
    def present(self) -> NDArray[np.bool_]:
        """Which probes ran on which modules."""
        present: NDArray[np.bool_] = self.counts[:, 1:, 0] != FAILED
        return present

    def reactions(self, relative: bool = True) -> NDArray[np.float32]:
        """log(1 + after) - log(1 + before), or the plain difference. Those of a probe that failed are NaN."""
        counts = np.where(self.counts == FAILED, np.nan, self.counts)[..., AUTOPHASE].astype(np.float32)
        values = np.log1p(counts) if relative else counts
        return values[:, 1:] - values[:, :1]


def react(probes: Sequence[ActionSequence], graph: Graph[Any], state: State[Any] | None = None) -> Counts:
    """This runs inside sandboxes."""
    state = state or graph.start
    counts = np.full((1 + len(probes), SIZE), FAILED, np.int32)
    counts[0] = state.features
    for row, probe in enumerate(probes, 1):
        with suppress(PassError):
            counts[row] = graph.walk(probe, state).features
    return counts


def measure(probes: Sequence[ActionSequence], programs: Sequence[Program], pool: Pool) -> Spectra:
    """Spectra are cached here by the program's hash. A program that cannot be opened is FAILED throughout."""
    name = hashlib.sha256(repr((installation.VERSION, tuple(probes))).encode()).hexdigest()[:16]
    (folder := paths.cache() / "spectra" / name).mkdir(parents=True, exist_ok=True)
    counts, missing = np.full((len(programs), 1 + len(probes), SIZE), FAILED, np.int32), []
    for row, program in enumerate(programs):
        try:
            counts[row] = np.frombuffer(zlib.decompress((folder / program.digest).read_bytes()), np.int32).reshape(
                -1, SIZE
            )
        except (FileNotFoundError, zlib.error):
            missing.append(row)
    # A program that would keep the others waiting has its probes shared out.
    fair = max(sum(programs[row].instructions for row in missing) / pool.size, LEAST_SHARE)
    places, jobs = [], []
    for row in missing:
        parts = min(math.ceil(programs[row].instructions / fair), len(probes)) or 1
        for numbers in np.array_split(np.arange(len(probes)), parts):
            places.append((row, [0, *(1 + numbers)]))
            jobs.append(Job(partial(react, [probes[n] for n in numbers]), programs[row], work=1 / parts))
    for (row, columns), outcome in zip(places, pool.run(jobs), strict=True):
        if outcome.value is not None:
            counts[row, columns] = outcome.value
    for row in missing:
        if (counts[row] != FAILED).all():  # a failure may have come from a deadline or a memory cap
            with suppress(OSError):  # it is only a cache
                write_whole(folder / programs[row].digest, zlib.compress(counts[row].tobytes(), 1))
    return Spectra(counts)
