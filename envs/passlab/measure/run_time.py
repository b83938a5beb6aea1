"""Run time as a reward."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Self

from passlab.compilers.modules import PassError
from passlab.measure.behaviour import run_original
from passlab.measure.execution import execute
from passlab.programs.program import Program

WARM_UPS = 2
RUNS = 10
_TRIM = 0.2


class Measurement(int):
    """A cost that would come out a little differently next time."""

    noise: float
    """Its standard error, as a share of it."""

    @classmethod
    def of(cls, samples: Sequence[float]) -> Self:
        """The mean without the lowest and the highest fifth, with Tukey and McLaughlin's standard error."""
        cut = int(_TRIM * len(samples))
        kept = sorted(samples)[cut : len(samples) - cut]
        winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
        measurement = cls(max(1, round(fmean(kept))))
        measurement.noise = stdev(winsorised) / ((1 - 2 * _TRIM) * len(samples) ** 0.5) / measurement
        return measurement


def runtime(artifact: bytes, program: Program) -> Measurement:
    """Microseconds of CPU time, which other work on the machine disturbs less than wall time."""
    original = run_original(program)
    if isinstance(original, str):
        raise PassError(f"its run time cannot be measured: {original}")
    executions = execute(artifact, program, WARM_UPS + RUNS)
    for execution in executions:
        if difference := execution.behaviour.difference(original.behaviour):
            raise PassError(difference)
    return Measurement.of([1e6 * execution.cpu_seconds for execution in executions[WARM_UPS:]])
