"""Loads the programs that a sweep names, and bundles them for a cluster that cannot see this machine's files."""

import gzip
import logging
import pickle
from collections.abc import Iterable, Sequence
from pathlib import Path

from passlab.agents import registry
from passlab.compilers import rewards
from passlab.compilers.jobs import Job, Pool, Setup
from passlab.compilers.lazy_programs import LazyPrograms, is_large, loaded_of
from passlab.compilers.loading import load_groups
from passlab.compilers.views import first_cost
from passlab.errors import InputError
from passlab.experiments.configs.sweep import SweepConfig
from passlab.experiments.trials.corpus import Corpus
from passlab.programs.invocations import invoked, read_invocations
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


def _draws_programs(config: SweepConfig) -> bool:
    """Whether every agent of the sweep takes only the training programs that it draws."""
    agents = (trial.agent_of(stage) for trial in config.examples for stage in range(len(trial.stages)))
    return all(registry.find(agent.name).draws_programs(agent.config) for agent in agents)


def load_specs(config: SweepConfig, specs: Iterable[str], whole: bool) -> Corpus:
    """Unless `whole`, only a sample is loaded of a large folder that is trained on and not held out."""
    find = find_each(config.settings.flags, config.examples[0].toolchain)
    sources = {spec: find(spec) for spec in specs}
    if not sources:
        return {}
    held_out = {spec for trial in config.examples for spec in trial.held_out}
    small = {spec: group for spec, group in sources.items() if spec in held_out or not is_large(group)}
    invocations = read_invocations(config.settings.invocations)
    corpus: dict[str, Sequence[Program]] = {}
    with LocalPool(limits=config.limits, expected_jobs=sum(map(len, sources.values()))) as pool:
        loaded = dict(zip(small, load_groups(list(small.values()), pool), strict=True))
        for spec, group in sources.items():
            if spec in loaded:
                corpus[spec] = [invoked(program, invocations) for program in loaded[spec]]
                continue
            corpus[spec] = lazy = LazyPrograms(group, invocations, pool)
            lazy.identify()
            if whole:
                lazy.load_all()
            else:  # so that the check for programs that are both trained on and held out sees them
                lazy.load_copies_of([source for other in held_out & small.keys() for source in small[other]])
        for reward in {trial.reward for trial in config.examples} - {rewards.INSTRUCTION_COUNT}:
            _check_reward(reward, [program for group in corpus.values() for program in loaded_of(group)], pool)
    return corpus


def _warn_of_overlap(config: SweepConfig, corpus: Corpus) -> None:
    for trained_on, held_out in dict.fromkeys((trial.trained_on, trial.held_out) for trial in config.examples):
        digests = {program.digest for spec in trained_on for program in loaded_of(corpus[spec])}
        for program in (program for spec in held_out for program in corpus[spec]):
            if program.digest in digests:
                logger.warning("%s is both trained on and held out, so the held-out score is too good", program.name)
                return


def load_corpus(config: SweepConfig, bundled: Corpus, *, pool_sees_files: bool, lists: bool) -> Corpus:
    """All of a sweep's programs, beyond the `bundled` ones. With `lists`, none of them are `LazyPrograms`."""
    whole = lists or not (pool_sees_files and _draws_programs(config))
    corpus = {**bundled, **load_specs(config, (spec for spec in specs_of(config) if spec not in bundled), whole)}
    for trial in config.examples:
        trial.prepare()
    _warn_of_overlap(config, corpus)
    return {spec: loaded_of(group) for spec, group in corpus.items()} if lists else corpus


def write_bundle(path: Path, corpus: Corpus) -> None:
    path.write_bytes(gzip.compress(pickle.dumps(corpus), 1))


def read_bundle(path: Path) -> Corpus:
    """Unpickling is safe here: a bundle travels with its own job, and whoever can submit one can run code anyway."""
    corpus: Corpus = pickle.loads(gzip.decompress(path.read_bytes()))
    return corpus
