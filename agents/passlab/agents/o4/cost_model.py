"""The third step: fits the cost model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from passlab.agents.agent import Inheritance, Splits, Step
from passlab.agents.encoders.config import EncoderConfig, TrainingConfig
from passlab.agents.encoders.torch_method import TorchMethod
from passlab.errors import InputError
from passlab.programs.program import Program

if TYPE_CHECKING:
    from torch import Tensor

    from passlab.agents.agent import Matrix

# A module of up to this many windows is read whole when the model is assessed.
_WINDOWS_ASSESSED = 256
_GAIN_WEIGHT, _GAIN_OUTLIER = 100.0, 0.1


class CostConfig(TrainingConfig):
    encoder: EncoderConfig = EncoderConfig()
    window: int = Field(128, ge=8)
    """Tokens that the encoder reads at once."""
    windows: PositiveInt = 3
    """How many of a module's windows a training step draws."""
    passes: PositiveInt = 48
    """How many of a module's passes a training step draws, the ones that often matter more often."""
    baselines: bool = True
    """Whether the last assessment also fits and scores the baselines."""


class CostModel(TorchMethod[CostConfig], Step[CostConfig]):
    """It goes on from the pipeline's earlier cost model, if there is one."""

    Config = CostConfig
    builds_on = ("o4-samples", "o4-tokenizer")
    objective = "-gain_mse"

    def begin(self, inheritance: Inheritance, splits: Splits) -> None:
        from passlab.agents.encoders.encoder import Encoder
        from passlab.agents.encoders.trainer import Trainer, load_into
        from passlab.agents.o4.networks import CostNetwork
        from passlab.agents.o4.rollout import WINDOW, tokenizer_of
        from passlab.agents.o4.samples import Samples
        from passlab.agents.o4.tokenizer import IrTokenizer

        config, earlier = self.config, inheritance.weights.get("o4-cost")
        tokenizer = IrTokenizer.of(inheritance.of("o4-tokenizer"))
        if earlier and tokenizer_of(earlier).tokenizer.get_vocab() != tokenizer.tokenizer.get_vocab():
            raise InputError(
                "the earlier cost model does not fit this tokenizer: inherit the one that it was trained on"
            )
        self._window = int(earlier[WINDOW]) if earlier else config.window

        def make() -> CostNetwork:
            if earlier:
                return load_into(CostNetwork(Encoder.shaped_like(earlier)), earlier)
            return CostNetwork(Encoder.new(config.encoder, tokenizer.size, config.window))

        self.trainer = Trainer(make, config, self.seed)
        self.stored = tokenizer.arrays() | self.trainer.module.encoder.describe() | {WINDOW: np.array(self._window)}
        self._samples = {split: Samples.read(inheritance.tables, split, tokenizer) for split in splits}
        self._predictions: dict[str, dict[str, Matrix]] = {}

    def train(self, programs: Sequence[Program]) -> Mapping[str, float]:
        import torch

        from passlab.agents.encoders.trainer import tensor
        from passlab.agents.o4.networks import Batch, stretch

        config, network, samples = self.config, self.trainer.module, self._samples["train"]
        gains, later = tensor(samples.gains), tensor(samples.later)
        targets = torch.stack([gains, stretch(gains), stretch(later)], -1)
        appeal = gains.isfinite() * (0.02 + (targets.nan_to_num() != 0).any(-1).float().mean(0).sqrt()) + 1e-9
        count = min(config.passes, int(gains.isfinite().sum(1).max()))

        def loss(rows: NDArray[np.intp], rng: np.random.Generator) -> "Tensor":
            passes = appeal[rows].multinomial(count)
            wanted = targets[tensor(rows)[:, None], passes]
            batch = Batch.of(samples, rows, self._window, config.windows, rng)
            errors = (network(batch, network.pass_tokens()[passes]) - wanted.nan_to_num()) * wanted.isfinite()
            # One pass in a thousand multiplies a module's size, and must not drown the others.
            plain = torch.nn.functional.huber_loss(errors[..., 0], 0 * errors[..., 0], delta=_GAIN_OUTLIER)
            total: Tensor = _GAIN_WEIGHT * plain + errors[..., 1:].square().mean()
            return total

        return {"loss": self.trainer.epoch(len(samples), loss)}

    def assess(self, thorough: bool) -> Mapping[str, float]:
        from passlab.agents.o4 import baselines
        from passlab.agents.o4.networks import GAIN

        metrics = {}
        held_out = {split: samples for split, samples in self._samples.items() if split != "train"} or self._samples
        rivals = baselines.fit(self._samples["train"], self.seed) if thorough and self.config.baselines else {}
        for split, samples in held_out.items():
            if split == "test" and not thorough:
                continue
            gains = self.trainer.module.predict(samples, self._window, _WINDOWS_ASSESSED)[..., GAIN].cpu().numpy()
            predictions = {"model": samples.as_rewards(gains)} | {
                name: rival(samples) for name, rival in rivals.items()
            }
            for name, rewards in predictions.items():
                suffix, squares = "" if name == "model" else f"_{name}", np.square(rewards - samples.rewards)
                metrics[f"{split}/mse{suffix}"] = float(np.nanmean(squares))
                # Rewards are huge where -Oz removes next to nothing, and a few such programs decide the MSE.
                shares = squares * np.square(samples.scale / np.maximum(samples.before, 1))
                metrics[f"{split}/share_mse{suffix}"] = float(np.nanmean(shares))
            metrics[f"{split}/gain_mse"] = float(np.nanmean(np.square(gains - samples.gains)))
            self._predictions[split] = predictions
        return metrics

    def write_artifacts(self, folder: Path, stages: Sequence[Sequence[Program]]) -> None:
        from passlab.agents.o4.baselines import plot

        for split, predictions in self._predictions.items():
            plot(folder / f"predicted_{split}.png", self._samples[split].rewards, predictions)
