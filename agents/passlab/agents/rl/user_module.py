"""Puts the user's own torch module between the observation and an algorithm's network.

The module's class takes the observation space. Its `forward` takes a batch, which is a float tensor or a `GraphBatch`,
and gives a tensor with one row of features for each observation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from passlab.agents.rl.graph_store import GraphStore
from passlab.compilers.ir_graph import TOKENS, Flow, IrGraph, Kind
from passlab.envs.spaces import graph_space
from passlab.errors import InputError
from passlab.plugins import MODULES, describe_error

_TRIAL_BATCH = 3
_TRIAL_GRAPH = IrGraph(
    nodes=np.array(
        [[Kind.INSTRUCTION, 0, -1, -1], [Kind.INSTRUCTION, 2, 0, 0], [Kind.CONSTANT, len(TOKENS) - 1, -1, -1]]
    ),
    edges=np.array([[Flow.CALL, 0], [Flow.CALL, 0], [Flow.DATA, 0], [Flow.CONTROL, 0]]),
    edge_links=np.array([[0, 1], [1, 0], [2, 1], [1, 1]]),
)


class GraphBatch(NamedTuple):
    """Several graphs as one, in PyTorch Geometric's layout. All the tensors hold int64."""

    nodes: Tensor
    """A row for each node: its kind, token, function and block."""
    edges: Tensor
    """A row for each edge: its flow and position."""
    edge_index: Tensor
    """Two rows: each edge's source node, and its target."""
    batch: Tensor
    """The number of each node's graph."""
    num_graphs: int


def batch_graphs(graphs: Sequence[IrGraph], device: torch.device | None = None) -> GraphBatch:
    """It also takes the environment's own observations."""
    sizes = np.array([len(graph.nodes) for graph in graphs])
    firsts = sizes.cumsum() - sizes
    arrays = (
        np.concatenate([graph.nodes for graph in graphs]),
        np.concatenate([graph.edges for graph in graphs]),
        np.concatenate([graph.edge_links.T + first for graph, first in zip(graphs, firsts, strict=True)], axis=1),
        np.repeat(np.arange(len(graphs)), sizes),
    )
    nodes, edges, edge_index, batch = (torch.as_tensor(array, dtype=torch.int64, device=device) for array in arrays)
    return GraphBatch(nodes, edges, edge_index, batch, len(graphs))


def build_checked(name: str, inputs: int | None) -> tuple[nn.Module, int]:
    """The module for vectors of this length, or for graphs if that is None, and the width of its output.

    Raises InputError if the module does not keep to the interface.
    """
    space = graph_space() if inputs is None else spaces.Box(-np.inf, np.inf, (inputs,), np.float32)
    trial = batch_graphs([_TRIAL_GRAPH] * _TRIAL_BATCH) if inputs is None else torch.ones(_TRIAL_BATCH, inputs)
    module_class = MODULES.load(name)
    if not (isinstance(module_class, type) and issubclass(module_class, nn.Module)):
        raise InputError(f"the module '{name}' must be a subclass of torch.nn.Module")
    try:
        module = module_class(space)
    except Exception as error:
        raise InputError(f"the module '{name}' must take the observation space: {describe_error(error)}") from error
    given = f"a tensor of shape {tuple(trial.shape)}" if isinstance(trial, Tensor) else f"{trial.num_graphs} graphs"
    try:
        with torch.no_grad():
            output = module.eval()(trial)
    except Exception as error:
        raise InputError(f"the module '{name}' fails on {given}: {describe_error(error)}") from error
    if not (isinstance(output, Tensor) and output.ndim == 2 and len(output) == _TRIAL_BATCH and output.shape[1]):
        got = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise InputError(f"for {given} the module '{name}' must give the shape ({_TRIAL_BATCH}, features), not {got}")
    return module.train(), output.shape[1]


class UserModule(nn.Module):
    """Turns observations, with any leading dimensions, into `width` features each.

    An observation's last `kept` values follow the module's features. With a store, an observation is a graph's number
    and then the history and the mask, which are all kept.
    """

    def __init__(self, name: str, inputs: int, store: GraphStore | None, kept: int = 0) -> None:
        super().__init__()
        self._store = store
        self._first_kept = 1 if store else inputs - kept
        self.module, features = build_checked(name, None if store else inputs)
        self.width = features + inputs - self._first_kept

    def forward(self, observations: Tensor) -> Tensor:
        rows = observations.reshape(-1, observations.shape[-1]).float()
        if self._store:
            # Most steps leave the graph as it was, so a batch holds few different ones.
            numbers, places = torch.unique(rows[:, 0].long(), return_inverse=True)
            graphs = batch_graphs(self._store.get(numbers.tolist()), rows.device)
            features = self.module(graphs)[places]
        else:
            features = self.module(rows)
        features = torch.cat((features, rows[:, self._first_kept :]), dim=1)
        return features.reshape(*observations.shape[:-1], self.width)
