"""A small graph network as PPO's policy. Running this file trains it, and prints its held-out score."""

import torch
from torch import nn

from passlab.compilers.ir_graph import TOKENS, Flow


class GraphEncoder(nn.Module):
    """Two rounds of messages, along and against each kind of edge, and then the mean of each graph's nodes."""

    def __init__(self, observation_space, width=16):
        super().__init__()
        self.embed = nn.Embedding(len(TOKENS), width)
        self.rounds = nn.ModuleList(nn.Linear(2 * len(Flow) * width, width) for _ in range(2))

    def forward(self, graphs):
        states = self.embed(graphs.nodes[:, 1])
        sources, targets = graphs.edge_index
        flows = graphs.edges[:, 0]
        senders = torch.cat([sources, targets])
        inboxes = torch.cat([targets * len(Flow) + flows, (sources + len(states)) * len(Flow) + flows])
        for layer in self.rounds:
            messages = states.new_zeros(2 * len(Flow) * len(states), states.shape[1])
            along, against = messages.index_add(0, inboxes, states.index_select(0, senders)).view(2, len(states), -1)
            states = states + layer(torch.cat([along, against], dim=1)).tanh()
        sums = states.new_zeros(graphs.num_graphs, states.shape[1]).index_add(0, graphs.batch, states)
        return sums / graphs.batch.bincount()[:, None]


if __name__ == "__main__":
    from passlab import api

    agent = {"name": "ppo", "module": f"{__file__}:GraphEncoder", "observation": "graph", "max_steps": 12}
    agent |= {"envs": 8, "batch": 96, "minibatch": 48}
    sweep = api.run({"agent": agent, "train": "builtin-train:4", "test": "builtin-test:2", "budget": {"iterations": 3}})
    print(sweep.results[["train/R", "test/R"]])
