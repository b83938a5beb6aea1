"""What an agent can be asked to lower. Another package adds a reward through the entry point."""

import functools
from collections.abc import Callable
from importlib import metadata
from pkgutil import resolve_name

from passlab.errors import unknown
from passlab.programs.program import Program

DEFAULT = "instructions"
ENTRY_POINT = "passlab.rewards"
_BUILT_IN = {
    "size": "passlab.compilers.objects:object_size",
    "runtime": "passlab.compilers.timing:runtime",
}

Measure = Callable[[bytes, Program], int]
"""Takes the optimised module's bitcode and its program, and gives a positive cost or raises PassError."""


@functools.cache
def _measures() -> dict[str, str]:
    return {point.name: point.value for point in metadata.entry_points(group=ENTRY_POINT)} | _BUILT_IN


def check(name: str) -> str:
    if name != DEFAULT and name not in _measures():
        raise unknown("reward", name, [DEFAULT, *_measures()])
    return name


@functools.cache
def find(name: str) -> Measure:
    measure: Measure = resolve_name(_measures()[check(name)])
    return measure
