"""passlab/PhaseOrdering-v0: choose LLVM's passes, one step at a time."""

import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from passlab.compilers import observations
from passlab.compilers.actions import ActionSequence
from passlab.compilers.episodes import Episode, Rules
from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.jobs import Job, Outcome, Pool, T
from passlab.compilers.loading import load_groups
from passlab.compilers.rewards import RUN_TIME
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import find_toolchain
from passlab.compilers.views import View, begin, view
from passlab.envs.pooled import Info, PooledEnv, PooledVectorEnv, Transition, Work
from passlab.errors import InputError, PasslabError, unknown
from passlab.measure.scores import reward_scale
from passlab.programs.invocations import InvocationConfig, with_invocations
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.programs.sources import ProgramName, find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.system.cores import core_count

ProgramSpec = ProgramName | Program

_PROGRAMS_WORTH_A_SANDBOX = 200
_RESET_OPTIONS = ("program", "benchmark")
"""The second is CompilerGym's word for the first."""

logger = logging.getLogger(__name__)


class Unbounded(spaces.Space[Any]):
    """IR text and graphs, which Gymnasium's own spaces would have to bound."""

    def contains(self, x: Any) -> bool:
        return x is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unbounded)


def observation_space(rules: Rules) -> spaces.Space[Any]:
    if observations.probed(rules.observation):
        return spaces.Box(-np.inf, np.inf, (rules.observation_size,), np.float32)
    if rules.observation not in observations.VECTORS:
        return Unbounded()
    dtype = np.float32 if rules.history or rules.mask else observations.VECTORS[rules.observation].dtype
    return spaces.Box(0, np.iinfo(np.int32).max, (rules.observation_size,), dtype)


def _listed(programs: ProgramSpec | Sequence[ProgramSpec]) -> Sequence[ProgramSpec]:
    return [programs] if isinstance(programs, str | os.PathLike | Program) else programs


def _load(
    programs: ProgramSpec | Sequence[ProgramSpec], flags: Sequence[str], pool: Pool, toolchain: str
) -> list[Program]:
    specs = _listed(programs)
    loaded = [spec for spec in specs if isinstance(spec, Program)]
    if loaded and len(loaded) == len(specs):
        return loaded
    sources = find_sources([spec for spec in specs if not isinstance(spec, Program)], flags, toolchain)
    cores = core_count(most=math.ceil(len(sources) / _PROGRAMS_WORTH_A_SANDBOX))
    # A cluster cannot see this machine's files.
    suits = isinstance(pool, Sandbox | LocalPool) and pool.size >= cores
    with nullcontext(pool) if suits else LocalPool(cores) as local:
        return loaded + load_groups([sources], local)[0]


