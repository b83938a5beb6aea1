"""What an agent can be asked to lower. Another package adds a reward through the entry point."""

import functools
from collections.abc import Callable
from numbers import Integral

from passlab.errors import InputError
from passlab.plugins import Plugins
from passlab.programs.program import Program

INSTRUCTION_COUNT = "instructions"
RUN_TIME = "runtime"

REWARDS = Plugins(
    "reward",
    {
        INSTRUCTION_COUNT: "",  # which the state graph counts by itself
        "size": "passlab.measure.size:object_size",
        RUN_TIME: "passlab.measure.run_time:runtime",
    },
)

Measure = Callable[[bytes, Program], int]
"""Takes an optimised artifact, such as a module's bitcode, and its program, and gives a cost or raises PassError."""

_find: Callable[[str], Measure] = functools.cache(REWARDS.load)


def measure(name: str, artifact: bytes, program: Program) -> int:
    cost = _find(name)(artifact, program)
    if not isinstance(cost, Integral) or cost < 0:
        raise InputError(
            f"the reward '{name}' gave {cost!r}: a cost is a whole number, 0 or more, so scale and round it"
        )
    return cost
