"""Jobs for the tests of LLVM 22, in a module that sandboxes can import."""

from passlab.compilers.toolchains import find_toolchain


def walked_and_replayed(sequence, graph):
    """The passes that changed something, the features that the graph gives for them, and a replay from scratch."""
    state = graph.walk(sequence)
    module = graph.replay(state.sequence)
    return state.sequence, state.features.tolist(), module.features().tolist(), module.text()


def snapshots_after_each_pass(sequence, graph):
    return [graph.module(state).snapshot() is not None for state in graph.trail(sequence)]


def first_module(graph):
    return graph.artifact(graph.start), graph.observe(graph.start, "ir")


def baselines(graph):
    return graph.baseline(), graph.other_baselines()


def baseline_object(graph):
    return find_toolchain("llvm-22").object_code(graph.build_baseline().artifact(), graph.program)


def features_on_both_llvms(text):
    from passlab.compilers.llvm10.module import LlvmModule
    from passlab.compilers.llvm22.module import Llvm22Module

    return LlvmModule(text).features().tolist(), Llvm22Module(text).features().tolist()


def generate_code_with_both_llvms(text):
    """Each LLVM keeps a default register allocator in a global of the same name."""
    from passlab.compilers.llvm10.jit import RunnableModule
    from passlab.compilers.llvm22.module import Llvm22Module

    addresses = []
    for _ in range(2):
        with RunnableModule(text).compiled("f", 2) as address:
            addresses.append(address)
        code = Llvm22Module(text).generate_code()
    return all(addresses), code


def skipped_passes_that_act(seed, graph):
    """Along a random walk: how many passes are skipped, and those of them that do change the module when run."""
    import random

    rng = random.Random(seed)
    table = graph.actions
    state = graph.start
    skipped = 0
    for _ in range(4):
        for action in range(len(table)):
            if graph.idle_actions(state) >> action & 1 and action not in table.forbidden():
                module = graph.module(state)
                before = module.text()
                module.run(action)
                skipped += 1
                if module.text() != before:
                    return skipped, [table.name(action)]
        state = graph.walk(table.numbers_of(rng.sample(table.useful, 4)), state)
    return skipped, []