class PhaseOrderingEnv(PooledEnv):
    """The reward is the fall in cost, as a multiple of what -Oz achieves. docs/environment.md has the options."""

    def __init__(
        self,
        programs: ProgramSpec | Sequence[ProgramSpec] = "builtin-train",
        *,
        flags: Sequence[str] = (),
        invocation: Mapping[str, Any] | None = None,
        pool: Pool | None = None,
        **options: Any,
    ) -> None:
        setup_options = {key: value for key, value in options.items() if key in SetupConfig.model_fields}
        for first in _listed(programs)[:1]:
            if isinstance(first, Program):
                setup_options["toolchain"] = first.toolchain
        config = SetupConfig.parse(setup_options)
        rule_options = {key: value for key, value in options.items() if key not in SetupConfig.model_fields}
        self.rules = Rules.parse(rule_options, context=config.toolchain)
        name = self.rules.observation
        self._is_vector = observations.size_of(name) is not None
        self._extra = None if name in observations.VECTORS else name
        # Skipping passes loses the names of values, which show in anything made from IR text.
        self._setup = config.prepare()._replace(skip=self._is_vector, exact=True)
        if isinstance(pool, MeteredPool):  # an agent's, whose steps must not miscompile
            self._setup = pool.setup._replace(skip=self._is_vector)
        self._toolchain = find_toolchain(config.toolchain, self._setup.sandbox)
        observations.check_offered(name, self._toolchain)
        with ExitStack() as owned:
            pool = pool or owned.enter_context(Sandbox(Limits(toolchains=(config.toolchain,))))
            self.programs = _load(programs, flags, pool, config.toolchain)
            if invocation is not None:
                self.programs = with_invocations(self.programs, {"*": InvocationConfig.parse(invocation)})
            super().__init__(pool, owned.pop_all())
        choices = len(self.rules.choices)
        k = self.rules.top_k
        self.action_space = spaces.Discrete(choices) if k == 1 else spaces.MultiDiscrete([choices] * k)
        self.observation_space = observation_space(self.rules)
        self._episode: Episode | None = None
        self._usable = self.programs
        self.sequence: ActionSequence = ()
        self.best_sequence: ActionSequence = ()
        self.cpu_seconds = 0.0
        self.passes_run = 0

    @property
    def passes(self) -> list[str]:
        """The passes that have changed the module so far."""
        return self._toolchain.actions.names_of(self.sequence)

    def _choose(self, wanted: int | str | None) -> Program:
        if wanted is None:
            return self._usable[int(self.np_random.integers(len(self._usable)))]
        if not isinstance(wanted, str):
            return self.programs[wanted]
        for program in self.programs:
            if wanted in (program.name, program.uri):
                return program
        raise unknown("program", wanted, (program.name for program in self.programs))

    def _request(self, task: Callable[..., T]) -> Work[Outcome[T]]:
        outcome = yield Job(task, self.program, self._setup)
        self.cpu_seconds += outcome.cpu_seconds
        self.passes_run += outcome.passes
        return outcome

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        for key in options.keys() - _RESET_OPTIONS:
            raise unknown("option of reset", key, _RESET_OPTIONS)
        wanted = options.get("program", options.get("benchmark"))
        while True:
            self.program = self._choose(wanted)
            outcome = yield from self._request(partial(begin, self._extra))
            if outcome.value is not None:
                break
            if wanted is not None or len(self._usable) == 1:
                raise PasslabError(f"{self.program.name}: {outcome.error}")
            logger.warning("set %s aside: %s", self.program.name, outcome.error)
            self._usable = [program for program in self._usable if program is not self.program]
        first, self._oz, (self.sequence, self._cost, self._features, self._seen, self._fault, self._idle) = (
            outcome.value
        )
        self._scale = reward_scale(first, self._oz, noisy=self._setup.reward == RUN_TIME)
        self.best_sequence = self.sequence
        self._episode = episode = Episode(self.rules, self._cost)
        return self._look(episode)

    def stepping(self, action: Any) -> Work[Transition]:
        episode = self._episode
        choices = self.rules.choices
        if episode is None:
            raise ResetNeeded("call reset() before step()")
        actions = [action] if type(action) is int else np.ravel(action).tolist()
        if len(actions) != self.rules.top_k or not all(type(a) is int and 0 <= a < len(choices) for a in actions):
            raise InputError(f"the action {action!r} is not in {self.action_space}")
        outcome: Outcome[View] = Outcome(None)
        passes = tuple(choices[a] for a in actions)
        if not all(self._idle >> action & 1 for action in passes):
            outcome = yield from self._request(partial(view, self._extra, self.sequence + passes))
        before = self._cost
        features = self._features
        if outcome.value is not None:
            self.sequence, self._cost, self._features, self._seen, self._fault, self._idle = outcome.value
        if episode.record(actions, self._cost, changed=self._features != features):
            self.best_sequence = self.sequence
        observation, info = self._look(episode)
        if outcome.error:
            return observation, 0.0, True, False, info | {"error": outcome.error}
        if self.rules.log_reward:
            reward = math.log(max(before, 1) / max(self._cost, 1))
        else:
            reward = (before - self._cost) / self._scale
        return observation, reward, episode.terminated, episode.truncated, info

    def _look(self, episode: Episode) -> tuple[Any, Info]:
        features = np.frombuffer(self._features, np.int32)
        info = {
            "program": self.program.name,
            "instructions": features.item(INSTRUCTIONS),
            "cost": self._cost,
            "oz": self._oz,
        }
        if self._fault:
            info["miscompiled"] = self._fault
        seen: Any = self._seen
        return episode.observe(features, seen) if self._is_vector else seen, info


def make_vector_env(
    num_envs: int = 1,
    programs: ProgramSpec | Sequence[ProgramSpec] = "builtin-train",
    *,
    flags: Sequence[str] = (),
    pool: Pool | None = None,
    **options: Any,
) -> PooledVectorEnv:
    """Without a `pool`, it starts a sandbox for each core."""
    with ExitStack() as owned:
        toolchain = options.get("toolchain", DEFAULT_TOOLCHAIN)
        pool = pool or owned.enter_context(LocalPool(core_count(most=num_envs), Limits(toolchains=(toolchain,))))
        loaded = _load(programs, flags, pool, toolchain)
        envs = [PhaseOrderingEnv(loaded, pool=pool, **options) for _ in range(num_envs)]
        return PooledVectorEnv(envs, owned.pop_all())
