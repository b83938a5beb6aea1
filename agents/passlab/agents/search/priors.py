"""What mining has learnt about the current toolchain's choices."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np

from passlab.agents import storage
from passlab.agents.agent import Arrays
from passlab.builds.stages import Choices

MINER = "choice-miner"
_UNTRIED = 0.002


@dataclass(frozen=True)
class Priors:
    portfolio: tuple[Choices, ...] = ((),)
    """Sets of choices to start from, the best on average first."""
    gains: dict[str, float] = field(default_factory=dict)
    """The mean share of bytes saved by switching a choice from how the first set has it, where that helps."""

    def gain(self, choice: str) -> float:
        return self.gains.get(choice, _UNTRIED)

    def arrays(self) -> Arrays:
        return {"priors": np.frombuffer(json.dumps(asdict(self)).encode(), np.uint8)}

    @classmethod
    def of(cls, arrays: Arrays) -> "Priors":
        data = json.loads(arrays["priors"].tobytes())
        return cls(tuple(map(tuple, data["portfolio"])), data["gains"])

    @classmethod
    def shipped(cls) -> "Priors":
        """They are hints about choices by name, so they serve any version of clang."""
        return cls.of(storage.load(storage.shipped(MINER, "current"))[0])
