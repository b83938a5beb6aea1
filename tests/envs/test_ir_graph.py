"""The graph observation, on both LLVMs."""

from collections import Counter

import gymnasium
import numpy as np
import pytest

from passlab.compilers.ir_graph import TOKENS, Flow, Kind

ID = "passlab.envs:passlab/PhaseOrdering-v0"
MODULE = """
declare void @log(double)

define i32 @pick(i32 %x, i64 %unused) {
  switch i32 %x, label %other [ i32 7, label %seven ]
seven:
  call void @log(double 1.0)
  unreachable
other:
  %y = add i32 %x, 7
  ret i32 %y
}

define i1 @main() {
  %r = call i32 @pick(i32 1, i64 2)
  %c = icmp eq i32 %r, 1
  ret i1 %c
}
"""
# Nodes 1 to 8 are the instructions, in order, and node 9 stands for @log.
NODES = "[external], switch, call, unreachable, add, ret, call, icmp, ret, [declaration]"
CONTROL = {(1, 4, 0), (1, 2, 1), (2, 3, 0), (4, 5, 0), (6, 7, 0), (7, 8, 0)}
CALLS = {(2, 9), (9, 2), (6, 1), (3, 6), (5, 6), (0, 9), (9, 0), (0, 1), (3, 0), (5, 0), (0, 6), (8, 0)}
# For each value: its token, the instruction that makes it, and its uses as pairs of an instruction and a position.
VALUES = [
    ("i32 variable", [], [(1, 0), (4, 0)]),
    ("i32 variable", [4], [(5, 0)]),
    ("i32 variable", [6], [(7, 0)]),
    ("i1 variable", [7], [(8, 0)]),
    ("i32 constant", [], [(1, 2), (4, 1)]),
    ("double constant", [], [(2, 0)]),
    ("i32 constant", [], [(6, 0), (7, 1)]),
    ("i64 constant", [], [(6, 1)]),
]


def edges_of(graph, flow):
    """Each as its source, its target and its position."""
    rows = np.column_stack([graph.edge_links, graph.edges[:, 1]])
    return [tuple(row) for row in rows[graph.edges[:, 0] == flow].tolist()]


@pytest.mark.parametrize("toolchain", ["llvm-10", "llvm-22"])
def test_every_node_and_edge_of_a_small_module(tmp_path, pool, toolchain):
    (tmp_path / "a.ll").write_text(MODULE)
    env = gymnasium.make(ID, programs=tmp_path / "a.ll", observation="graph", toolchain=toolchain, pool=pool)
    graph, _ = env.reset()
    assert graph in env.observation_space
    tokens = [TOKENS[token] for token in graph.nodes[:, 1]]
    assert ", ".join(tokens[:10]) == NODES
    assert graph.nodes[1:10, 2:].T.tolist() == [[1, 1, 1, 1, 1, 2, 2, 2, 0], [0, 1, 1, 2, 2, 3, 3, 3, -1]]
    assert sorted(edges_of(graph, Flow.CONTROL)) == sorted(CONTROL)
    assert sorted(edge[:2] for edge in edges_of(graph, Flow.CALL)) == sorted(CALLS)
    data = edges_of(graph, Flow.DATA)
    values = [
        (tokens[node], [a for a, b, _ in data if b == node], [(b, position) for a, b, position in data if a == node])
        for node in range(10, len(tokens))
    ]
    assert values == VALUES


def test_llvm_22_steps_by_any_pipeline_and_its_graph_follows(pool):
    env = gymnasium.make(ID, programs="builtin-test/lru_cache", observation="graph", toolchain="llvm-22", pool=pool)
    _, first = env.reset()
    graph, *_, info = env.step("function(sroa,simplifycfg)")
    assert np.count_nonzero(graph.nodes[graph.nodes[:, 0] == Kind.INSTRUCTION, 3] >= 0) == info["instructions"]
    assert info["instructions"] < first["instructions"]


def test_a_module_may_be_empty_or_outgrow_the_first_guess_at_its_size(tmp_path, pool):
    additions = "".join(f"  %v{n + 1} = add i32 %v{n}, %v0\n" for n in range(9000))
    (tmp_path / "a.ll").write_text(f"define internal i32 @f(i32 %v0) {{\n{additions}  ret i32 %v9000\n}}\n")
    env = gymnasium.make(ID, programs=tmp_path / "a.ll", observation="graph", pool=pool).unwrapped
    assert np.bincount(env.reset()[0].edges[:, 0]).tolist() == [9000, 27001, 2]
    graph = env.step("-globaldce")[0]
    assert (len(graph.nodes), graph in env.observation_space) == (1, True)


@pytest.mark.slow
@pytest.mark.usefixtures("confined")
def test_it_has_the_instructions_and_the_control_flow_of_compilergyms_programl(pool, small):
    env = gymnasium.make(ID, programs=small, sandbox="compilergym", pool=pool).unwrapped
    ours = gymnasium.make(ID, programs=small, observation="graph", pool=pool)
    for program in range(2):
        env.reset(options={"program": program}), ours.reset(options={"program": program})
        env.step("-sroa")
        theirs, graph = env.observe("programl"), ours.step("-sroa")[0]
        np.testing.assert_equal(env.observe("graph"), graph)
        opcodes = [text for _, text in theirs.nodes(data="text") if text in TOKENS[2:]]
        assert [TOKENS[token] for token in graph.nodes[1 : len(opcodes) + 1, 1]] == opcodes
        # CompilerGym keeps only one of a switch's edges to the same block.
        control = {edge[:2] for edge in edges_of(graph, Flow.CONTROL)}
        assert len(control) == sum(flow == Flow.CONTROL for *_, flow in theirs.edges(data="flow"))
        uses = Counter(
            (theirs.nodes[user]["text"], edge["position"])
            for value, user, edge in theirs.edges(data=True)
            if theirs.nodes[value]["type"] == Kind.VARIABLE
        )
        assert uses == Counter(
            (TOKENS[graph.nodes[user, 1]], position)
            for value, user, position in edges_of(graph, Flow.DATA)
            if graph.nodes[value, 0] == Kind.VARIABLE
        )
