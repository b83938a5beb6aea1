"""The network that imitation, PPO, REINFORCE and actor-critic train. This needs torch but not RLlib."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_MASKED = -1e4  # finite, since the entropy would otherwise be NaN
LstmState = tuple[Tensor, Tensor]


class Network(nn.Module):
    """A perceptron, then perhaps an LSTM, then a head for the policy and one for the value."""

    def __init__(
        self, inputs: int, actions: int, hidden: tuple[int, ...], lstm: int, masked: bool, temperature: float = 0.0
    ) -> None:
        """With a `temperature`, the policy's outputs are added to a prior, which comes just before the mask in an
        observation, and divided by the temperature."""
        super().__init__()
        widths = inputs, *hidden
        self.body = nn.Sequential(
            *(m for a, b in pairwise(widths) for m in (nn.Linear(a, b), nn.LayerNorm(b), nn.ReLU()))
        )
        self.lstm = nn.LSTM(widths[-1], lstm, batch_first=True) if lstm else None
        # The heads see past the LSTM too, so that what needs no memory is learnt quickly.
        self.policy = nn.Linear(widths[-1] + lstm, actions)
        self.value = nn.Linear(widths[-1] + lstm, 1)
        with torch.no_grad():
            self.policy.weight *= 0.01
            self.policy.bias.zero_()
        self._masked = masked
        self._temperature = temperature

    def embed(self, observations: Tensor, state: LstmState | None) -> tuple[Tensor, LstmState | None]:
        """With an LSTM, the observations are (batch, time, features)."""
        features = observations.float()
        if self._masked:  # The network sees which actions are allowed, but not the chances that the mask carries.
            actions = self.policy.out_features
            features = torch.cat((features[..., :-actions], features[..., -actions:].ceil()), -1)
        embeddings = self.body(features)
        if self.lstm is None:
            return embeddings, None
        remembered, state = self.lstm(embeddings, state)
        return torch.cat((embeddings, remembered), -1), state

    def logits(self, embeddings: Tensor, observations: Tensor, floor: float = 0.0) -> Tensor:
        """The policy, mixed with the exploration that the agent and the environment ask for.

        With chance `floor`, the action is any that the mask allows. An allowed action's entry in the mask is 1 less
        the chance that the environment gives it whatever the policy prefers.
        """
        logits: Tensor = self.policy(embeddings)
        if self._temperature:
            actions = logits.shape[-1]
            logits = (logits + observations[..., -2 * actions : -actions]) / self._temperature
        mask = observations[..., -logits.shape[-1] :] if self._masked else torch.ones_like(logits)
        penalty = torch.where(mask > 0, 0.0, _MASKED)
        forced = torch.where(mask > 0, 1 - mask, 0.0)
        if not floor and not forced.any():
            return logits + penalty
        chances = (1 - floor) * (logits + penalty).softmax(-1) + floor * penalty.softmax(-1)
        mixed = (1 - forced.sum(-1, keepdim=True)) * chances + forced
        return mixed.clamp_min(1e-30).log()
