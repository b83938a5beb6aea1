"""passlab/IrTokens-v0: write a function token by token."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.jobs import Job, Pool
from passlab.envs.pooled import Info, Transition, Work
from passlab.envs.synthesis import grammar
from passlab.envs.synthesis.base import Episodes, Memory, SynthesisEnv, vectorise
from passlab.envs.synthesis.execution import Tried, try_function
from passlab.envs.synthesis.grammar import END, TOKENS
from passlab.envs.synthesis.tasks import TokenConfig

_THOROUGH_SAMPLES = 1000
_QUICK_SAMPLES = 200
_MOST_REMEMBERED_FUNCTIONS = 20_000
# These are the parts of the `varied` reward.
_REWARD_IF_INVALID = -1.0
_REWARD_IF_VALID = 0.02
_REWARD_PER_INSTRUCTION = 0.09
_MOST_REWARDED_INSTRUCTIONS = 2
_REWARD_FOR_NEW_FUNCTION = 0.8


class TokenEnv(SynthesisEnv):
    """The agent sees only its last token, so it needs a memory of its own to know the types of its values."""

    def __init__(
        self, *, pool: Pool | None = None, memory: Memory | None = None, render_mode: object = None, **options: Any
    ) -> None:
        self.config = TokenConfig.parse(options)
        super().__init__(self.config, len(TOKENS), len(TOKENS), pool, memory)
        self.memory.setdefault("seen", {})

    @classmethod
    def assess(cls, play: Episodes, thorough: bool) -> tuple[dict[str, float], list[str]]:
        """Samples programs, and gives the shares that are valid, that are distinct, and that behave distinctly."""
        infos = play(_THOROUGH_SAMPLES if thorough else _QUICK_SAMPLES, False)
        computing = [info for info in infos if info["computes"]]
        metrics = {
            "success": sum(info["valid"] for info in infos) / len(infos),
            "distinct": len({info["program"] for info in computing}) / len(infos),
            "distinct_behaviours": len({info["outputs"] for info in computing}) / len(infos),
        }
        return metrics, [info["program"] for info in infos[:20]]

    def _observe(self) -> NDArray[np.float32]:
        last_token = np.zeros(len(TOKENS), np.float32)
        last_token[self._tokens[-1:]] = 1
        if not self.config.grammar:
            return self.observation(last_token, np.ones(len(TOKENS)))
        return self.observation(last_token, grammar.allowed(self._position, self._defined, self.config.return_latest))

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        self._tokens: list[int] = []
        self._position = grammar.START
        self._defined = 0
        return self._observe(), {}
        yield

    def _novelty(self, outputs: str) -> float:
        """Counts one more program with these outputs, and gives 1 over the square root of their number."""
        seen = self.memory["seen"]
        seen[outputs] = seen.pop(outputs, 0) + 1
        if len(seen) > _MOST_REMEMBERED_FUNCTIONS:
            del seen[next(iter(seen))]
        return float(seen[outputs] ** -0.5)

    def _reward(self, text: str, tried: Tried) -> float:
        if self.config.reward == "valid":
            return float(tried.valid)
        if not tried.valid:
            return _REWARD_IF_INVALID
        reward = _REWARD_IF_VALID
        if tried.outputs:
            reward += _REWARD_PER_INSTRUCTION * min(text.count("="), _MOST_REWARDED_INSTRUCTIONS)
        if tried.computes:
            reward += _REWARD_FOR_NEW_FUNCTION * self._novelty(str(tried.outputs))
        return reward

    def stepping(self, action: Any) -> Work[Transition]:
        token = self.checked(action)
        self._tokens.append(token)
        self._position = grammar.advance(self._position, token)
        if self._position == grammar.START:
            self._defined = self._tokens.count(TOKENS.index("="))
        if token != END and len(self._tokens) < self.config.max_steps:
            return self._observe(), 0.0, False, False, {}
        text = grammar.function_text(self._tokens)
        outcome = yield Job(partial(try_function, text))
        tried = outcome.value or Tried(False, error=outcome.error)
        reward = self._reward(text, tried)
        self.memory["episodes"] += 1
        info = {
            "program": text,
            "valid": tried.valid,
            "computes": tried.computes,
            "outputs": str(tried.outputs),
            "error": tried.error,
        }
        return self._observe(), reward, True, False, info


make_vector_env = partial(vectorise, TokenEnv)
