"""The network as RLlib's module."""

from typing import Any

import numpy as np
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from passlab.agents.network import Network


class PolicyModule(TorchRLModule, ValueFunctionAPI):
    model_config: Any

    def setup(self) -> None:
        self.network = Network(**self.model_config["network"])

    def get_initial_state(self) -> dict[str, Any]:
        width = self.model_config["network"]["lstm"]
        return {name: np.zeros(width, np.float32) for name in "hc"} if width else {}

    def _embed(self, batch: dict[str, Any]) -> tuple[Tensor, dict[str, Any]]:
        before = batch.get(Columns.STATE_IN)
        embeddings, after = self.network.embed(batch[Columns.OBS], before and (before["h"][None], before["c"][None]))
        return embeddings, {Columns.STATE_OUT: {"h": after[0][0], "c": after[1][0]}} if after else {}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        outputs = self._forward_train(batch)
        del outputs[Columns.EMBEDDINGS]  # which RLlib would store with every step
        return outputs

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        # The floor is part of the policy that is trained, so the gradient stays on-policy.
        embeddings, outputs = self._embed(batch)
        logits = self.network.logits(embeddings, batch[Columns.OBS], self.model_config["floor"])
        return outputs | {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: embeddings}

    def compute_values(self, batch: dict[str, Any], embeddings: Tensor | None = None) -> Tensor:
        values: Tensor = self.network.value(self._embed(batch)[0] if embeddings is None else embeddings)
        return values.squeeze(-1)
