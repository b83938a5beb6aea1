"""passlab's network with the user's module in front of it. Like `network`, this needs torch but not RLlib."""

from typing import Any

from torch import Tensor

from passlab.agents.network import LstmState, Network
from passlab.agents.rl.graph_store import GraphStore
from passlab.agents.rl.user_module import UserModule


class ExtendedNetwork(Network):
    def __init__(self, inputs: int, module: str, store: GraphStore | None, **shape: Any) -> None:
        # The network expects its input to end with the mask.
        user_module = UserModule(module, inputs, store, kept=shape["actions"] if shape["masked"] else 0)
        super().__init__(user_module.width, **shape)
        self.user_module = user_module

    def embed(self, observations: Tensor, state: LstmState | None) -> tuple[Tensor, LstmState | None]:
        return super().embed(self.user_module(observations), state)
