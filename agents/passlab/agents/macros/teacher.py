"""The step `teacher`: plays episodes, and at some of their modules searches one step ahead with every macro.

The first time, episodes follow the fixed order. Once the pipeline has an `imitation` policy they follow that, so the
next policy learns on the states that its own mistakes lead to. This is DAgger (Ross, Gordon and Bagnell, 2011).
"""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from passlab.agents.agent import Arrays, Inheritance, Splits, Step
from passlab.agents.macros.episode import MACROS, Library, MacroEpisode, run_macro
from passlab.agents.macros.policy import IMITATION, hidden_layers, macro_scores
from passlab.agents.selection import varied
from passlab.compilers.graphs import Graph
from passlab.compilers.jobs import Job
from passlab.programs.program import Program
from passlab.settings import Settings

_EPISODES_PER_TABLE = 100


class TeacherConfig(Settings):
    episodes: PositiveInt = 500
    """The number of episodes on the training programs together."""
    held_out_episodes: int = Field(100, ge=0)
    """The most episodes on the validation programs together."""
    modules: PositiveInt = 6
    """How many of an episode's modules are searched from."""
    exploration: float = Field(0.1, ge=0, le=1)
    """The chance that a step takes a random macro."""
    instructions: tuple[int, int] = (200, 2000)
    """The sizes of program to use."""


def _play(config: TeacherConfig, weights: Arrays, rng: random.Random, graph: Graph[Any]) -> list[dict[str, Any]]:
    """The episode before each step that is a choice. `weights` are those of the fixed order or of a policy."""
    episode = MacroEpisode.begin(Library.from_weights(weights), graph)
    steps = []
    while not episode.is_over:
        steps.append({"state": episode.state(graph), "history": episode.history(), "lowest": episode.lowest_cost})
        if rng.random() < config.exploration:
            choice = rng.choice(np.flatnonzero(episode.allowed).tolist())
        elif hidden_layers(weights):
            choice = episode.best_allowed(macro_scores(weights, episode))
        else:
            choice = episode.library.order[episode.steps]
        episode.take(choice, graph)
    return [step | {"final": episode.lowest_cost} for step in steps]


def _teach(config: TeacherConfig, weights: Arrays, seed: str, graph: Graph[Any]) -> list[dict[str, Any]]:
    """Rows of `lessons.SCHEMA` for one episode. This runs inside sandboxes."""
    rng = random.Random(seed)
    macros = Library.from_weights(weights).macros
    steps_at: dict[bytes, list[dict[str, Any]]] = {}
    for step in _play(config, weights, rng, graph):
        steps_at.setdefault(step["state"].features.tobytes(), []).append(step)
    modules = list(steps_at.values())
    rows = []
    for number in sorted(rng.sample(range(len(modules)), min(config.modules, len(modules)))):
        steps = modules[number]
        state = steps[0]["state"]
        rows.append(
            {
                "ir": graph.observe(state, "ir"),
                "features": state.features,
                "cost": graph.cost(state),
                "unoptimized": graph.unoptimized(),
                "oz": graph.baseline(),
                "lowest": steps[0]["lowest"],
                "final": steps[0]["final"],
                "histories": [step["history"] for step in steps],
                "costs": [graph.cost(run_macro(graph, state, macro)[0]) for macro in macros],
            }
        )
    return rows


class Teacher(Step[TeacherConfig]):
    """An iteration makes a table. A later round goes on through the programs from where the earlier ones stopped."""

    Config = TeacherConfig
    builds_on = (MACROS,)
    stands_in_for = ("o4-samples",)

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        config = self.config
        self._player = inheritance.weights.get(IMITATION) or inheritance.of(MACROS)
        self._first_episode = len(inheritance.tables) * _EPISODES_PER_TABLE
        programs = varied(splits["train"], config.instructions)
        numbers = range(self._first_episode, self._first_episode + config.episodes)
        self._episodes = [("train", programs[number % len(programs)]) for number in numbers]
        if config.held_out_episodes and "validation" in splits:
            held_out = varied(splits["validation"], config.instructions, "validation")
            self._episodes += [("validation", program) for program in held_out[: config.held_out_episodes]]

    @property
    def finished(self) -> bool:
        return len(self.tables) * _EPISODES_PER_TABLE >= len(self._episodes)

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        from passlab.agents.macros.lessons import SCHEMA
        from passlab.agents.tables import to_parquet

        start = len(self.tables) * _EPISODES_PER_TABLE
        episodes = self._episodes[start : start + _EPISODES_PER_TABLE]
        outcomes = self.pool.run(
            [
                Job(partial(_teach, self.config, self._player, f"{self.seed} {number}"), program)
                for number, (_, program) in enumerate(episodes, self._first_episode + start)
            ]
        )
        rows = [
            row | {"program": program.name, "split": split}
            for (split, program), outcome in zip(episodes, outcomes, strict=True)
            for row in outcome.value or ()
        ]
        self.tables.append(to_parquet(rows, SCHEMA))
        return {"modules": len(rows), "failed_episodes": sum(bool(outcome.error) for outcome in outcomes)}
