"""What mining has learned about a compiler's choices."""

import functools
import json
from dataclasses import asdict, dataclass, field

import numpy as np

from passlab.agents import storage
from passlab.agents.agent import Arrays
from passlab.builds.choices import RETIRED, Choices

MINER = "choice-miner"
ARCHITECTURES = {"arm": ("arm", "thumb"), "riscv": ("riscv",)}
"""Those that have priors of their own, with how their targets' names start. Any other gets those of x86-64."""

_UNTRIED = 0.002


@dataclass(frozen=True)
class Priors:
    portfolio: tuple[Choices, ...] = ((),)
    """Sets of choices to start from, the best on average first."""
    gains: dict[str, float] = field(default_factory=dict)
    """The mean share of bytes saved by switching a choice from how the first set has it, where that helps."""

    def gain(self, choice: str) -> float:
        return 0.0 if choice in RETIRED else self.gains.get(choice, _UNTRIED)

    def arrays(self) -> Arrays:
        return {"priors": np.frombuffer(json.dumps(asdict(self)).encode(), np.uint8)}

    @classmethod
    def of(cls, arrays: Arrays) -> Priors:
        data = json.loads(arrays["priors"].tobytes())
        portfolio = (tuple(choice for choice in choices if choice not in RETIRED) for choices in data["portfolio"])
        return cls(tuple(portfolio), data["gains"])


@functools.cache
def shipped_priors(toolchain: str, target: str) -> Priors:
    """They name their choices, so they serve any version of the compiler."""
    names = [f"{MINER}-{name}" for name, starts in ARCHITECTURES.items() if target.startswith(starts)]
    paths = (storage.shipped(name, toolchain) for name in (*names, MINER))
    return next((Priors.of(storage.load(path)[0]) for path in paths if path.exists()), Priors())
