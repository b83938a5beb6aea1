"""passlab/Sorting-v0: write a sort as a list of conditional swaps. The last action is `done`."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.jobs import Job, Pool
from passlab.envs.pooled import Info, Transition, Work
from passlab.envs.synthesis.base import Episodes, Memory, SynthesisEnv, vectorise
from passlab.envs.synthesis.tasks import SortingConfig
from passlab.synthesis.networks import networks
from passlab.synthesis.networks.execution import runnable, try_sort
from passlab.synthesis.networks.networks import Arrays, Network, Swap

# The curriculum doubles the test cases once this share of the latest episodes have passed them.
_PASS_RATE = 0.85
_LATEST_EPISODES = 40
_REWARD_IF_CORRECT = 1.4
_REWARD_PER_SHARE_SORTED = 0.5
_PENALTY_PER_SWAP = 0.02
_LENGTH_BONUS = 0.8
_PATTERN_BONUS = 0.3
_UNFINISHED_FACTOR = 0.5
"""Scales the reward of an episode that runs out of steps. Otherwise a policy would have little reason to stop."""
_MOST_PATTERNS = 16
_MOST_REMEMBERED_RUNS = 20_000
_TIMED_ROWS = 4000


@functools.cache
def _test_cases(tests: str, inputs: int) -> Arrays:
    return networks.all_permutations(inputs) if tests == "permutations" else networks.all_arrays((0, 1), inputs)


def latency_reward(baseline: float, latency: float) -> float:
    """The paper's R_latency."""
    return min(2.0, max(-0.2, 4 * (baseline - latency) / baseline))


class SortingEnv(SynthesisEnv):
    """The agent sees what share of the test cases each swap would change, and how long its program is.

    The memory holds the curriculum's number of test cases, and the patterns: the shortest correct programs so far.
    """

    def __init__(
        self, *, pool: Pool | None = None, memory: Memory | None = None, render_mode: object = None, **options: Any
    ) -> None:
        self.config = config = SortingConfig.parse(options)
        self._swaps = networks.swaps(config.inputs)
        self._firsts, self._seconds = np.array(self._swaps).T
        self._cases = _test_cases(config.tests, config.inputs)
        super().__init__(config, len(self._swaps) + 1, len(self._swaps) + 1, pool, memory)
        self.memory.setdefault("cases", 1 if config.curriculum else len(self._cases))
        self.memory.setdefault("recent", [])
        self.memory.setdefault("patterns", [])
        self.memory.setdefault("runs", {})

    @classmethod
    def assess(cls, play: Episodes, thorough: bool) -> tuple[dict[str, float], list[str]]:
        metrics, programs = super().assess(play, thorough)
        latency = metrics.pop("latency")
        return metrics | ({"latency_ns": latency} if latency else {}), programs

    def _pattern_chances(self) -> NDArray[np.float64]:
        """Shares `pattern_bias` among the actions that come next in the patterns which start like this program."""
        counts = np.zeros(len(self._swaps) + 1)
        program = [list(swap) for swap in self._network]
        for pattern in self.memory["patterns"] if self.config.pattern_bias else ():
            if pattern[: len(program)] == program:
                rest = pattern[len(program) :]
                counts[self._swaps.index(tuple(rest[0])) if rest else -1] += 1
        return self.config.pattern_bias * counts / max(1.0, float(counts.sum()))

    def _observe(self) -> NDArray[np.float32]:
        disorder = (self._rows[:, self._firsts] > self._rows[:, self._seconds]).mean(axis=0)
        length = len(self._network)
        if self.config.prune:
            allowed = np.append(disorder > 0, not disorder.any())
        else:  # A shorter program leaves some value unconnected to the others, so it cannot be done.
            allowed = np.append(np.ones(len(disorder)), length >= self.config.inputs - 1)
        features = np.append(np.sqrt(disorder), length / self.config.max_steps)
        return self.observation(features, allowed, self._pattern_chances())

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        self._network: list[Swap] = []
        self._rows = np.array(self._cases[: self.memory["cases"]], order="F")
        return self._observe(), {}
        yield

    def stepping(self, action: Any) -> Work[Transition]:
        chosen = self.checked(action)
        done = chosen == len(self._swaps)
        if not done:
            self._network.append(self._swaps[chosen])
            networks.apply(self._swaps[chosen], self._rows)
        if not done and len(self._network) < self.config.max_steps:
            return self._observe(), 0.0, False, False, {}
        network = Network(self.config.inputs, tuple(self._network))
        cases = len(self._rows)
        correct, latency = yield from self._run(network, cases)
        reward = self._reward(correct / cases, latency, complete=cases == len(self._cases))
        if not done:
            reward *= _UNFINISHED_FACTOR
        self._follow_curriculum(cases, correct == cases)
        self.memory["episodes"] += 1
        info = {
            "program": network.to_ir(),
            "comparators": len(self._network),
            "success": correct / cases,
            "latency": latency,
        }
        return self._observe(), reward, True, False, info

    def _run(self, network: Network, cases: int) -> Work[tuple[int, float]]:
        """The cases that it sorts, and its nanoseconds for one array. A program is only run the first time."""
        runs = self.memory["runs"]
        key = f"{cases} {self._network}"
        if key not in runs:
            timed_rows = _TIMED_ROWS if self.config.reward == "fast" else 0
            task = functools.partial(try_sort, runnable(network), self._cases[:cases], network.places, timed_rows)
            outcome = yield Job(task)
            correct, picoseconds = outcome.value or (0, None)
            if len(runs) >= _MOST_REMEMBERED_RUNS:
                del runs[next(iter(runs))]
            runs[key] = correct, (picoseconds or 0) / 1000
        return runs[key][0], runs[key][1]

    def _reward(self, success: float, latency: float, complete: bool) -> float:
        """The reward of a finished program. One that is right on the `complete` set of cases may become a pattern."""
        if success < 1:
            return _REWARD_PER_SHARE_SORTED * success
        length = len(self._network)
        program = [list(swap) for swap in self._network]
        patterns = self.memory["patterns"]
        shortest = len(patterns[0]) if patterns else length
        is_pattern = program in patterns
        if complete and length < shortest:
            patterns.clear()
        if complete and length <= shortest and not is_pattern and len(patterns) < _MOST_PATTERNS:
            patterns.append(program)
        if self.config.reward == "correct":
            return _REWARD_IF_CORRECT - _PENALTY_PER_SWAP * length
        if self.config.reward == "short":
            return 1 + 2 * (1 - length / self.config.max_steps)
        baseline = self.memory.setdefault("baseline", latency)  # It is the first correct program's latency.
        bonus = _LENGTH_BONUS / 2 ** max(0, length - shortest) + (_PATTERN_BONUS if is_pattern else 0)
        return float(1 + latency_reward(baseline, latency) + bonus)

    def _follow_curriculum(self, cases: int, passed: bool) -> None:
        if cases == self.memory["cases"] < len(self._cases):
            recent = [*self.memory["recent"], passed][-_LATEST_EPISODES:]
            self.memory["recent"] = recent
            if len(recent) == _LATEST_EPISODES and sum(recent) >= _PASS_RATE * _LATEST_EPISODES:
                self.memory.update(cases=min(2 * cases, len(self._cases)), recent=[])


make_vector_env = functools.partial(vectorise, SortingEnv)
