"""passlab/Sorting-v0: write a sort as a list of conditional swaps. The last action is `done`."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.jobs import Job, Pool
from passlab.envs.pooled import Info, Transition, Work
from passlab.envs.synthesis.base import Memory, SynthesisEnv, vectorise
from passlab.envs.synthesis.tasks import SortingConfig
from passlab.synthesis.networks import networks
from passlab.synthesis.networks.execution import runnable, try_sort
from passlab.synthesis.networks.networks import Arrays, Network, Swap

GATE, _WINDOW = 0.85, 40
_PERFECT, _PARTIAL, _PER_SWAP = 1.4, 0.5, 0.02
_LENGTH_BONUS, _PATTERN_BONUS, _PATTERNS = 0.8, 0.3, 16
# For running out of steps. Otherwise a policy that learnt not to stop early has little reason ever to stop.
_UNFINISHED = 0.5
_TIMED_ROWS = 4000
_REMEMBERED = 20_000


@functools.cache
def _test_cases(tests: str, inputs: int) -> Arrays:
    return networks.all_permutations(inputs) if tests == "permutations" else networks.all_arrays((0, 1), inputs)


def latency_reward(baseline: float, latency: float) -> float:
    return min(2.0, max(-0.2, 4 * (baseline - latency) / baseline))


class SortingEnv(SynthesisEnv):
    """The agent sees what share of the test cases each swap would change, and how long its program is.

    The memory holds the curriculum's place, and the shortest correct programs that episodes have written.
    """

    def __init__(self, *, pool: Pool | None = None, memory: Memory | None = None, **options: Any) -> None:
        self.config = config = SortingConfig.parse(options)
        self._swaps = networks.swaps(config.inputs)
        self._firsts, self._seconds = np.array(self._swaps).T
        self._cases = _test_cases(config.tests, config.inputs)
        super().__init__(len(self._swaps) + 1, len(self._swaps) + 1, pool, memory)
        fresh = {
            "cases": 1 if config.curriculum else len(self._cases),
            "recent": [],
            "patterns": [],
            "runs": {},
        }
        self.memory |= fresh | self.memory

    def _observe(self) -> NDArray[np.float32]:
        disorder = (self._rows[:, self._firsts] > self._rows[:, self._seconds]).mean(axis=0)
        length = len(self._network)
        if self.config.prune:
            mask = np.append(disorder > 0, not disorder.any())
        else:  # a program that leaves some value unconnected to the others cannot be finished
            mask = np.append(np.ones(len(disorder)), length >= self.config.inputs - 1)
        return np.concatenate((np.sqrt(disorder), [length / self.config.max_steps], mask), dtype=np.float32)

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        self._network: list[Swap] = []
        self._rows = np.array(self._cases[: self.memory["cases"]], order="F")
        return self._observe(), {}
        yield

    def stepping(self, action: Any) -> Work[Transition]:
        if not (done := (chosen := self._checked(action)) == len(self._swaps)):
            self._network.append(self._swaps[chosen])
            networks.apply(self._swaps[chosen], self._rows)
        if not done and len(self._network) < self.config.max_steps:
            return self._observe(), 0.0, False, False, {}
        cases = len(self._rows)
        correct, latency = yield from self._run(cases)
        reward = self._reward(correct / cases, latency, complete=cases == len(self._cases))
        reward *= 1 if done else _UNFINISHED
        self._follow_curriculum(cases, correct == cases)
        self.memory["episodes"] += 1
        info = {
            "program": Network(self.config.inputs, tuple(self._network)).to_ir(),
            "comparators": len(self._network),
        }
        return self._observe(), reward, True, False, info | {"success": correct / cases, "latency": latency}

    def _run(self, cases: int) -> Work[tuple[int, float]]:
        """Cases sorted, and nanoseconds for one array. A program is only run the first time that it is written."""
        runs, key = self.memory["runs"], f"{cases} {self._network}"
        if key not in runs:
            network = Network(self.config.inputs, tuple(self._network))
            timed_rows = _TIMED_ROWS if self.config.reward == "fast" else 0
            task = functools.partial(try_sort, runnable(network), self._cases[:cases], network.places, timed_rows)
            outcome = yield Job(task)
            correct, picoseconds = outcome.value or (0, None)
            if len(runs) >= _REMEMBERED:
                del runs[next(iter(runs))]
            runs[key] = correct, (picoseconds or 0) / 1000
        return runs[key][0], runs[key][1]

    def _reward(self, success: float, latency: float, complete: bool) -> float:
        length, kind = len(self._network), self.config.reward
        if success < 1:
            return _PARTIAL * success
        program, patterns = [list(swap) for swap in self._network], self.memory["patterns"]
        shortest, known = len(patterns[0]) if patterns else length, program in patterns
        if complete and length < shortest:
            patterns.clear()
        if complete and length <= shortest and not known and len(patterns) < _PATTERNS:
            patterns.append(program)
        if kind == "correct":
            return _PERFECT - _PER_SWAP * length
        if kind == "short":
            return 1 + 2 * (1 - length / self.config.max_steps)
        baseline = self.memory.setdefault("baseline", latency)  # the first correct program's
        bonus = _LENGTH_BONUS / 2 ** max(0, length - shortest) + _PATTERN_BONUS * known
        return float(1 + latency_reward(baseline, latency) + bonus)

    def _follow_curriculum(self, cases: int, passed: bool) -> None:
        if cases == self.memory["cases"] < len(self._cases):
            self.memory["recent"] = recent = [*self.memory["recent"], passed][-_WINDOW:]
            if len(recent) == _WINDOW and sum(recent) >= GATE * _WINDOW:
                self.memory.update(cases=min(2 * cases, len(self._cases)), recent=[])


make_vector_env = functools.partial(vectorise, SortingEnv)
