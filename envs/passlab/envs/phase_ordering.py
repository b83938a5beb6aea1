"""passlab/PhaseOrdering-v0: choose LLVM's passes, one step at a time."""

import copy
import dataclasses
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, GraphInstance
from numpy.typing import NDArray

from passlab.compilers import observations, views
from passlab.compilers.actions import ActionSequence
from passlab.compilers.episodes import Episode, Rules, split_names
from passlab.compilers.features import INSTRUCTIONS
from passlab.compilers.ir_graph import IrGraph
from passlab.compilers.jobs import Job, Outcome, Pool
from passlab.compilers.lazy_programs import LazyPrograms, entries_of
from passlab.compilers.rewards import RUN_TIME
from passlab.compilers.setups import SetupConfig
from passlab.compilers.toolchains import find_toolchain
from passlab.envs.loading import ProgramSpecs, listed, load, own_sandbox
from passlab.envs.pooled import Info, PooledEnv, PooledVectorEnv, Transition, Work
from passlab.envs.spaces import action_space, observation_space
from passlab.errors import InputError, PasslabError, unknown
from passlab.measure.scores import reward_scale
from passlab.programs.dataset import Source
from passlab.programs.program import DEFAULT_TOOLCHAIN, Program
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.metered_pool import MeteredPool
from passlab.sandbox.sandbox import Limits
from passlab.system.cores import core_count

_RESET_OPTIONS = ("program", "benchmark")
"""`benchmark` is CompilerGym's word for a program."""

logger = logging.getLogger(__name__)


def _handed_out(observation: Any) -> Any:
    """A graph's arrays are copied, since the environment keeps them for the steps that change nothing."""
    if isinstance(observation, IrGraph):
        return GraphInstance(*(array.copy() for array in observation))
    return observation


