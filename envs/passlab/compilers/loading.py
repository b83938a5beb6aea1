"""Turns files into programs, through a pool on this machine."""

import logging
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from passlab import progress
from passlab.builds.commands import Command
from passlab.compilers.clang.reader import for_command
from passlab.compilers.jobs import DEATH, Job, Pool
from passlab.compilers.llvm10.reader import Reading, read, read_many
from passlab.errors import InputError
from passlab.programs.dataset import Source
from passlab.programs.program import Compiler, Program
from passlab.programs.sources import ProgramName, find_sources

_LEAST_BATCH, _LARGEST_BATCH = 4, 250

logger = logging.getLogger(__name__)


def _read_all(sources: Sequence[Source], pool: Pool) -> list[Reading | str]:
    """In batches, and then one by one what the batches left, which gives each fault its cause."""
    folder, found = Path.cwd(), dict[int, Reading | str]()
    size = min(math.ceil(len(sources) / pool.size / 2), _LARGEST_BATCH)
    if size >= _LEAST_BATCH and not sources[0].compiler:
        starts = range(0, len(sources), size)
        batches = pool.run([Job(partial(read_many, sources[start : start + size], folder)) for start in starts])
        for start, batch in zip(starts, batches, strict=True):
            found |= {start + place: reading for place, reading in (batch.value or {}).items()}
    left = [place for place in range(len(sources)) if place not in found]
    for place, outcome in zip(left, pool.run([Job(partial(read, sources[n], folder)) for n in left]), strict=True):
        died = " while reading it; it may be corrupt or from a newer LLVM" * outcome.error.startswith(DEATH)
        found[place] = outcome.value or outcome.error + died
    return [found[place] for place in range(len(sources))]


def load_sources(sources: Sequence[Source], pool: Pool) -> tuple[list[Program], dict[Source, str]]:
    """The programs, and why the others could not be loaded."""
    programs, faults = [], {}
    for part in progress.in_parts("Loading", sources, _LARGEST_BATCH * pool.size):
        for source, found in zip(part, _read_all(part, pool), strict=True):
            if isinstance(found, str):
                faults[source] = found
                continue
            fields = source.name, source.uri, source.suite, found.bitcode, found.instructions
            compiler = source.compiler and for_command(source.compiler, Command(source.flags))
            programs.append(Program(*fields, load_seconds=found.seconds, compiler=compiler))
    return programs, faults


def _refuse(sources: Sequence[Source], faults: dict[Source, str]) -> None:
    bad = [source for source in sources if source in faults] if faults else []
    for source in bad:
        if source.required or len(bad) == len(sources):
            raise InputError(f"{source.name}: {faults[source]}")


def load_and_report(sources: Sequence[Source], pool: Pool) -> tuple[list[Program], dict[Source, str]]:
    """Like `load_sources`, but raises InputError for a bad file that is named by itself, or if all are bad."""
    programs, faults = load_sources(sources, pool)
    _refuse(sources, faults)
    return programs, faults


def load_groups(groups: Sequence[Sequence[Source]], pool: Pool) -> list[list[Program]]:
    """Like `load_and_report` on each group, but a bad file in a folder or dataset is logged and skipped."""
    sources = list(dict.fromkeys(source for group in groups for source in group))
    programs, faults = load_sources(sources, pool)
    for group in groups:
        _refuse(group, faults)
    for source, fault in faults.items():
        logger.warning("skipped %s: %s", source.name, fault)
    loaded = dict(zip((source for source in sources if source not in faults), programs, strict=True))
    return [[program for source in group if (program := loaded.get(source))] for group in groups]


def load_programs(
    specs: Iterable[ProgramName], pool: Pool, flags: Sequence[str] = (), compiler: Compiler | None = None
) -> list[Program]:
    """The programs that files, folders and dataset names stand for."""
    return load_groups([find_sources(specs, flags, compiler)], pool)[0]
