"""Loads the programs that a sweep names, and bundles them for a cluster that cannot see this machine's files."""

import gzip
import logging
import pickle
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from passlab.compilers import rewards
from passlab.compilers.jobs import Job, Pool, Setup
from passlab.compilers.loading import load_groups
from passlab.compilers.views import first_cost
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.trials.training import Corpus, programs_of
from passlab.programs.invocations import with_invocations
from passlab.programs.program import Program
from passlab.programs.sources import find_each
from passlab.sandbox.local_pool import LocalPool

logger = logging.getLogger(__name__)


def specs_of(config: SweepConfig) -> list[str]:
    """Each file, folder and dataset that the config names."""
    return list(dict.fromkeys(spec for trial in config.examples for spec in trial.trained_on + trial.held_out))


def _check_reward(reward: str, programs: Sequence[Program], pool: Pool) -> None:
    """Raises InputError unless the reward can be measured for at least one program."""
    errors = []
    for program in programs:
        [outcome] = pool.run([Job(first_cost, program, Setup(reward=reward))])
        if not outcome.error:
            return
        errors.append(outcome.error)
    raise InputError(f"{programs[0].name}: {errors[0]}; choose another reward or program")


def load_specs(config: SweepConfig, specs: Iterable[str]) -> Corpus:
    find = find_each(config.settings.flags, config.examples[0].toolchain)
    sources = {spec: find(spec) for spec in specs}
    if not sources:
        return {}
    with LocalPool(limits=config.limits, expected_jobs=sum(map(len, sources.values()))) as pool:
        groups = load_groups(list(sources.values()), pool)
        programs = [program for group in groups for program in group]
        invoked = iter(with_invocations(programs, config.settings.invocations))
        corpus = {spec: list(islice(invoked, len(group))) for spec, group in zip(sources, groups, strict=True)}
        for reward in {trial.reward for trial in config.examples} - {rewards.INSTRUCTION_COUNT}:
            _check_reward(reward, programs_of(corpus, list(corpus)), pool)
    return corpus


def load_corpus(config: SweepConfig, bundled: Corpus) -> Corpus:
    """All of a sweep's programs, beyond the `bundled` ones. What is wrong with them is found before Ray starts."""
    corpus = {**bundled, **load_specs(config, (spec for spec in specs_of(config) if spec not in bundled))}
    for trial in config.examples:
        trial.prepare()
    for trial in config.examples:
        trained = {program.digest for program in programs_of(corpus, trial.trained_on)}
        if seen := [p for p in programs_of(corpus, trial.held_out) if p.digest in trained]:
            logger.warning("%s is both trained on and held out, so the held-out score is too good", seen[0].name)
            break
    return corpus


def write_bundle(path: Path, corpus: Corpus) -> None:
    path.write_bytes(gzip.compress(pickle.dumps(corpus), 1))


def read_bundle(path: Path) -> Corpus:
    """Unpickling is safe here: a bundle travels with its own job, and whoever can submit one can run code anyway."""
    corpus: Corpus = pickle.loads(gzip.decompress(path.read_bytes()))
    return corpus
