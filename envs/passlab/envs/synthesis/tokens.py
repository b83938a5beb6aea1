"""passlab/IrTokens-v0: write a function token by token."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passlab.compilers.jobs import Job, Pool
from passlab.envs.pooled import Info, Transition, Work
from passlab.envs.synthesis import grammar
from passlab.envs.synthesis.base import Memory, SynthesisEnv, vectorise
from passlab.envs.synthesis.execution import Tried, try_function
from passlab.envs.synthesis.grammar import END, TOKENS
from passlab.envs.synthesis.tasks import TokenConfig

_REMEMBERED = 20_000
# The `varied` reward: for being valid, for each of a few instructions, and for a new function of the arguments.
_VALID, _INSTRUCTION, _PAID_INSTRUCTIONS, _NEW_FUNCTION = 0.02, 0.09, 2, 0.8
_INVALID = -1.0


class TokenEnv(SynthesisEnv):
    """The agent sees only its last token, so it needs a memory of its own to know the types of its values."""

    def __init__(self, *, pool: Pool | None = None, memory: Memory | None = None, **options: Any) -> None:
        self.config = TokenConfig.parse(options)
        super().__init__(len(TOKENS), len(TOKENS), pool, memory)
        self.memory.setdefault("seen", {})

    def _observe(self) -> NDArray[np.float32]:
        observation = np.zeros(2 * len(TOKENS), np.float32)
        observation[self._tokens[-1:]] = 1
        observation[len(TOKENS) :] = grammar.allowed(self._position, self._defined) if self.config.grammar else 1
        return observation

    def resetting(self, options: Info) -> Work[tuple[Any, Info]]:
        self._tokens: list[int] = []
        self._position, self._defined = grammar.START, 0
        return self._observe(), {}
        yield

    def _novelty(self, key: str) -> float:
        seen = self.memory["seen"]
        seen[key] = count = seen.pop(key, 0) + 1
        if len(seen) > _REMEMBERED:
            del seen[next(iter(seen))]
        return float(count**-0.5)

    def stepping(self, action: Any) -> Work[Transition]:
        self._tokens.append(token := self._checked(action))
        self._position = grammar.advance(self._position, token)
        if self._position == grammar.START:
            self._defined = self._tokens.count(TOKENS.index("="))
        if token != END and len(self._tokens) < self.config.max_steps:
            return self._observe(), 0.0, False, False, {}
        text = grammar.function_text(self._tokens)
        outcome = yield Job(partial(try_function, text))
        tried = outcome.value or Tried(False, error=outcome.error)
        reward = float(tried.valid)
        if self.config.reward == "varied" and not tried.valid:
            reward = _INVALID
        elif self.config.reward == "varied":
            reward = _VALID + _INSTRUCTION * min(text.count("="), _PAID_INSTRUCTIONS) * bool(tried.outputs)
            reward += _NEW_FUNCTION * self._novelty(str(tried.outputs)) if tried.computes else 0
        self.memory["episodes"] += 1
        info = {
            "program": text,
            "valid": tried.valid,
            "computes": tried.computes,
            "outputs": str(tried.outputs),
        }
        return self._observe(), reward, True, False, info | {"error": tried.error}


make_vector_env = partial(vectorise, TokenEnv)
