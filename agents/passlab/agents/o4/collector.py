"""The step `o4-samples`: plays episodes, and measures what passes do to the modules that they go through."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import Field, PositiveInt

from passlab.agents.agent import Arrays, Inheritance, Splits, Step
from passlab.agents.macros.episode import MACROS
from passlab.agents.selection import is_mostly_data, of_size
from passlab.compilers.episodes import Actions
from passlab.compilers.graphs import Graph, State
from passlab.compilers.jobs import Job
from passlab.compilers.modules import PassError
from passlab.compilers.passes import PASSES, REDUCING_PASSES, actions_of, names_of
from passlab.errors import InputError
from passlab.measure.scores import reward
from passlab.programs.program import Program

_EPISODES_PER_TABLE = 200
# A pass pays later if the module is smaller after the pass and this clean-up than after the clean-up alone.
_CLEAN_UP = actions_of(["-sroa", "-simplifycfg", "-instcombine", "-early-cse-memssa", "-simplifycfg"])


class SamplesConfig(Actions):
    episodes: PositiveInt = 1500
    """The number of episodes on the training programs together."""
    held_out_episodes: PositiveInt = 1
    """The number of episodes on each validation and test program."""
    steps: PositiveInt = 45
    modules: PositiveInt = 3
    """How many of an episode's modules are measured."""
    passes: PositiveInt | None = None
    """How many passes are measured on each module; all of `actions` if null."""
    focus: float = Field(8.0, gt=0)
    """How much likelier a random training episode is to take a pass that often helps. Test episodes are uniform."""
    later: bool = True
    """Whether to measure, outside the test split, what each pass gains once a clean-up has followed it."""
    instructions: tuple[int, int] = (40, 1500)
    """The sizes of program to train and validate on. Every test program is used."""


def _count_after_clean_up(state: State[Any], graph: Graph[Any]) -> int | None:
    with suppress(PassError):
        return graph.walk(_CLEAN_UP, state).instructions
    return None


def _measure(state: State[Any], actions: Sequence[int], later: bool, graph: Graph[Any]) -> dict[str, Any]:
    """A row of `samples.SCHEMA` for one module. A pass that fails gives no sample."""
    unoptimized = graph.start.instructions
    oz = graph.baseline()
    reward_at = partial(reward, unoptimized, oz)
    ir = graph.observe(state, "ir")
    counts = {}
    cleaned_counts = []
    for action in actions:
        with suppress(PassError):
            after = graph.step(state, action)
            counts[action] = after.instructions
            cleaned_counts.append(_count_after_clean_up(after, graph) if later else None)
    return {
        "sequence": names_of(state.sequence),
        "ir": ir,
        "features": state.features,
        "instructions": state.instructions,
        "unoptimized": unoptimized,
        "oz": oz,
        "cleaned": _count_after_clean_up(state, graph) if later else None,
        "passes": names_of(counts),
        "counts": list(counts.values()),
        "rewards": [reward_at(count) - reward_at(state.instructions) for count in counts.values()],
        "cleaned_counts": cleaned_counts,
    }


def _sample_episode(
    config: SamplesConfig, policy: Arrays | None, testing: bool, seed: str, graph: Graph[Any]
) -> list[dict[str, Any]]:
    """Plays one episode inside a sandbox, and measures some of its modules."""
    rng = random.Random(seed)
    if policy:
        from passlab.agents.o4.rollout import Rollout

        states = Rollout(policy).play(graph, config.steps, rng=rng)
    else:
        focus = 1 if testing else config.focus
        weights = [focus if PASSES[action] in REDUCING_PASSES else 1 for action in config.choices]
        states = [graph.start, *graph.trail(rng.choices(config.choices, weights, k=config.steps - 1))]
    if not config.passes:  # Measuring every pass again on an unchanged module would tell nothing new.
        states = list({state.node.key: state for state in states}.values())
    steps = sorted(rng.sample(range(len(states)), min(config.modules, len(states))))
    passes = min(config.passes or len(PASSES), len(config.choices))
    later = config.later and not testing
    return [_measure(states[step], sorted(rng.sample(config.choices, passes)), later, graph) for step in steps]


class Collector(Step[SamplesConfig]):
    """Episodes follow the pipeline's policy if it has one yet, and are random otherwise. An iteration makes a table."""

    Config = SamplesConfig

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        config = self.config
        self._policy = inheritance.weights.get("o4")
        if self._policy and MACROS in self._policy:
            raise InputError("o4-samples cannot follow a policy over macros: use the step teacher instead")
        self._episodes: list[tuple[str, Program]] = []
        for split, programs in splits.items():
            if split != "test":
                order = of_size((p for p in programs if not is_mostly_data(p)), config.instructions, split)
            elif self._policy:
                continue  # Test samples come from random episodes only.
            else:
                order = sorted(programs, key=lambda program: program.digest)
            random.Random(f"{self.seed} {len(inheritance.tables)}").shuffle(order)
            count = config.episodes if split == "train" else config.held_out_episodes * len(order)
            self._episodes += [(split, order[number % len(order)]) for number in range(count)]

    @property
    def finished(self) -> bool:
        return len(self.tables) * _EPISODES_PER_TABLE >= len(self._episodes)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        from passlab.agents.o4.samples import SCHEMA
        from passlab.agents.tables import to_parquet

        kind = "policy" if self._policy else "random"
        start = len(self.tables) * _EPISODES_PER_TABLE
        episodes = self._episodes[start : start + _EPISODES_PER_TABLE]
        sample = partial(_sample_episode, self.config, self._policy)
        outcomes = self.pool.run(
            [
                Job(partial(sample, split == "test", f"{self.seed} {kind} {number}"), program)
                for number, (split, program) in enumerate(episodes, start)
            ]
        )
        rows = [
            row | {"program": program.name, "split": split, "episode": kind}
            for (split, program), outcome in zip(episodes, outcomes, strict=True)
            for row in outcome.value or ()
        ]
        self.tables.append(to_parquet(rows, SCHEMA))
        return {
            "modules": len(rows),
            "samples": sum(len(row["passes"]) for row in rows),
            "failed_episodes": sum(bool(outcome.error) for outcome in outcomes),
        }

    def load_training_state(self, state: Arrays) -> None:
        """A checkpoint of version 0.3 has the tables here, as arrays, until its step has finished."""
        if state:
            self.tables = [state[str(number)].tobytes() for number in range(len(state))]
