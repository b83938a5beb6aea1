"""Episodes of macros as an environment, for the agents that train on RLlib."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from passlab.agents.macros.episode import RETURN_SCALE, Library, MacroEpisode, gain
from passlab.compilers.jobs import Job, Pool
from passlab.envs.pooled import Info, PooledEnv, Transition, Work
from passlab.errors import PasslabError
from passlab.programs.program import Program

_MOST_TRIES = 20
"""How many programs in a row may fail to open before a reset gives up."""


class MacroEnv(PooledEnv):
    """A reset takes the general clean-up, so an episode's return is what its best prefix gains beyond that."""

    def __init__(self, library: Library, programs: Sequence[Program], pool: Pool) -> None:
        super().__init__(pool, ExitStack())
        self.action_space = Discrete(len(library.macros))
        self.observation_space = Box(-np.inf, np.inf, (library.observation_size,), np.float32)
        self._library = library
        self._programs = programs

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        for _ in range(_MOST_TRIES):
            self._program = self._programs[int(self.np_random.integers(len(self._programs)))]
            outcome = yield Job(partial(MacroEpisode.begin, self._library), self._program)
            if outcome.value:
                self._episode: MacroEpisode = outcome.value
                return self._episode.observe(), {}
        raise PasslabError(f"{self._program.name}: {outcome.error}")

    def stepping(self, action: Any) -> Work[Transition]:
        outcome = yield Job(partial(self._episode.take, int(action)), self._program)
        if outcome.value is None:
            return self._episode.observe(), 0.0, True, False, {"error": outcome.error}
        reward = RETURN_SCALE * gain(self._episode.lowest_cost, outcome.value.lowest_cost)
        self._episode = outcome.value
        return self._episode.observe(), reward, self._episode.is_over, False, {}
