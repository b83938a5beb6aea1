"""A sweep's programs, as its trials see them."""

from collections.abc import Mapping, Sequence

from passlab.compilers.jobs import Pool
from passlab.compilers.lazy_programs import LazyPrograms, hash_of
from passlab.programs.program import Program

Corpus = Mapping[str, Sequence[Program]]
"""The programs that each of a config's specs stands for. Those of a large training folder are `LazyPrograms`."""


def hash_of_specs(corpus: Corpus, specs: Sequence[str]) -> str:
    return hash_of(*(corpus[spec] for spec in specs))


def programs_of(corpus: Corpus, specs: Sequence[str], pool: Pool) -> Sequence[Program]:
    """The specs' programs, without repeats. `pool` compiles those that have not been loaded, when they are drawn."""
    groups = [corpus[spec] for spec in specs]
    if len(groups) == 1 and isinstance(groups[0], LazyPrograms):
        groups[0].pool = pool  # It is not copied, so that the trials of one process share what they load.
        return groups[0]
    if any(isinstance(group, LazyPrograms) for group in groups):
        return LazyPrograms.joining(groups, pool)
    return list({program.uri: program for group in groups for program in group}.values())
