"""The programs of a large folder, each of which is compiled when it is first drawn."""

import hashlib
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, overload

from passlab.compilers.jobs import Pool
from passlab.compilers.loading import load_sources, read_batches, report_skipped
from passlab.compilers.source_files import IR_SUFFIXES
from passlab.errors import InputError
from passlab.programs.contents import content_hash, copies_among
from passlab.programs.dataset import Source
from passlab.programs.invocations import invoked
from passlab.programs.program import Invocation, Program, corpus_hash
from passlab.system.clock import starting_up

MOST_COMPILED_AT_ONCE = 1000
MOST_READ_AT_ONCE = 10_000
SAMPLE = 100
"""How many programs stand for the whole, as in a trial's training score."""
_DRAWS_PER_NEIGHBOUR = 16
_MOST_NEIGHBOURS = 63


def is_large(sources: Sequence[Source]) -> bool:
    """Whether loading all of these would take long enough that they are better loaded as they are drawn."""
    if len(sources) > MOST_READ_AT_ONCE:
        return True
    return sum(source.path.suffix not in IR_SUFFIXES for source in sources) > MOST_COMPILED_AT_ONCE


class LazyPrograms(Sequence[Program]):
    """Has a place for each file. A bad file is reported, and another program, always the same one, takes its place.

    What a place holds therefore never depends on what has been loaded so far.
    """

    def __init__(self, entries: Iterable[Source | Program], invocations: Mapping[str, Invocation], pool: Pool) -> None:
        self.entries = list(entries)
        """For each place, its program, or its source if that is bad or has not been loaded."""
        self.pool = pool
        """Its sandboxes must see this machine's files. A copy that was unpickled has to be given a pool."""
        self.faults: dict[Source, str] = {}
        self.digest = ""
        """A hash of the content, once `identify` has been called."""
        self._invocations = invocations
        self._draws_loaded = 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "pool"}

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Program: ...

    @overload
    def __getitem__(self, index: slice) -> list[Program]: ...

    def __getitem__(self, index: int | slice) -> Program | list[Program]:
        if isinstance(index, slice):
            places = range(len(self))[index]
            self._load(places)
            return [self._program_at(place) for place in places]
        return self._program_at(range(len(self))[index])

    def __iter__(self) -> Iterator[Program]:
        return iter(self[:])

    def _program_at(self, place: int) -> Program:
        stand_ins = None
        while not isinstance(entry := self.entries[place], Program):
            if entry not in self.faults:
                self._load_drawn(place)
                continue
            stand_ins = stand_ins or random.Random(place)
            place = stand_ins.randrange(len(self))
        return entry

    def _unread(self, places: Iterable[int]) -> dict[int, Source]:
        entries = ((place, self.entries[place]) for place in places)
        return {place: entry for place, entry in entries if isinstance(entry, Source) and entry not in self.faults}

    def _load_drawn(self, place: int) -> None:
        """Some toolchains read a batch in little more time than one file, so a long run reads its neighbours too."""
        self._draws_loaded += 1
        neighbours = min(self._draws_loaded // _DRAWS_PER_NEIGHBOUR, _MOST_NEIGHBOURS)
        unread = self._unread(range(len(self))[place : place + 1 + neighbours])
        with starting_up():
            if len(unread) > 1:
                places = list(unread)
                for index, program in read_batches(list(unread.values()), self.pool, len(unread)).items():
                    self.entries[places[index]] = invoked(program, self._invocations)
            self._load([place])

    def _load(self, places: Iterable[int]) -> None:
        unread = self._unread(places)
        if not unread:
            return
        programs, faults = load_sources(list(unread.values()), self.pool)
        self.faults |= faults
        good_places = (place for place, source in unread.items() if source not in faults)
        for place, program in zip(good_places, programs, strict=True):
            self.entries[place] = invoked(program, self._invocations)
        for source, fault in faults.items():
            if source.required or len(self.faults) == len(self):
                raise InputError(f"{source.name}: {fault}")
        report_skipped({source.name: fault for source, fault in faults.items()})

    def _programs_among(self, places: Iterable[int]) -> list[Program]:
        return [entry for place in places if isinstance(entry := self.entries[place], Program)]

    @property
    def loaded(self) -> list[Program]:
        """The programs that have been loaded so far."""
        return self._programs_among(range(len(self)))

    def load_all(self) -> list[Program]:
        """Every good program, once each."""
        self._load(range(len(self)))
        return self.loaded

    def sample(self, count: int = SAMPLE) -> list[Program]:
        """The good ones among `count` files that are spread evenly. Raises InputError if no file at all is good."""
        count = min(count, len(self))
        places = [number * len(self) // count for number in range(count)]
        self._load(places)
        return self._programs_among(places) or self.load_all()[:count]

    def load_named(self) -> None:
        """Loads the files that the user named one by one. Raises InputError if one of them is bad."""
        self._load(place for place, source in self._unread(range(len(self))).items() if source.required)

    def load_copies_of(self, others: Sequence[Source]) -> None:
        """Loads the files that have the same text as one of these others."""
        unread = self._unread(range(len(self)))
        copies = copies_among(unread.values(), others)
        self._load(place for place, source in unread.items() if source.uri in copies)

    def identify(self) -> None:
        """Sets `digest`, before anything is loaded. The sample's IR shows changes that the files' text does not."""
        files = content_hash(entry for entry in self.entries if isinstance(entry, Source))
        self.digest = _combined([files, repr(list(self._invocations.values())), corpus_hash(self.sample())])

    @classmethod
    def joining(cls, groups: Sequence[Sequence[Program]], pool: Pool) -> Self:
        """The groups one after another, without repeats. At least one of them must be lazy."""
        lazy = [group for group in groups if isinstance(group, cls)]
        entries = {entry.uri: entry for group in groups for entry in entries_of(group)}
        joined = cls(entries.values(), lazy[0]._invocations, pool)
        joined.faults = {source: fault for group in lazy for source, fault in group.faults.items()}
        joined.digest = hash_of(*groups)
        return joined


def _combined(digests: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:16]


def entries_of[T](programs: Sequence[T]) -> Sequence[T | Source | Program]:
    """Something with the name and the URI of each program, for which nothing has to be compiled."""
    return programs.entries if isinstance(programs, LazyPrograms) else programs


def loaded_of(programs: Sequence[Program]) -> Sequence[Program]:
    """Those of the programs for which nothing has to be compiled."""
    return programs.loaded if isinstance(programs, LazyPrograms) else programs


def faults_of(groups: Iterable[Sequence[Program]]) -> dict[str, str]:
    """The names of the bad files that the lazy ones among the groups have come across, each with its fault."""
    lazy = (group for group in groups if isinstance(group, LazyPrograms))
    return {source.name: fault for group in lazy for source, fault in group.faults.items()}


def hash_of(*groups: Sequence[Program]) -> str:
    """A hash of the groups' content, for which nothing has to be compiled. It is `corpus_hash` if none is lazy."""
    lazy = [group.digest for group in groups if isinstance(group, LazyPrograms)]
    others = {program.uri: program for group in groups if not isinstance(group, LazyPrograms) for program in group}
    digest = corpus_hash(others.values())
    return _combined([*lazy, digest]) if lazy else digest
