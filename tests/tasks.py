"""Jobs for the tests, in a module that sandboxes can import."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

from passlab.compilers.modules import PassError, open_module


def pid(graph=None):
    return os.getpid()


def nap(seconds, graph=None):
    time.sleep(seconds)
    return os.getpid()


def segfault(graph=None):
    ctypes.string_at(0)


def allocate(megabytes):
    return len(bytearray(megabytes << 20))


def buggy():
    return 1 / 0


def die_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def trace(actions, graph):
    state, counts = graph.start, []
    for action in actions:
        state = graph.step(state, action)
        counts.append(state.instructions)
    baselines = graph.start.instructions, graph.baseline("Oz"), graph.baseline("O3")
    return baselines, counts, state.features.tolist()


def from_scratch(sequence, graph):
    module = open_module("clang", graph.program.ir)
    for action in sequence:
        module.run(action)
    return module


def skipped_and_replayed(sequences, graph):
    """Final features three ways: through the graph, from scratch, and from scratch without the no-ops."""
    states = [graph.walk(sequence) for sequence in sequences]
    return [
        [state.features.tolist(), *(from_scratch(s, graph).features().tolist() for s in (sequence, state.sequence))]
        for state, sequence in zip(states, sequences, strict=True)
    ]


def fingerprints(*texts):
    from passlab.compilers.llvm10.module import LlvmModule

    return [LlvmModule(text.encode()).fingerprint() for text in texts]


def with_broken_pass(broken, how, actions, graph):
    """Steps through `actions` in a process where one pass misbehaves, and says how each step went."""
    from passlab.compilers.llvm10 import library

    real = library.run_pass
    library.run_pass = lambda module, action: how() if action == broken else real(module, action)
    state, steps = graph.start, []
    try:
        for action in actions:
            try:
                state = graph.step(state, action)
                steps.append(state.instructions)
            except PassError as error:
                steps.append(str(error))
    finally:
        library.run_pass = real
    return steps


def with_small_caches(task, graph):
    from passlab.compilers import pass_graph, workspace

    bounds = workspace._GRAPH_BYTES, workspace._OPEN_BYTES, pass_graph._SNAPSHOT_PRICE
    workspace._GRAPH_BYTES, workspace._OPEN_BYTES, pass_graph._SNAPSHOT_PRICE = 60_000, 1, 0.0
    try:
        return task(graph), graph.bytes_held
    finally:
        workspace._GRAPH_BYTES, workspace._OPEN_BYTES, pass_graph._SNAPSHOT_PRICE = bounds


def with_miscompiling_pass(broken, task, graph):
    """Makes one pass replace the module with a program that prints something else."""
    from passlab.compilers.llvm10.module import LlvmModule

    real = LlvmModule.run

    def run(module, action):
        if action != broken:
            return real(module, action)
        other = LlvmModule(module.text().replace("right", "wrong").encode())
        module.__dict__, other.__dict__ = other.__dict__, module.__dict__
        return None

    LlvmModule.run = run
    try:
        return task(graph)
    finally:
        LlvmModule.run = real


def shortcuts_that_differ(seed, graph):
    """Along a random walk, the passes whose shortcut ends elsewhere than running them on the whole module does."""
    import random

    from passlab.compilers.llvm10.inert import inert_passes
    from passlab.compilers.llvm10.module import LlvmModule
    from passlab.compilers.llvm10.preconditions import FUNCTION_NEEDS
    from passlab.compilers.passes import REDUCING_PASSES, actions_of, names_of

    rng = random.Random(seed)
    inert = inert_passes(graph.program)
    quick, plain = (LlvmModule(graph.program.ir, names=False) for _ in range(2))
    plain._skips_functions = False
    others = actions_of([name for name in REDUCING_PASSES if name not in ("-newgvn", "-gvn-hoist")])
    restricted = [action for action in FUNCTION_NEEDS if names_of([action]) != ["-gvn-hoist"]]
    for action in [rng.choice(rng.choice([others, restricted])) for _ in range(12)]:
        skipped = quick.idle_actions(quick.features())
        for idle in (each for each in range(124) if each in inert or skipped >> each & 1):
            plain.run(idle)
            if plain.fingerprint() != quick.fingerprint():
                return names_of([idle])
        quick.run(action)
        plain.run(action)
        if plain.fingerprint() != quick.fingerprint():
            return names_of([action])
    return []


def changes_module(sequence, graph):
    return graph.walk(sequence) is not graph.start


def has_snapshot(sequence, graph):
    return graph.module(graph.walk(sequence)).snapshot() is not None


def abort(graph):
    os.abort()


def imported():
    return set(sys.modules)


def features_after(sequence, graph):
    return graph.walk(sequence).features


def plain_oz(graph):
    return open_module("clang", graph.program.ir).optimized("Oz").bitcode()


def walked_and_rebuilt(sequence, graph):
    state = graph.walk(sequence)
    return {
        "first": graph.cost(graph.start),
        "walked": graph.cost(state),
        "again": graph.cost(graph.walk(state.sequence)),
        "rebuilt": graph.rebuild(state.sequence).cost,
        "baseline": graph.baseline(),
        "features": state.features,
        "instructions": state.instructions,
        "artifact": graph.artifact(state),
    }


def passes_run_by(sequence, graph):
    before = graph.workspace.ledger.passes
    graph.walk(sequence)
    return graph.workspace.ledger.passes - before


def spin():
    while True:
        pass


def within_budget(seconds, task, graph):
    graph.limit_passes(seconds)
    return task(graph)
