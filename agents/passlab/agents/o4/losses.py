"""The losses that train O4's cost model and its policy."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from passlab.agents.encoders.trainer import Rows, tensor
from passlab.agents.macros.lessons import SMALL_WORTH
from passlab.agents.o4.inputs import InputFormat
from passlab.agents.o4.networks import PREDICTION, VALUE_LATER, VALUE_NOW, Batch, CostNetwork, PolicyNetwork
from passlab.agents.o4.rollout import MOST_WINDOWS
from passlab.agents.o4.samples import Samples

_SMALL_GAIN = 0.001
_OUTLYING_GAIN = 0.1
_GAIN_WEIGHT = 100.0
_BARRED_LOGIT = -1e4


def _magnify(gains: Tensor, small_gain: float) -> Tensor:
    """A scale that is linear for the smallest gains and logarithmic beyond. The small gains are what beats -Oz."""
    return torch.asinh(gains / small_gain)


class CostLoss:
    """The cost model's error on a few windows and passes of each module.

    It predicts the gain, and its two values are the magnified gains now and later. With `on_rewards` all three outputs
    are the reward and the loss is their mean squared error, as in the paper.
    """

    def __init__(self, samples: Samples, inputs: InputFormat, windows: int, passes: int, on_rewards: bool) -> None:
        self._samples = samples
        self._inputs = inputs
        self._windows = windows
        self._on_rewards = on_rewards
        gains = tensor(samples.gains)
        if on_rewards:
            self._targets = torch.stack([tensor(samples.rewards)] * 3, -1)
        else:
            small_gain = SMALL_WORTH if inputs.library else _SMALL_GAIN
            values = (_magnify(each, small_gain) for each in (gains, tensor(samples.later_gains)))
            self._targets = torch.stack([gains, *values], -1)
        # A pass that often changes the count is drawn more often. One that was not measured is only drawn to fill up.
        activity = (self._targets.nan_to_num() != 0).any(-1).float().mean(0)
        self._chances = gains.isfinite() * (0.02 + activity.sqrt()) + 1e-9
        self._passes = min(passes, int(gains.isfinite().sum(1).max()))

    def __call__(self, network: CostNetwork, rows: Rows, rng: np.random.Generator) -> Tensor:
        passes = self._chances[rows].multinomial(self._passes)
        targets = self._targets[tensor(rows)[:, None], passes]
        batch = Batch.of(self._samples, rows, self._inputs, self._windows, rng)
        errors: Tensor = (network(batch, network.pass_tokens()[passes]) - targets.nan_to_num()) * targets.isfinite()
        if self._on_rewards:
            return errors.square().sum() / targets.isfinite().sum()
        # One pass in a thousand multiplies a module's size. Huber's loss keeps it from drowning the others.
        gain_errors = errors[..., PREDICTION]
        gain_loss = nn.functional.huber_loss(gain_errors, torch.zeros_like(gain_errors), delta=_OUTLYING_GAIN)
        return _GAIN_WEIGHT * gain_loss + errors[..., VALUE_NOW:].square().mean()


@dataclass
class PolicyLoss:
    """Minus the value that the frozen cost model gives to the policy's choice, with a bonus for entropy.

    `policy.O4Config` explains the numbers.
    """

    cost_network: CostNetwork
    samples: Samples
    inputs: InputFormat
    allowed: NDArray[np.bool_]
    windows: int
    foresight: float
    temperature: float
    token_weight: float
    with_barred_passes: bool
    """A guarded rollout bars the passes that it took in vain, so its policy must learn to do without the best ones."""

    def __post_init__(self) -> None:
        self._values = self._value(self.cost_network.predict(self.samples, self.inputs, MOST_WINDOWS))
        # Each module is practised once for each of these, with that share of the passes on offer.
        self._offered_shares = np.geomspace(1, 0.15, 8 if self.with_barred_passes else 1)[:, None]

    def _value(self, outputs: Tensor) -> Tensor:
        return outputs[..., VALUE_NOW].lerp(outputs[..., VALUE_LATER], self.foresight)

    def __call__(self, network: PolicyNetwork, rows: Rows, rng: np.random.Generator) -> Tensor:
        batch = Batch.of(self.samples, rows, self.inputs, self.windows, rng)
        offered = rng.random((len(rows), len(self._offered_shares), len(self.allowed))) < self._offered_shares
        logits = network(batch)[:, None] + _BARRED_LOGIT * tensor(~offered) + 2 * _BARRED_LOGIT * tensor(~self.allowed)
        log_chances = logits.log_softmax(-1)
        value = (log_chances.exp() * self._values[rows, None]).sum(-1).mean()
        if self.token_weight:
            choices = nn.functional.gumbel_softmax(log_chances, hard=True)
            outputs = self.cost_network(batch, choices @ self.cost_network.pass_tokens())
            value = value.lerp(self._value(outputs).mean(), self.token_weight)
        loss: Tensor = self.temperature * (log_chances.exp() * log_chances).sum(-1).mean() - value
        return loss
