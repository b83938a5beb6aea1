"""Loads the programs that a sweep names, and bundles them for a cluster that cannot see this machine's files."""

import gzip
import logging
import pickle
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from passlab.compilers import rewards
from passlab.compilers.jobs import Job, Setup
from passlab.compilers.loading import load_groups
from passlab.compilers.views import first_cost
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.trials.training import Corpus, programs_of
from passlab.programs.invocations import with_invocations
from passlab.programs.sources import find_each
from passlab.sandbox.local_pool import LocalPool
from passlab.system.cores import core_count

logger = logging.getLogger(__name__)


def specs_of(config: SweepConfig) -> list[str]:
    return list(dict.fromkeys(spec for trial in config.examples for spec in trial.trained_on + trial.held_out))


def load_specs(config: SweepConfig, specs: Iterable[str]) -> Corpus:
    settings, find = config.settings, find_each(config.settings.flags, config.examples[0].toolchain)
    if not (sources := {spec: find(spec) for spec in specs}):
        return {}
    with LocalPool(core_count(most=sum(map(len, sources.values()))), settings.pool.limits) as pool:
        groups = load_groups(list(sources.values()), pool)
        invoked = iter(with_invocations([program for group in groups for program in group], settings.invocations))
        corpus = {spec: list(islice(invoked, len(group))) for spec, group in zip(sources, groups, strict=True)}
        programs = programs_of(corpus, list(corpus))
        for reward in {trial.reward for trial in config.examples} - {rewards.INSTRUCTION_COUNT}:
            errors = (pool.run([Job(first_cost, program, Setup(reward=reward))])[0].error for program in programs)
            if (first := next(errors)) and all(errors):
                raise InputError(f"{programs[0].name}: {first}; choose another reward or program")
    return corpus


def load_corpus(config: SweepConfig, bundled: Corpus) -> Corpus:
    """Everything that can be wrong with the programs is found here, before Ray starts."""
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
    """A bundle only travels with the job that reads it, and whoever can submit a job can run code anyway."""
    corpus: Corpus = pickle.loads(gzip.decompress(path.read_bytes()))
    return corpus
