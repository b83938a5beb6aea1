"""Hands what a pipeline's steps have made to the later ones."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from passlab.agents import storage
from passlab.agents.agent import Inheritance
from passlab.cluster.sweep_folder import SweepFolder
from passlab.errors import InputError
from passlab.experiments.sweeps.winners import best_of
from passlab.experiments.trials import checkpoints
from passlab.experiments.trials.summaries import TrialSummary
from passlab.experiments.trials.training import ARTIFACTS, read_tables
from passlab.tracking.models import RUN_REFERENCE, download_from_run

Inheritances = Mapping[int | None, Inheritance]
"""What each seed inherits. The entry under None is for any other seed."""


def _of_artifacts(folder: Path) -> Inheritance:
    weights, facts = storage.load(folder / storage.WEIGHTS)
    return Inheritance({facts["agent"]["name"]: weights}, read_tables(folder))


def from_runs(references: Iterable[str]) -> Inheritances:
    """What a config's `inherit` stands for: the work of earlier runs, given by id or as folders of artifacts."""
    inheritance = Inheritance()
    for reference in references:
        with tempfile.TemporaryDirectory() as folder:
            if os.path.isdir(reference):  # noqa: PTH112
                inheritance |= _of_artifacts(Path(reference))
            elif match := RUN_REFERENCE.fullmatch(reference):
                inheritance |= _of_artifacts(download_from_run(match[1], "", Path(folder)))
            else:
                raise InputError(f"inherit: '{reference}' is neither a run's id nor a folder of a run's artifacts")
    return {None: inheritance}


def hand_on(
    earlier: Inheritances, trials: Sequence[TrialSummary], metric: str, sweep_folder: SweepFolder
) -> Inheritances:
    """Adds a step's work. Each seed inherits from the best trial with that seed, or else from the best of all."""
    seeds = {trial.config.seed for trial in trials}
    bests = {seed: best_of((t for t in trials if t.config.seed == seed), metric) for seed in seeds}
    made = {}
    for trial in bests.values():
        with checkpoints.opened(sweep_folder, trial.key) as checkpoint:
            made[trial.key] = _of_artifacts(checkpoint[1] / ARTIFACTS) if checkpoint else Inheritance()
    overall = best_of(trials, metric)
    chosen = {seed: bests[seed] if seed in seeds else overall for seed in {*earlier, *seeds}}
    return {seed: earlier.get(trial.config.seed, earlier[None]) | made[trial.key] for seed, trial in chosen.items()}
