"""The step `probes`: clusters the training programs, and searches for one probe that shrinks each cluster."""

import random
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from passlab.agents.agent import Arrays, Inheritance, Splits, Step
from passlab.agents.embeddings.spectra import PROBES
from passlab.agents.search.breeder import MAX_LENGTH, Breeder
from passlab.agents.search.island import EXPLORATION, GREED
from passlab.agents.search.knowledge import Knowledge, describe, pack, unpack
from passlab.agents.search.panel import compete
from passlab.agents.selection import of_size
from passlab.compilers.actions import ActionSequence
from passlab.compilers.episodes import Actions
from passlab.compilers.features import AUTOPHASE
from passlab.compilers.jobs import Job
from passlab.compilers.passes import PASSES, REDUCING_PASSES, names_of
from passlab.compilers.toolchains import find_toolchain
from passlab.compilers.views import first_features
from passlab.errors import InputError
from passlab.programs.program import Program

_PROGRAMS_CLUSTERED = 2000


class ProbesConfig(Actions):
    actions: tuple[str, ...] = REDUCING_PASSES
    probes: PositiveInt = 48
    lengths: tuple[int, ...] = Field((20, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3), min_length=1)
    """The numbers of passes in the first probes. The list is repeated for the later ones."""
    distinct: bool = True
    """Whether a probe of the shortest length avoids the passes that earlier ones use most. Otherwise every search
    ends at much the same sequence, and a program reacts to all of them alike."""
    members: PositiveInt = 8
    """How many of a cluster's programs its probe is searched on."""
    population: int = Field(16, ge=2)
    generations: PositiveInt = 8
    instructions: tuple[int, int] = (60, 800)
    """The sizes of program to search on."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(2 <= length <= MAX_LENGTH for length in self.lengths):
            raise ValueError(f"lengths: a probe has 2 to {MAX_LENGTH} passes; a single one would compute the label")
        return self


def _pairs_in(probe: ActionSequence) -> set[tuple[int, int]]:
    return set(combinations(sorted(set(probe)), 2))


class ProbeSearch(Step[ProbesConfig]):
    """Each iteration breeds the probe of one cluster, from the largest cluster to the smallest."""

    Config = ProbesConfig

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from sklearn.cluster import KMeans

        config = self.config
        programs = of_size(splits["train"], config.instructions)[:_PROGRAMS_CLUSTERED]
        if len(programs) < config.probes:
            low, high = config.instructions
            raise InputError(
                f"{config.probes} probes need as many training programs of {low} to {high} instructions, "
                f"and there are {len(programs)}: lower agent.probes, or change agent.instructions"
            )
        outcomes = self.pool.run([Job(first_features, program) for program in programs])
        k_means = KMeans(config.probes, random_state=self.seed)
        distances = k_means.fit_transform(np.array([describe(outcome.unwrap())[AUTOPHASE] for outcome in outcomes]))
        largest_first = np.argsort(-np.bincount(k_means.labels_, minlength=config.probes), kind="stable")
        nearest = distances.argsort(axis=0)[: config.members]
        self._clusters = [[programs[row] for row in nearest[:, cluster]] for cluster in largest_first]
        self._knowledge = Knowledge.shipped(find_toolchain())
        self._probes: list[ActionSequence] = []

    @property
    def finished(self) -> bool:
        return len(self._probes) == self.config.probes

    def _make_breeder(self, rivals: Sequence[ActionSequence] | None, rng: random.Random) -> Breeder:
        """A breeder that draws passes as the search does, but avoids the passes of the last few rival probes."""
        config = self.config
        allowed = np.isin(np.arange(len(PASSES)), config.choices)
        if rivals is not None:
            avoided = set().union(*rivals[-rng.randint(2, 5) :])
            if len(avoided) < len(config.choices):
                allowed[list(avoided)] = False
        transitions = np.diff(self._knowledge.transitions(EXPLORATION, config.table), prepend=0)
        return Breeder(((transitions + 1e-9) * allowed).cumsum(axis=1), rng)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        config = self.config
        number = len(self._probes)
        length = config.lengths[number % len(config.lengths)]
        rng = random.Random(f"{self.seed} {number}")
        rivals = None  # The earlier probes that this one must differ from.
        if config.distinct and length == min(config.lengths):
            rivals = [probe for probe in self._probes if len(probe) == length]
        rival_pairs = set().union(*map(_pairs_in, rivals or ()))
        breeder = self._make_breeder(rivals, rng)
        scores: dict[ActionSequence, float] = {}
        children = [breeder.walk((), length) for _ in range(2 * config.population)]
        for _ in range(config.generations):
            untried = [child for child in dict.fromkeys(children) if child not in scores]
            savings, _ = compete(self.pool, untried, self._clusters[number], whole=True)
            for child, saving in zip(untried, savings.mean(axis=1), strict=True):
                scores[child] = saving - len(rival_pairs & _pairs_in(child))
            best = sorted(scores, key=scores.__getitem__, reverse=True)[: config.population]
            bred = (breeder.breed(best[int(len(best) * rng.random() ** GREED)], best) for _ in best)
            children = [(child + breeder.walk(child, length))[:length] for child in bred]
        self._probes.append(best[0])
        return {"saving": scores[best[0]]}

    def weights(self) -> Arrays:
        return {PROBES: pack(self._probes)}

    def load_weights(self, weights: Arrays) -> None:
        self._probes = list(unpack(weights[PROBES]))

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        (folder / "probes.txt").write_text("".join(" ".join(names_of(probe)) + "\n" for probe in self._probes))
