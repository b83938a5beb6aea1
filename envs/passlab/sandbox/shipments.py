"""Sends jobs to another process, naming each program by its digest until the receiver asks for it."""

from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

from cachetools import LRUCache

from passlab.compilers.jobs import Job, Setup
from passlab.programs.program import Program

Shipment = tuple[list[tuple[Any, ...]], list[Program]]


class Missing(NamedTuple):
    """The reply of a receiver that does not have these programs yet."""

    digests: set[str]


def pack(jobs: Sequence[Job[Any]], digests: Set[str] = frozenset()) -> Shipment:
    """The jobs, and those of their programs that have one of these digests."""
    # Plain tuples pickle several times faster than named ones, which shows in an environment's step.
    packed = [(job.task, job.program and job.program.digest, tuple(job.setup), *job[3:]) for job in jobs]
    programs = (
        {j.program.digest: j.program for j in jobs if j.program and j.program.digest in digests} if digests else {}
    )
    return packed, list(programs.values())


def ship[R](jobs: Sequence[Job[Any]], send: Callable[[Shipment], R | Missing]) -> R:
    """Sends the jobs, and sends them again with any programs that the receiver says it lacks."""
    digests: set[str] = set()
    while isinstance(reply := send(pack(jobs, digests)), Missing):
        digests |= reply.digests
    return reply


class ProgramStore:
    """The receiver's side, which keeps the programs used most recently."""

    def __init__(self, megabytes: int) -> None:
        self._programs: LRUCache[str, Program] = LRUCache(
            megabytes << 20, lambda program: min(_bytes(program), megabytes << 20)
        )

    def unpack(self, shipment: Shipment) -> list[Job[Any]] | Missing:
        packed, programs = shipment
        found = {program.digest: program for program in programs}
        wanted = {fields[1] for fields in packed} - found.keys() - {None}
        found |= {digest: self._programs[digest] for digest in wanted if digest in self._programs}
        if missing := wanted - found.keys():
            return Missing(missing)
        for program in programs:
            self._programs[program.digest] = program
        return [Job(task, found.get(digest), Setup(*setup), *rest) for task, digest, setup, *rest in packed]


def _bytes(program: Program) -> int:
    run = program.invocation
    return len(program.ir) + len(run.stdin) + sum(len(data) for _, data in run.inputs + run.library_files)
