"""Turns an environment's option `programs` into programs."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any

from passlab.compilers.jobs import Pool
from passlab.compilers.lazy_programs import LazyPrograms, is_large
from passlab.compilers.loading import load_groups
from passlab.programs.invocations import InvocationConfig, invoked
from passlab.programs.program import Program
from passlab.programs.sources import ProgramName, find_sources
from passlab.sandbox.local_pool import LocalPool
from passlab.sandbox.sandbox import Limits, Sandbox
from passlab.system.cores import core_count

ProgramSpec = ProgramName | Program
ProgramSpecs = ProgramSpec | Sequence[ProgramSpec]

_PROGRAMS_WORTH_A_SANDBOX = 200
_PROGRAMS_TRIED_FIRST = 8


def listed(programs: ProgramSpecs) -> Sequence[ProgramSpec]:
    return [programs] if isinstance(programs, str | os.PathLike | Program) else programs


def own_sandbox(toolchain: str, owned: ExitStack) -> Sandbox:
    """A new sandbox, which is closed with `owned`."""
    return owned.enter_context(Sandbox(Limits(toolchains=(toolchain,))))


def load(
    programs: ProgramSpecs,
    flags: Sequence[str],
    invocation: Mapping[str, Any] | None,
    pool: Pool,
    toolchain: str,
    owned: ExitStack,
) -> Sequence[Program]:
    """The programs. Those of a large folder are loaded later, as they are drawn, by `pool` or a sandbox in `owned`."""
    if isinstance(programs, LazyPrograms) and invocation is None:
        return programs
    invocations = {} if invocation is None else {"*": InvocationConfig.parse(invocation).read()}
    specs = listed(programs)
    loaded = [invoked(spec, invocations) for spec in specs if isinstance(spec, Program)]
    if loaded and len(loaded) == len(specs):
        return loaded
    sources = find_sources([spec for spec in specs if not isinstance(spec, Program)], flags, toolchain)
    sees_files = isinstance(pool, Sandbox | LocalPool)  # A cluster cannot see this machine's files.
    if is_large(sources):
        lazy = LazyPrograms([*loaded, *sources], invocations, pool if sees_files else own_sandbox(toolchain, owned))
        lazy.load_named()
        lazy.sample(_PROGRAMS_TRIED_FIRST)  # so that wrong flags are reported now, and not by a reset
        return lazy
    cores = core_count(most=math.ceil(len(sources) / _PROGRAMS_WORTH_A_SANDBOX))
    with nullcontext(pool) if sees_files and pool.size >= cores else LocalPool(cores) as local:
        return loaded + [invoked(program, invocations) for program in load_groups([sources], local)[0]]