class PhaseOrderingEnv(PooledEnv):
    """The reward is the fall in cost, as a multiple of what -Oz achieves. docs/environment.md has the options.

    All of an episode's state is in this object, and a sandbox only caches. A fork is therefore a plain copy.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        programs: ProgramSpecs = "builtin-train",
        *,
        flags: Sequence[str] = (),
        invocation: Mapping[str, Any] | None = None,
        pool: Pool | None = None,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        # Stable-Baselines3 asks every environment for `rgb_array`, and `gymnasium.make` has already warned of that.
        self.render_mode = render_mode if render_mode in self.metadata["render_modes"] else None
        known = ["programs", "flags", "invocation", *Rules.model_fields, *SetupConfig.model_fields]
        for key in options.keys() - known:
            raise unknown("key", key, known)
        setup_options = {key: value for key, value in options.items() if key in SetupConfig.model_fields}
        for first in entries_of(listed(programs))[:1]:
            if isinstance(first, Program | Source):
                setup_options["toolchain"] = first.toolchain
        config = SetupConfig.parse(setup_options)
        rule_options = {key: value for key, value in options.items() if key not in SetupConfig.model_fields}
        self.rules = Rules.parse(rule_options, context=config.toolchain)
        name = self.rules.observation
        setup = config.prepare()._replace(exact=True)
        if isinstance(pool, MeteredPool):  # The pool is an agent's, whose steps must not miscompile.
            setup = pool.setup
        self._setup = setup._replace(skip=name not in observations.FROM_TEXT)
        self._toolchain = config.toolchain
        observations.check_offered(name, find_toolchain(config.toolchain, setup.sandbox))
        with ExitStack() as owned:
            pool = pool or own_sandbox(config.toolchain, owned)
            self.programs = load(programs, flags, invocation, pool, config.toolchain, owned)
            super().__init__(pool, owned.pop_all())
        self.action_space = action_space(self.rules)
        self.action_names = tuple(self.rules.table.names_of(self.rules.choices))
        """The name of each action of the action space."""
        self.observation_space = observation_space(self.rules)
        self.sequence: ActionSequence = ()
        self.best_sequence: ActionSequence = ()
        self.cpu_seconds = 0.0
        self.passes_run = 0
        self._from_sandbox = None if name in observations.VECTORS else name
        self._listed_actions = len(self.rules.table)
        self._usable: Sequence[int] = range(len(self.programs))
        """The places of the programs that have not been set aside."""
        self._episode: Episode | None = None

    @property
    def passes(self) -> list[str]:
        """The passes that have changed the module so far."""
        return self.rules.table.names_of(self.sequence)

    def fork(self) -> Self:
        """An independent environment at the same state. It shares the sandbox, which stays open until both close."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin._episode = self._episode and self._episode.copy()
        twin._np_random = self._np_random and copy.deepcopy(self._np_random)
        twin.action_space = copy.copy(self.action_space)
        twin.action_space._np_random = copy.deepcopy(self.action_space._np_random)
        self._lease.holders.add(twin)
        return twin

    def __copy__(self) -> Self:
        return self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.fork()

    def __getstate__(self) -> dict[str, Any]:
        """A pool cannot be pickled, so the copy will start a sandbox of its own."""
        state = {key: value for key, value in self.__dict__.items() if key not in ("pool", "_lease")}
        if self.spec:
            state["spec"] = dataclasses.replace(self.spec, kwargs=self.spec.kwargs | {"pool": None})
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        owned = ExitStack()
        super().__init__(own_sandbox(self._toolchain, owned), owned)
        if isinstance(self.programs, LazyPrograms):
            self.programs.pool = self.pool

    def observe(self, names: str | Sequence[str]) -> Any:
        """Any observation of the present state, without history or mask. A list of names gives a dict."""
        self._require_episode()
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            observations.check_offered(name, find_toolchain(self._toolchain, self._setup.sandbox))
        values = self._complete(self._observing(wanted))
        return values[names] if isinstance(names, str) else values

    def render(self) -> Any:
        return self.observe("ir") if self.render_mode else None

    def action_masks(self) -> NDArray[np.bool_]:
        """False for each action that is known to change nothing now, or that the rules hide, as MaskablePPO asks.

        One action at least is allowed. With `top_k`, only the step's first pass is restricted.
        """
        hidden = self._require_episode().hidden
        allowed = np.array([not self._idle >> choice & 1 for choice in self.rules.choices])
        allowed.put(list(hidden), False)
        if not allowed.any():
            allowed.fill(True)
        return np.concatenate([allowed, np.ones(len(allowed) * (self.rules.top_k - 1), bool)])

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        for key in options.keys() - _RESET_OPTIONS:
            raise unknown("option of reset", key, _RESET_OPTIONS)
        wanted = options.get("program", options.get("benchmark"))
        while True:
            place = self._choose(wanted)
            program = self.programs[place]
            outcome = self._charge((yield self._job(partial(views.begin, self._from_sandbox), program)))
            if outcome.value is not None:
                break
            if wanted is not None or len(self._usable) == 1:
                raise PasslabError(f"{program.name}: {outcome.error}")
            logger.warning("set %s aside: %s", program.name, outcome.error)
            self._usable = [other for other in self._usable if other != place]
        unoptimized, self._oz, view = outcome.value
        self.program = program
        self._move_to(view)
        self._scale = reward_scale(unoptimized, self._oz, noisy=self._setup.reward == RUN_TIME)
        self.best_sequence = self.sequence
        self._episode = Episode(self.rules, self._cost)
        return self._observation(self._episode), self._info.copy()

    def stepping(self, action: Any) -> Work[Transition]:
        episode = self._require_episode()
        actions, passes = self._parse(action)
        cost_before = self._cost
        features_before = self._features
        error = ""
        if not all(self._idle >> each & 1 for each in passes):
            task = partial(views.advance, self._from_sandbox, self.sequence, passes)
            outcome = self._charge((yield self._job(task, self.program)))
            error = outcome.error
            if outcome.value:
                self._move_to(outcome.value)
            elif not error:
                self._idle |= sum(1 << each for each in set(passes) if each < self._listed_actions)
        if episode.record(actions, self._cost, changed=self._features != features_before):
            self.best_sequence = self.sequence
        observation = self._observation(episode)
        if error:
            return observation, 0.0, True, False, self._info | {"error": error}
        if self.rules.log_reward:
            reward = math.log(max(cost_before, 1) / max(self._cost, 1))
        else:
            reward = (cost_before - self._cost) / self._scale
        return observation, reward, episode.terminated, episode.truncated, self._info.copy()

    def _observing(self, names: Sequence[str]) -> Work[dict[str, Any]]:
        features = np.frombuffer(self._features, np.int32)
        values = {name: observations.VECTORS[name](features) for name in names if name in observations.VECTORS}
        if others := [name for name in names if name not in values]:
            job = self._job(partial(views.observe, others, self.sequence), self.program)
            if not set(others).isdisjoint(observations.FROM_TEXT):
                job = job._replace(setup=job.setup._replace(skip=False))
            values.update(zip(others, self._charge((yield job)).unwrap(), strict=True))
        return {name: _handed_out(values[name]) for name in names}

    def _require_episode(self) -> Episode:
        if self._episode is None:
            raise ResetNeeded("call reset() first")
        return self._episode

    def _choose(self, wanted: int | str | None) -> int:
        """The place of the program that is wanted, or of one that is drawn at random."""
        if wanted is None:
            return self._usable[int(self.np_random.integers(len(self._usable)))]
        if isinstance(wanted, int | np.integer):
            if not -len(self.programs) <= wanted < len(self.programs):
                raise InputError(f"there is no program {wanted}: they are numbered 0 to {len(self.programs) - 1}")
            return int(wanted)
        entries = entries_of(self.programs)
        for place, entry in enumerate(entries):
            if str(wanted) in (entry.name, entry.uri):
                if self.programs[place].uri != entry.uri:
                    raise InputError(f"{entry.name} could not be loaded, and was skipped: choose another program")
                return place
        raise unknown("program", str(wanted), (entry.name for entry in entries))

    def _parse(self, action: Any) -> tuple[Sequence[int], ActionSequence]:
        """A step's actions as the action space numbers them, and as the toolchain does.

        A name may be any of the toolchain's, such as a whole pipeline. The first list leaves out what it cannot number.
        """
        choices = self.rules.choices
        if isinstance(action, np.ndarray | np.generic):
            action = action.ravel().tolist() if action.ndim else action.item()
        if type(action) is int and 0 <= action < len(choices):
            return (action,), (choices[action],)
        table = self.rules.table
        if isinstance(action, str):
            action = split_names(action, table)
        passes = []
        for each in action if isinstance(action, Sequence) else np.ravel(action).tolist():
            if isinstance(each, str):
                passes.append(table.number(each))
            elif (type(each) is int or isinstance(each, np.integer)) and 0 <= each < len(choices):
                passes.append(choices[each])
            else:
                raise InputError(f"the action {each!r} is not in {self.action_space}, nor the name of a pass")
        return [choices.index(number) for number in passes if number in choices], tuple(passes)

    def _job[T](self, task: Callable[..., T], program: Program) -> Job[T]:
        return Job(task, program, self._setup, 1.0, self.lane)

    def _charge[T](self, outcome: Outcome[T]) -> Outcome[T]:
        self.cpu_seconds += outcome.cpu_seconds
        self.passes_run += outcome.passes
        return outcome

    def _move_to(self, view: views.View) -> None:
        self.sequence, self._cost, self._features, seen, fault, self._idle = view
        features = np.frombuffer(self._features, np.int32)
        self._seen: Any = seen if self._from_sandbox else observations.VECTORS[self.rules.observation](features)
        self._info = {
            "program": self.program.name,
            "instructions": features.item(INSTRUCTIONS),
            "cost": self._cost,
            "oz": self._oz,
        }
        if fault:
            self._info["miscompiled"] = fault

    def _observation(self, episode: Episode) -> Any:
        if isinstance(self.observation_space, Box):
            return episode.extend(self._seen)
        observation = _handed_out(self._seen)
        return (observation, episode.extras.copy()) if len(episode.extras) else observation


def make_vector_env(
    num_envs: int = 1,
    programs: ProgramSpecs = "builtin-train",
    *,
    flags: Sequence[str] = (),
    invocation: Mapping[str, Any] | None = None,
    pool: Pool | None = None,
    **options: Any,
) -> PooledVectorEnv:
    """The environment's vector entry point. Without a `pool`, it starts a sandbox for each core."""
    with ExitStack() as owned:
        toolchain = options.get("toolchain", DEFAULT_TOOLCHAIN)
        pool = pool or owned.enter_context(LocalPool(core_count(most=num_envs), Limits(toolchains=(toolchain,))))
        loaded = load(programs, flags, invocation, pool, toolchain, owned)
        envs = [PhaseOrderingEnv(loaded, pool=pool, **options) for _ in range(num_envs)]
        return PooledVectorEnv(envs, owned.pop_all())
