"""The losses of REINFORCE and of actor-critic. PPO's is RLlib's own."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

_RETURNS = "returns"
Batch = dict[str, Any]


def _real(values: Tensor, batch: Batch) -> Tensor:
    """Without the padding of an LSTM's sequences, and the step that is added to bootstrap from."""
    return values[batch[Columns.LOSS_MASK]] if Columns.LOSS_MASK in batch else values


def _policy_loss(advantages: Tensor, entropy_weight: float, batch: Batch, outputs: Batch) -> Tensor:
    """-E[A log pi(a|s)] - beta H(pi)"""
    policy = torch.distributions.Categorical(logits=_real(outputs[Columns.ACTION_DIST_INPUTS], batch))
    log_chances = policy.log_prob(_real(batch[Columns.ACTIONS], batch))  # type: ignore[no-untyped-call]
    loss: Tensor = -(advantages * log_chances + entropy_weight * policy.entropy()).mean()  # type: ignore[no-untyped-call]
    return loss


class ReturnsToGo(ConnectorV2):
    """G_t = r_t + gamma G_t+1, over complete episodes."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma

    def __call__(self, *, batch: Batch, episodes: list[Any], **kwargs: Any) -> Batch:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            returns = np.array(episode.get_rewards(), np.float32)
            for step in reversed(range(len(returns) - 1)):
                returns[step] += self._gamma * returns[step + 1]
            self.add_n_batch_items(batch, _RETURNS, returns, len(returns), episode)
        return batch


class ReinforceLearner(TorchLearner):
    """Williams (1992), with the batch's mean return as the baseline."""

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Batch, fwd_out: Batch) -> Tensor:
        returns = _real(batch[_RETURNS], batch)
        advantages = (returns - returns.mean()) / returns.std(correction=0).clamp_min(0.05)
        return _policy_loss(advantages, config.entropy_coeff, batch, fwd_out)


class ActorCriticLearner(PPOTorchLearner):
    """A2C: one on-policy step on the advantages that PPO's learner estimates, with no ratio and no clipping."""

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Batch, fwd_out: Batch) -> Tensor:
        module: Any = self.module[module_id].unwrapped()
        values = module.compute_values(batch, fwd_out[Columns.EMBEDDINGS])
        errors = _real(batch[Columns.VALUE_TARGETS] - values, batch)
        # Not standardised, as RLlib's are: near the optimum that would blow noise up and undo what was learnt.
        actor_loss = _policy_loss(errors.detach(), config.entropy_coeff, batch, fwd_out)
        loss: Tensor = actor_loss + config.vf_loss_coeff * errors.square().mean()
        return loss
