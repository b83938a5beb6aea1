"""Turns files into programs, through a pool on this machine. A bad file can crash LLVM, so sandboxes read them."""

import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from passlab import progress
from passlab.compilers.jobs import DEATH, Job, Pool
from passlab.compilers.toolchains import Reading, find_toolchain
from passlab.errors import InputError
from passlab.programs.dataset import SUFFIXES, Source
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.programs.sources import ProgramName, find_sources

MOST_MEGABYTES = 256

_LEAST_BATCH = 4
_LARGEST_BATCH = 250

logger = logging.getLogger(__name__)


def _refusal(source: Source) -> str:
    """Why a file is not worth reading, or ""."""
    if source.path.suffix not in SUFFIXES:
        return f"its name must end in one of {', '.join(SUFFIXES)}, in small letters"
    try:
        size = source.path.stat().st_size
    except OSError as error:
        return f"cannot read it: {error.strerror}"
    return f"it is larger than the limit of {MOST_MEGABYTES} MB: split it" if size > MOST_MEGABYTES << 20 else ""


def _read_one(source: Source, folder: Path) -> Reading:
    os.chdir(folder)  # where relative -I flags start
    if refusal := _refusal(source):
        raise InputError(refusal)
    return find_toolchain(source.toolchain).read(source)


def _read_batch(sources: Sequence[Source], folder: Path) -> dict[int, Reading]:
    os.chdir(folder)
    return {} if any(map(_refusal, sources)) else find_toolchain(sources[0].toolchain).read_many(sources)


def _program_of(source: Source, reading: Reading, seconds: float) -> Program:
    toolchain = find_toolchain(source.toolchain).name
    return Program(
        source.name, source.uri, source.suite, toolchain=toolchain, load_seconds=seconds, **reading._asdict()
    )


def read_batches(sources: Sequence[Source], pool: Pool, size: int) -> dict[int, Program]:
    """The programs that the toolchain can read in batches of this size, by their places among the sources."""
    folder = Path.cwd()
    found = {}
    starts = range(0, len(sources), size)
    batches = pool.run([Job(partial(_read_batch, sources[start : start + size], folder)) for start in starts])
    for start, batch in zip(starts, batches, strict=True):
        readings = batch.value or {}
        instructions = max(sum(reading.instructions for reading in readings.values()), 1)
        for place, reading in readings.items():
            seconds = batch.cpu_seconds * reading.instructions / instructions
            found[start + place] = _program_of(sources[start + place], reading, seconds)
    return found


def _read_all(sources: Sequence[Source], pool: Pool) -> list[Program | str]:
    """Reads in batches, and then one by one what the batches left, which gives each fault its cause."""
    folder = Path.cwd()
    found: dict[int, Program | str] = {}
    size = min(math.ceil(len(sources) / pool.size / 2), _LARGEST_BATCH)
    if size >= _LEAST_BATCH:
        found.update(read_batches(sources, pool, size))
    left = [place for place in range(len(sources)) if place not in found]
    outcomes = pool.run([Job(partial(_read_one, sources[place], folder)) for place in left])
    for place, outcome in zip(left, outcomes, strict=True):
        if outcome.value:
            found[place] = _program_of(sources[place], outcome.value, outcome.cpu_seconds)
        elif outcome.error.startswith(DEATH):
            found[place] = f"{outcome.error} while reading it; it may be corrupt or from a newer LLVM"
        else:
            found[place] = outcome.error
    return [found[place] for place in range(len(sources))]


def load_sources(sources: Sequence[Source], pool: Pool) -> tuple[list[Program], dict[Source, str]]:
    """The programs, and why the others could not be loaded."""
    for name in {source.toolchain for source in sources}:
        find_toolchain(name).install()
    programs = []
    faults = {}
    for part in progress.in_parts("Loading", sources, _LARGEST_BATCH * pool.size):
        for source, found in zip(part, _read_all(part, pool), strict=True):
            if isinstance(found, str):
                faults[source] = found
            else:
                programs.append(found)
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


def report_skipped(faults: Mapping[str, str]) -> None:
    """Logs each bad file's name, with what is wrong with it."""
    for name, fault in faults.items():
        logger.warning("skipped %s: %s", name, fault)


def load_groups(groups: Sequence[Sequence[Source]], pool: Pool) -> list[list[Program]]:
    """Like `load_and_report` on each group, but a bad file in a folder or dataset is logged and skipped."""
    sources = list(dict.fromkeys(source for group in groups for source in group))
    programs, faults = load_sources(sources, pool)
    for group in groups:
        _refuse(group, faults)
    report_skipped({source.name: fault for source, fault in faults.items()})
    loaded = dict(zip((source for source in sources if source not in faults), programs, strict=True))
    return [[loaded[source] for source in group if source in loaded] for group in groups]


def load_programs(
    specs: Iterable[ProgramName], pool: Pool, flags: Sequence[str] = (), toolchain: str = DEFAULT_TOOLCHAIN
) -> list[Program]:
    """The programs that files, folders and dataset names stand for."""
    return load_groups([find_sources(specs, flags, toolchain)], pool)[0]
