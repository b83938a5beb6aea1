"""Cuts a generation into jobs, so that all of a pool's sandboxes finish at about the same time."""

from collections.abc import Sequence
from typing import NamedTuple

from passlab.programs.program import Program

_TAPER = ((0.6, 1 / 3), (0.75, 1 / 9), (1.0, 1 / 20))
"""Up to each share of a population, a job may be this share of a sandbox's work. The small last jobs fill the gaps."""
_JOB_BYTES = 4 << 20
_UNTIMED_SHARE = 1 / 6
_UNTIMED_MARGIN = 2.0
"""A program that has not been timed is taken to be this much slower than usual, since a slow job must start early."""


class Part(NamedTuple):
    """One job's episodes."""

    row: int
    """The program's index."""
    members: slice
    work: float
    """The job's `work`: its episodes, weighted by how slow the program is for its size."""


class Workload:
    """An episode's time for each instruction differs tenfold between programs, so this remembers what each took."""

    def __init__(self) -> None:
        self._seconds_per_instruction: dict[str, float] = {}
        self._sum = 0.0

    def record(self, program: Program, episode_seconds: float) -> None:
        rate = max(episode_seconds, 1e-6) / max(program.instructions, 1)
        self._sum += rate - self._seconds_per_instruction.get(program.digest, 0)
        self._seconds_per_instruction[program.digest] = rate

    def _slowness(self, program: Program) -> float:
        rates = self._seconds_per_instruction
        return rates[program.digest] * len(rates) / self._sum if program.digest in rates else _UNTIMED_MARGIN

    def split(self, programs: Sequence[Program], population: int, individual_bytes: int, sandboxes: int) -> list[Part]:
        """A slower program's jobs have fewer individuals."""
        sizes = [self._slowness(program) * max(program.instructions, 1) for program in programs]
        size_per_sandbox = sum(sizes) * population / sandboxes
        most = _JOB_BYTES // individual_bytes
        parts = []
        for row, (program, size) in enumerate(zip(programs, sizes, strict=True)):
            slowness = self._slowness(program)
            is_timed = program.digest in self._seconds_per_instruction
            first = 0
            for end, share in _TAPER:
                job_share = share if is_timed else min(share, _UNTIMED_SHARE)
                count = max(min(int(job_share * size_per_sandbox / size), most), 1)
                while first < end * population:
                    last = min(first + count, population)
                    parts.append(Part(row, slice(first, last), slowness * (last - first)))
                    first = last
        return parts
