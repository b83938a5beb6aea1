"""Turns a search's best sequence, or -Oz, into files that are fit to ship. This runs inside sandboxes."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from passlab.agents.search.island import SECONDS_PER_INSTRUCTION
from passlab.agents.search.minimiser import minimise
from passlab.compilers.actions import ActionSequence
from passlab.compilers.forks import call_apart
from passlab.compilers.graphs import Build, Graph
from passlab.compilers.modules import PassError
from passlab.compilers.toolchains import find_toolchain
from passlab.measure.behaviour import Check, check_behaviour
from passlab.measure.replay import mend
from passlab.measure.scores import Result
from passlab.measure.size import object_size

MINIMISING_SECONDS = 10.0
_LEAST_MINIMISING_TRIES = 20
"""A sequence is only minimised if the time allows this many replays of it."""
LARGEST_TO_WEIGH = 100_000
"""A module of more instructions gets no object size, since generating its code would take longer than all the rest."""
_CODE_GENERATION_SECONDS = 600.0


class Exported(NamedTuple):
    artifact: bytes
    cost: int
    instructions: int
    object_bytes: int | None
    """None if the toolchain cannot generate code for it, or if the program is too large."""


def _export(build: Build, export_options: Any, graph: Graph[Any]) -> Exported:
    graph.beat()
    artifact = find_toolchain(graph.program.toolchain).export(build.artifact(), export_options)
    size = None
    if graph.program.instructions <= LARGEST_TO_WEIGH:
        with suppress(PassError):
            # A code generator that runs in this process aborts on an instruction that the target lacks.
            size = call_apart(partial(object_size, artifact, graph.program), _CODE_GENERATION_SECONDS)
    return Exported(artifact, int(build.cost), build.instructions, size)


def build_answer(sequence: ActionSequence, export_options: Any, graph: Graph[Any]) -> tuple[Result, Exported, bool]:
    """The checked result, which lacks -Oz's cost; its build; and whether it was shown that no pass can be dropped."""
    minimal = False
    replay_seconds = len(sequence) * graph.program.instructions * SECONDS_PER_INSTRUCTION
    if _LEAST_MINIMISING_TRIES * replay_seconds <= MINIMISING_SECONDS:
        sequence, minimal = minimise(sequence, MINIMISING_SECONDS, graph)
    export = partial(find_toolchain(graph.program.toolchain).export, export_options=export_options)
    result, build = mend(sequence, True, graph, export)
    return result, _export(build, export_options, graph), minimal and len(result.passes) == len(sequence)


def build_oz(export_options: Any, graph: Graph[Any]) -> tuple[Exported, dict[str, int]]:
    """-Oz's build, and the costs of the toolchain's other baselines."""
    return _export(graph.build_baseline(), export_options, graph), graph.other_baselines()


def check_oz(artifact: bytes, graph: Graph[Any]) -> Check:
    """Raises PassError if -Oz's build behaves differently from its program."""
    return check_behaviour(graph.program, lambda: artifact, lambda: graph.artifact(graph.start))


def answer_files(artifact: bytes, graph: Graph[Any]) -> dict[str, bytes]:
    return find_toolchain(graph.program.toolchain).answer_files(artifact, graph)
